"""From shapes in the pixels of several scenes to one layer on the map."""

from collections.abc import Sequence

import numpy as np
import shapely

from msr_batch.detections.tracing import valid
from msr_batch.errors import SourceError, explained
from msr_batch.imagery.places import antimeridian
from msr_batch.imagery.places.georeference import LON_LAT, Georeference, crs_of, reproject
from msr_batch.imagery.scene import Scene


def layer_crs(scenes: Sequence[Scene]) -> str | None:
    """The scenes' CRS if they have one between them, and longitude and latitude if they have several."""
    placed = {g.crs_wkt: scene for scene in scenes if (g := scene.header.georeference) and g.crs_wkt}
    systems = sorted(placed)
    if len(systems) < 2 or all(crs_of(wkt).equals(systems[0], ignore_axis_order=True) for wkt in systems):
        return next(iter(systems), None)
    geodetic = crs_of(systems[0]).geodetic_crs or crs_of(LON_LAT)
    common = LON_LAT if is_on_earth(systems[0]) else geodetic.to_wkt()
    for wkt in systems:
        with explained(SourceError, f"{placed[wkt].name} cannot share a map with the other scenes"):
            reproject(wkt, common, np.zeros(1), np.zeros(1))
    return common


def is_on_earth(crs: str) -> bool:
    ellipsoid = crs_of(crs).ellipsoid
    return ellipsoid is not None and abs(ellipsoid.semi_major_metre / 6_378_137 - 1) < 0.01


def geometries(
    corners: np.ndarray,
    outlines: np.ndarray,
    scene_numbers: np.ndarray,
    scenes: Sequence[Scene],
    crs: str | None,
) -> np.ndarray:
    """As `footprints`, but an outline or a point counts instead of the corners."""
    boxed, result = shapely.is_missing(outlines), outlines.copy()
    result[boxed] = footprints(corners[boxed], scene_numbers[boxed], scenes, crs)
    points, row = shapely.get_coordinates(outlines, return_index=True)
    points = _placed(points, scene_numbers[row], scenes, crs)
    lost = np.isin(np.arange(len(outlines)), row[~np.isfinite(points).all(axis=1)])
    points, row, result[lost] = points[~lost[row]], row[~lost[row]], None
    if crs and crs_of(crs).is_geographic:
        first = points[np.searchsorted(row, row), 0]
        points[:, 0] -= antimeridian.TURN * np.round((points[:, 0] - first) / antimeridian.TURN)
    placed = ~boxed & ~lost
    result[placed] = shapely.orient_polygons(valid(shapely.set_coordinates(result[placed], points)))
    return result


def footprints(
    corners: np.ndarray, scene_numbers: np.ndarray, scenes: Sequence[Scene], crs: str | None
) -> np.ndarray:
    """Polygons for corners (n, 4, xy) in the sources' pixels, sorted by scene. None if they have no place."""
    points = _placed(corners, scene_numbers, scenes, crs)
    placed, polygons = np.isfinite(points).all(axis=(1, 2)), np.full(len(points), None)
    points = points[placed]
    if crs and crs_of(crs).is_geographic:
        points[..., 0] = antimeridian.along_rings(points[..., 0])
    (ax, ay), (bx, by) = (points[:, 2] - points[:, 0]).T, (points[:, 3] - points[:, 1]).T
    clockwise = ax * by < ay * bx
    points[clockwise] = points[clockwise, ::-1]
    polygons[placed] = shapely.polygons(points)
    return polygons


def _placed(
    points: np.ndarray, scene_numbers: np.ndarray, scenes: Sequence[Scene], crs: str | None
) -> np.ndarray:
    numbers, firsts = np.unique(scene_numbers, return_index=True)
    parts = zip(numbers.tolist(), np.split(points, firsts[1:]), strict=False)
    on_map = (_on_map(part, scenes[number].header.georeference, crs) for number, part in parts)
    return np.concatenate([points[:0], *on_map])


def _on_map(corners: np.ndarray, georeference: Georeference | None, crs: str | None) -> np.ndarray:
    if crs and not (georeference and georeference.crs_wkt):
        return np.full_like(corners, np.nan)
    if not georeference:
        return corners
    points = georeference.to_map(*corners.reshape(-1, 2).T)
    return np.column_stack(reproject(georeference.crs_wkt or "", crs or "", *points)).reshape(corners.shape)
