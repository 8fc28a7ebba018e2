"""Settings hold an area as text, whatever Python gave, so that a report can record it."""

import os
import re
from typing import Any

from msr_batch.options import as_list

# With a CRS after it, as a box may have.
WKT = re.compile(r"(?is)((?:(?:MULTI)?POLYGON|GEOMETRYCOLLECTION)[\w\s.,()+-]*(?:\)|EMPTY))(?:\s*,\s*(.+))?")
_LONGEST_SHOWN = 2000


def as_area(value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if hasattr(value, "crs") and hasattr(value, "geometry"):  # a GeoDataFrame or a GeoSeries
        return _as_wkt(value.geometry) + (f",{value.crs.to_string()}" if value.crs else "")
    if all(hasattr(each, "geom_type") for each in as_list(value)):
        return _as_wkt(as_list(value))
    if isinstance(value, dict) or not hasattr(value, "__len__"):
        raise ValueError("give a file, a box, a GeoDataFrame, a GeoSeries or a shapely geometry")
    return ",".join(map(str, value))


def as_areas(value: Any) -> tuple[str, ...]:
    """A list is several areas, unless it is the numbers of one box."""
    given = as_list(value)
    is_box = given and re.fullmatch(r"[-+\d.eE]+", str(given[0]))
    return tuple(map(as_area, [given] if is_box else given))


def brief(area: str) -> str:
    """For messages and commands, which thousands of polygons would swamp."""
    return "AREA" if len(area) > _LONGEST_SHOWN and WKT.fullmatch(area) else area


def _as_wkt(shapes: Any) -> str:
    import shapely

    # A missing one keeps its place, so that the error can give its number.
    whole = shapely.GeometryCollection([shapely.Polygon() if shape is None else shape for shape in shapes])
    return str(shapely.to_wkt(whole, rounding_precision=-1, output_dimension=2))
