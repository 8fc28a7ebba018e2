"""Measure the one linear stretch that suits a scene's ground."""

from collections.abc import Sequence

import cv2
import numpy as np

from msr_batch.imagery.raster import Patch, cover_of

Stretch = tuple[float, float]  # the values that become 0 and 255
# The step between neighbouring pixels, mostly noise, may take at most 1/32 of the range.
_RANGE_PER_STEP = 32
_CELL = 16  # pixels
_AROUND = np.ones((3, 3), np.uint8)  # cells, which is wider than a ship
_BRIGHTER = 4.4  # than the usual ground, for the top of a cloud
_SHARP = 0.15  # of its brightness, for a detail
_DETAILED = 0.005  # of its cells, for land


def stretch_of(patches: Sequence[Patch]) -> Stretch:
    patches = [patch for patch in patches if patch.valid.any()]
    if not patches:
        return 0.0, 1.0
    low, high, step = _range(patches)
    # The brightest is taken off first, so that thin cloud and cloud over bright land go too.
    while clear := _without_cloud(patches, low, high):
        _, lower, finer = _range(clear)
        # Beside nothing but noise, as of empty water, what is bright is all that there is to see.
        if lower >= high or _peak(clear) - low <= finer * _RANGE_PER_STEP / 2:
            break
        patches, high, step = clear, lower, finer
    # On calm water the percentiles span only noise, and ships would be no brighter than its peaks.
    return low, low + (max(high - low, _RANGE_PER_STEP * step) or 1)


def _range(patches: Sequence[Patch]) -> tuple[float, float, float]:
    """Nearly the least and the greatest value, and the usual step between neighbours."""
    values, steps = [], []
    for patch in patches:
        pixels, valid = patch.pixels.astype(np.result_type(patch.pixels, np.float32), copy=False), patch.valid
        step, whole = np.abs(np.diff(pixels, axis=1)), valid.all()
        values.append((pixels if whole else pixels[valid]).ravel())
        steps.append((step if whole else step[valid[:, 1:] & valid[:, :-1]]).ravel())
    low, high = np.percentile(np.concatenate(values), [0.1, 99.9]).tolist()
    step = np.concatenate(steps)
    return low, high, float(np.median(step)) if step.size else 0


def _peak(patches: Sequence[Patch]) -> float:
    return max(float(patch.pixels[patch.valid].max()) for patch in patches)


def _without_cloud(patches: Sequence[Patch], low: float, high: float) -> list[Patch]:
    """Nothing if there is no cloud: what is smooth, and far brighter than the rest."""
    levels = [_levels(patch) - low for patch in patches]
    every, half = np.concatenate([level.ravel() for level in levels]), (high - low) / 2
    darker = every[every <= half]
    if not (every > half).any() or not darker.size or high - low < _BRIGHTER * np.median(darker):
        return []
    sharps = [_details(patch) > _SHARP * level for patch, level in zip(patches, levels, strict=True)]
    edges = [_at_edge(patch.pixels.mean(axis=2) > low + half) for patch in patches]
    if not _is_cloud([level > half for level in levels], sharps, edges):
        return []
    clear, usual = [], np.median(darker)
    for patch, level, sharp in zip(patches, levels, sharps, strict=True):
        # Its thin parts are only a little brighter than the ground, and objects show through them.
        thin = ((level > 2 * usual) & ~sharp).astype(np.uint8)
        thick = _cells(patch.pixels.mean(axis=2) > low + half).any(axis=(1, 3))
        wide = cv2.morphologyEx(thin, cv2.MORPH_OPEN, _AROUND[1:, 1:])
        rim = level > 2 * usual  # cloud may begin just outside the patch
        rim[1:-1, 1:-1] = False
        hidden = thin | cv2.dilate(cv2.dilate(np.maximum(wide, thick), _AROUND) | rim, _AROUND)
        height, width = patch.valid.shape
        valid = patch.valid & (hidden.repeat(_CELL, 0).repeat(_CELL, 1)[:height, :width] == 0)
        clear += [Patch(patch.pixels, cover_of(valid))] if valid.any() else []
    return clear


def _is_cloud(brights: list[np.ndarray], sharps: list[np.ndarray], edges: list[np.ndarray]) -> bool:
    """Objects are narrow and have sharp edges. Land is wide, with sharp things on it."""
    wides = [
        cv2.morphologyEx(each.astype(np.uint8), cv2.MORPH_OPEN, _AROUND, borderValue=0) for each in brights
    ]
    bright, sharp, edge, wide = (
        np.concatenate([cells.ravel() > 0 for cells in each]) for each in (brights, sharps, edges, wides)
    )
    if 4 * wide.sum() < bright.sum():
        return bool(sharp[bright].mean() < 0.5)
    inside = bright & ~edge
    return bool(inside.any() and sharp[inside].mean() <= _DETAILED)


def _at_edge(bright: np.ndarray) -> np.ndarray:
    """The cells that reach the dark surroundings. A dark spot within the bright part is not one of those."""
    flooded = np.pad(bright.astype(np.uint8), 1)
    cv2.floodFill(flooded, None, (0, 0), (2,))
    outside = (flooded[1:-1, 1:-1] == 2).astype(np.uint8)
    return _cells(cv2.dilate(outside, np.ones((11, 11), np.uint8))).max(axis=(1, 3)) > 0


def _levels(patch: Patch) -> np.ndarray:
    """Each cell's brightness; NaN where it is not all valid."""
    return _cells(np.where(patch.valid, patch.pixels.mean(axis=2), np.nan)).mean(axis=(1, 3))


def _details(patch: Patch) -> np.ndarray:
    """For each cell, the most that a spot of a few pixels differs from its surroundings."""
    bands = (band.astype(np.float32) for band in np.moveaxis(patch.pixels, 2, 0))
    spots = [np.abs(cv2.blur(band, (3, 3)) - cv2.blur(band, (9, 9))) for band in bands]
    return _cells(np.max(spots, axis=0)).max(axis=(1, 3))


def _cells(values: np.ndarray) -> np.ndarray:
    values = np.pad(values, [(0, -side % _CELL) for side in values.shape], "edge")
    return values.reshape(-1, _CELL, values.shape[1] // _CELL, _CELL)
