"""Areas and lengths on the ground, in metres. A map's own metres may be others."""

from collections.abc import Sequence

import cv2
import numpy as np
import shapely

from msr_batch.detections import boxes
from msr_batch.imagery.places.georeference import Georeference, crs_of, reproject
from msr_batch.imagery.scene import Scene

_CELL_PX, _CELL_M = 512, 1000  # at most this far, a pixel is taken to keep its shape


def measure(
    corners: np.ndarray, outlines: np.ndarray, scene_numbers: np.ndarray, scenes: Sequence[Scene]
) -> tuple[np.ndarray, np.ndarray]:
    """The area of each, and the longer side of the smallest rectangle around it. NaN if it has none.

    Shapes are in the sources' pixels, and sorted by scene. An outline counts instead of the corners.
    """
    steps = np.full((len(corners), 2), np.nan, complex)
    numbers, firsts = np.unique(scene_numbers, return_index=True)
    for number, start, stop in zip(numbers.tolist(), firsts, [*firsts[1:], len(corners)], strict=False):
        if (georeference := scenes[number].header.georeference) and georeference.crs_wkt:
            middles = (corners[start:stop, 0] + corners[start:stop, 2]) / 2
            steps[start:stop] = _steps_near(georeference, middles)
    first, second = (((corners[:, k + 1] - corners[:, k]) * steps).sum(axis=1) for k in (0, 1))
    area, length = np.abs((first.conj() * second).imag), np.maximum(np.abs(first), np.abs(second))
    dimensions = shapely.get_dimensions(outlines)
    area[dimensions == 0] = length[dimensions == 0] = np.nan
    if (chosen := (dimensions == 2) & np.isfinite(area)).any():
        outlines, steps = outlines[chosen], steps[chosen]
        area[chosen] = shapely.area(outlines) * np.abs((steps[:, 0].conj() * steps[:, 1]).imag)
        points, row = shapely.get_coordinates(outlines, return_index=True)
        ground = np.einsum("ij,ij->i", points - corners[chosen, 0].take(row, 0), steps.take(row, 0)).astype(
            np.complex64
        )
        flat, ends = ground.view(np.float32).reshape(-1, 2), np.cumsum(np.bincount(row)).tolist()
        length[chosen] = [max(cv2.minAreaRect(flat[a:b])[1]) for a, b in zip([0, *ends], ends, strict=False)]
    return area, length


def _steps_near(georeference: Georeference, points: np.ndarray) -> np.ndarray:
    """Worked out once for each cell, since there may be millions of points."""
    pixel = np.nan_to_num(np.abs(_steps(georeference, points[:1])).max())
    side = 2.0 ** np.floor(np.log2(np.clip(_CELL_M / max(pixel, 1e-9), 1, _CELL_PX)))
    cells = (points // side).astype(np.int64)
    _, firsts, which = np.unique(cells @ [1, int(boxes.FAR)], return_index=True, return_inverse=True)
    return _steps(georeference, (cells[firsts] + 0.5) * side)[which]


def _steps(georeference: Georeference, points: np.ndarray) -> np.ndarray:
    """On the ground at each point, the pixel's sides along its row and its column, as complex numbers."""
    assert georeference.crs_wkt
    crs, around = crs_of(georeference.crs_wkt), points[:, None] + [[0, 0], [1, 0], [0, 1]]
    x, y = georeference.to_map(*around.reshape(-1, 2).T)
    if not crs.geodetic_crs:  # a site's own grid
        places = (x + 1j * y).reshape(-1, 3) * crs.axis_info[0].unit_conversion_factor
        return places[:, 1:] - places[:, :1]
    degrees = np.degrees(crs.geodetic_crs.axis_info[0].unit_conversion_factor)
    places = (
        np.reshape(reproject(georeference.crs_wkt, crs.geodetic_crs.to_wkt(), x, y), (2, -1, 3)) * degrees
    )
    heading, _, metres = crs.get_geod().inv(*places[..., [0, 0]], *places[..., 1:])  # type: ignore[union-attr]
    return metres * np.exp(1j * np.radians(heading))
