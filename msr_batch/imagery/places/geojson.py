"""Read the polygons of GeoJSON. GDAL leaves out a feature, part or hole that is faulty, and says nothing."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import shapely

from msr_batch.imagery.places.georeference import LON_LAT, crs_of

if TYPE_CHECKING:
    import geopandas


def read_geojson(documents: list[str]) -> geopandas.GeoDataFrame:
    """Each is a collection, a feature or a bare geometry."""
    import geopandas

    features, systems = list[Any](), set[str]()
    for document in map(json.loads, documents):
        features += document["features"] if _kind(document) == "featurecollection" else [document]
        systems.update(_stated_crs(document))
    shapes = []
    for number, feature in enumerate(features, 1):
        try:
            geometry = feature.get("geometry", feature)
            shapes.append(geometry and shapely.MultiPolygon(list(_polygons(geometry))))
            systems.update(_stated_crs(feature), _stated_crs(geometry or {}))
        except _NotPolygon as error:
            raise ValueError(f"feature {number} is a {error}, not a polygon; mend or delete it") from None
        except AttributeError, LookupError, TypeError, ValueError, shapely.errors.GEOSException:
            raise ValueError(
                f"feature {number} cannot be read: it needs a type, and rings of 3 or more pairs of numbers"
            ) from None
    if len(systems) > 1:
        raise ValueError(f"its features must share one CRS, not {' and '.join(sorted(systems))}")
    properties = [feature.get("properties") or {} for feature in features]
    layer = geopandas.GeoDataFrame(properties, dtype=object).drop(columns="geometry", errors="ignore")
    return layer.set_geometry(shapes, crs=crs_of(min(systems, default=LON_LAT)))


class _NotPolygon(Exception):
    pass


def _kind(member: dict[str, Any]) -> str:
    return str(member.get("type")).strip().lower()


def _stated_crs(member: dict[str, Any]) -> list[str]:
    """As GeoJSON did before RFC 7946, and QGIS and PostGIS still do."""
    if not (crs := member.get("crs")):
        return []
    stated = crs.get("properties", {}) if isinstance(crs, dict) else {"name": crs}
    name = f"EPSG:{stated['code']}" if "code" in stated else stated.get("name") or stated.get("urn")
    return [str(name or crs)]


def _polygons(geometry: dict[str, Any]) -> Iterator[shapely.Polygon]:
    kind = _kind(geometry)
    if kind == "geometrycollection":
        for each in geometry["geometries"]:
            yield from _polygons(each)
    elif kind in ("polygon", "multipolygon"):
        for rings in [geometry["coordinates"]] if kind == "polygon" else geometry["coordinates"]:
            shell, *holes = ([(float(x), float(y)) for x, y, *_ in ring] for ring in rings)
            yield shapely.Polygon(shapely.linearrings(shell), holes)
    else:
        raise _NotPolygon(f"{geometry['type']} with no geometry" if kind == "feature" else geometry["type"])
