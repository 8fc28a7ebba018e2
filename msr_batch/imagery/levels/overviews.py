"""Decide whether a source's own overviews can stand in for the pyramid."""

from collections.abc import Sequence

import cv2
import numpy as np

from msr_batch.grid import Rect
from msr_batch.imagery.raster import Raster

_PLACES = np.array([[0.5, 0.5], [0.2, 0.3], [0.8, 0.2], [0.3, 0.8], [0.7, 0.7]])
_SIDE = 256
_DEEPEST_CHECKED = 3


def sound_levels(raster: Raster, bands: Sequence[int]) -> tuple[int, ...]:
    """The levels that are averages of today's pixels.

    Overviews made by picking one pixel in four lose small objects, and stale ones show another
    picture. Either kind is further from the true means than half the error of picking pixels.
    """
    levels = [level for level in raster.header.levels if 0 < level <= _DEEPEST_CHECKED]
    bounds = raster.header.bounds()
    if not levels or min(bounds.width, bounds.height) < 4 * _SIDE:
        return (0,)
    errors = np.zeros((len(levels), 2))
    for x, y in (_PLACES * (bounds.width, bounds.height)).astype(int) // _SIDE * _SIDE:
        rect = Rect(int(x), int(y), int(x) + _SIDE, int(y) + _SIDE).clip(bounds)
        full = raster.read(0, rect, bands)
        if full.cover is None:
            errors += [_errors(raster, level, rect, _grey(full.pixels), bands) for level in levels]
    sound = [level for level, (found, picked) in zip(levels, errors, strict=True) if found < 0.6 * picked]
    return 0, *sound


def _errors(raster: Raster, level: int, rect: Rect, full: np.ndarray, bands: Sequence[int]) -> np.ndarray:
    """Squared error against the true means: of the overview, and of picking pixels."""
    factor, reduced = 2**level, rect.scale(0.5**level)
    overview = _grey(raster.read(level, reduced, bands).pixels)
    header, size = raster.header, (reduced.width, reduced.height)
    # Where a side is not a multiple of the factor, GDAL stretches the overview over it.
    x_step, y_step = header.width / header.bounds(level).width, header.height / header.bounds(level).height
    x0, y0 = (reduced.x0 + 0.5) * x_step - rect.x0, (reduced.y0 + 0.5) * y_step - rect.y0
    matrix = np.array([[x_step, 0, x0], [0, y_step, y0]])
    smooth = cv2.blur(full, (factor, factor))
    means = cv2.warpAffine(smooth, matrix, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    picked = cv2.warpAffine(full, matrix, size, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)
    return np.array([np.square(guess - means)[2:-2, 2:-2].sum() for guess in (overview, picked)])


def _grey(pixels: np.ndarray) -> np.ndarray:
    return pixels.mean(axis=2, dtype=np.float32)
