"""Spectral residual of an image of any size, from overlapping blocks fixed to the image's own grid."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from msr_batch.grid import Rect
from msr_batch.saliency.contrast import CONTRASTS
from msr_batch.saliency.spectral import BLUR_RADIUS, blur, spectral_residual

BLOCK = 256
_OVERLAP = 64
_HOP = BLOCK - _OVERLAP
# The transform joins a block's opposite edges, and the false step there rings this far.
_DEAD = 12
_RISE = np.clip((np.arange(_OVERLAP) + 0.5 - _DEAD) / (_OVERLAP - 2 * _DEAD), 0, 1)
_TAPER = np.concatenate([_RISE, np.ones(BLOCK - 2 * _OVERLAP), _RISE[::-1]]).astype(np.float32)
_WEIGHT = np.outer(_TAPER, _TAPER)


class Saliency(NamedTuple):
    raw: np.ndarray  # equation 3.5: every block is about as loud as any other
    energy: np.ndarray  # the same in squared grey levels, which compare across blocks, octaves and scenes


def pixels_needed(wanted: Rect, bounds: Rect) -> Rect:
    """The part of an image that the saliency of `wanted` depends on."""
    if _fits_one_block(bounds):
        return bounds
    blocks = list(_blocks(wanted.grow(BLUR_RADIUS).clip(bounds)))
    hull = Rect(*blocks[0][:2], *blocks[-1][2:])
    # A block that overhangs the image is filled by mirroring, which can reach back past its own start.
    return Rect(min(hull.x0, bounds.x1 - BLOCK), min(hull.y0, bounds.y1 - BLOCK), *hull[2:]).clip(bounds)


def saliency(
    grey: np.ndarray, valid: np.ndarray | None, wanted: Rect, bounds: Rect, contrast: str = "none"
) -> Saliency:
    """`grey` (8-bit) and `valid` cover `pixels_needed(wanted, bounds)`; the result covers `wanted`."""
    held, area = pixels_needed(wanted, bounds), wanted.grow(BLUR_RADIUS).clip(bounds)
    raw, energy = np.zeros((2, area.height, area.width), np.float32)
    alone = _fits_one_block(bounds)
    for block in [bounds] if alone else _blocks(area):
        pixels = _cut(grey, held, block, bounds)
        if valid is not None:
            known = _cut(valid, held, block, bounds)
            if not known.any():
                continue
            pixels = _fill_nodata(pixels, known)
        field, mean, gain = spectral_residual(CONTRASTS[contrast](pixels))
        part = block.clip(area)
        source, target = part.within(block).yx, part.within(area).yx
        # The block's mean brightness survives whitening as a constant, and on calm water it is all there is.
        squares = np.square(field[source]) if alone else np.square(field[source]) * _WEIGHT[source]
        raw[target] += np.square(field[source] + mean) if alone else squares
        squares *= gain**2
        energy[target] += squares
    maps = [blur(squares)[wanted.within(area).yx] for squares in (raw, energy)]
    return Saliency(*(maps if valid is None else [values * valid[wanted.within(held).yx] for values in maps]))


def _fits_one_block(bounds: Rect) -> bool:
    return max(bounds.width, bounds.height) <= BLOCK


def _blocks(area: Rect) -> Iterator[Rect]:
    """Every block with weight in `area`. The first starts outside the image, so its edge is no edge."""

    def starts(low: int, high: int) -> range:
        return range((low + _DEAD) // _HOP * _HOP - _OVERLAP, high - _DEAD, _HOP)

    for y, x in product(starts(area.y0, area.y1), starts(area.x0, area.x1)):
        yield Rect(x, y, x + BLOCK, y + BLOCK)


def _cut(values: np.ndarray, held: Rect, block: Rect, bounds: Rect) -> np.ndarray:
    if block.clip(bounds) == block:
        return values[block.within(held).yx]

    def mirrored(start: int, stop: int, length: int) -> np.ndarray:
        folded = np.arange(start, stop) % (2 * length)
        return np.minimum(folded, 2 * length - 1 - folded)

    rows, columns = mirrored(block.y0, block.y1, bounds.y1), mirrored(block.x0, block.x1, bounds.x1)
    return values.take(rows - held.y0, axis=0).take(columns - held.x0, axis=1)


def _fill_nodata(grey: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Continue the image smoothly into nodata, so that its border is not an edge."""
    if known.all():
        return grey

    def spread(total: np.ndarray, weight: np.ndarray) -> np.ndarray:
        if max(weight.shape) == 1:
            return total / weight
        coarse = cv2.pyrUp(spread(cv2.pyrDown(total), cv2.pyrDown(weight)), dstsize=weight.shape[::-1])
        trust = np.minimum(4 * weight, 1)
        return trust * total / np.maximum(weight, 1e-12) + (1 - trust) * coarse

    weight = known.astype(np.float32)
    return np.rint(spread(grey * weight, weight)).astype(np.uint8)
