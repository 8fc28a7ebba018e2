"""A place in a scene, in the words and numbers that the page shows."""

import numpy as np
import shapely

from msr_batch.detections import boxes
from msr_batch.detections.georeference import is_on_earth
from msr_batch.imagery.places import antimeridian
from msr_batch.imagery.places.georeference import LON_LAT, Georeference, crs_of, reproject


def coordinates(georeference: Georeference | None, x: float, y: float) -> list[tuple[str, str]]:
    """Names and values. Latitude comes first, as web maps take it."""
    if not georeference:
        return []
    east, north = georeference.to_map(np.array([x]), np.array([y]))
    wkt, lines = georeference.crs_wkt, []
    if wkt and is_on_earth(wkt):
        lon, lat = reproject(wkt, LON_LAT, east, north)
        if np.isfinite([lon, lat]).all():
            lines.append(("Lat, lon", f"{lat[0]:.6f}, {(lon[0] + 180) % 360 - 180:.6f}"))
    if not (lines and wkt and crs_of(wkt).is_geographic):
        name = ":".join((wkt and crs_of(wkt).to_authority()) or ()) or "Map x, y"
        digits = 2 if wkt and crs_of(wkt).is_projected else 6
        lines.append((name, f"{east[0]:.{digits}f}, {north[0]:.{digits}f}"))
    return lines


def metres_per_pixel(georeference: Georeference | None, x: float, y: float) -> tuple[float, float] | None:
    if not (georeference and georeference.crs_wkt):
        return None
    metres = georeference.metres_per_pixel(x, y)
    return metres if np.isfinite(metres).all() else None


def footprint(box: np.ndarray, georeference: Georeference | None) -> shapely.Polygon:
    """In the scene's own CRS, or in its pixels if it has no georeference."""
    x, y = boxes.corners(box[None])[0].T
    if georeference:
        x, y = georeference.to_map(x, y)
        if georeference.crs_wkt and crs_of(georeference.crs_wkt).is_geographic:
            x = antimeridian.along_rings(x[None])[0]
    return shapely.orient_polygons(shapely.polygons(np.column_stack([x, y])))
