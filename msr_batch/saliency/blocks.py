"""The saliency of an image of any size, from overlapping blocks fixed to the image's own grid.

Each method has a global term, such as a spectrum or a mean. Its block is the neighbourhood of that term.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from msr_batch.grid import Rect
from msr_batch.saliency.contrast import normalise_contrast

BLUR_SIGMA = 2.0  # of the Gaussian g in equation 3.5, in pixels of the resized image
BLUR_RADIUS = 6
_GAUSSIAN = cv2.getGaussianKernel(2 * BLUR_RADIUS + 1, BLUR_SIGMA, cv2.CV_32F)
# A transform joins a block's opposite edges, and the false step there rings this far.
_DEAD = 12


class Saliency(NamedTuple):
    raw: np.ndarray  # as the method's paper defines it
    energy: np.ndarray  # on one scale across blocks, octaves and scenes, where the method allows that


@dataclass(frozen=True)
class BlockMethod:
    # From 8-bit pixels, and whether they are the whole image.
    of_block: Callable[[np.ndarray, bool], Saliency]
    block: int = 1024
    grey: bool = False  # or else RGB
    blurred: bool = False

    def is_alone(self, bounds: Rect) -> bool:
        return max(bounds.width, bounds.height) <= self.block

    def pixels_needed(self, wanted: Rect, bounds: Rect) -> Rect:
        """The part of an image that the saliency of `wanted` depends on."""
        if self.is_alone(bounds):
            return bounds
        first, *_, last = [*self._blocks(wanted.grow(BLUR_RADIUS).clip(bounds))] * 2
        # A block that overhangs the image is filled by mirroring, which can reach back past its own start.
        x0, y0 = min(first.x0, bounds.x1 - self.block), min(first.y0, bounds.y1 - self.block)
        return Rect(x0, y0, last.x1, last.y1).clip(bounds)

    def saliency(
        self, rgb: np.ndarray, valid: np.ndarray | None, wanted: Rect, bounds: Rect, contrast: str = "none"
    ) -> Saliency:
        """`rgb` and `valid` cover `pixels_needed(wanted, bounds)`; the result covers `wanted`."""
        held = self.pixels_needed(wanted, bounds)
        image = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) if self.grey else rgb
        if self.is_alone(bounds) and (valid is None or valid.any()):
            pixels = image if valid is None else _fill_nodata(image, valid)
            area, totals = bounds, list(self.of_block(normalise_contrast(pixels, contrast), True))
        else:
            area = wanted.grow(BLUR_RADIUS).clip(bounds)
            totals = self._blended(image, valid, held, area, bounds, contrast)
        part = wanted.within(area).yx
        maps = [(_blur(total) if self.blurred else total)[part] for total in totals]
        return Saliency(*(maps if valid is None else [each * valid[wanted.within(held).yx] for each in maps]))

    def _blended(
        self, image: np.ndarray, valid: np.ndarray | None, held: Rect, area: Rect, bounds: Rect, contrast: str
    ) -> list[np.ndarray]:
        totals = list(np.zeros((2, area.height, area.width), np.float32))
        for block in self._blocks(area) if valid is None or valid.any() else ():
            pixels = _cut(image, held, block, bounds)
            if valid is not None:
                known = _cut(valid, held, block, bounds)
                if not known.any():
                    continue
                pixels = _fill_nodata(pixels, known)
            part = block.clip(area)
            source, target = part.within(block).yx, part.within(area).yx
            maps = self.of_block(normalise_contrast(pixels, contrast), False)
            for total, values in zip(totals, maps, strict=True):
                total[target] += values[source] * _weights(self.block)[source]
        return totals

    def _blocks(self, area: Rect) -> Iterator[Rect]:
        """Every block with weight in `area`. The first starts outside the image, so its edge is no edge."""
        overlap = self.block // 4
        hop = self.block - overlap

        def starts(low: int, high: int) -> range:
            return range((low + _DEAD) // hop * hop - overlap, high - _DEAD, hop)

        for y, x in product(starts(area.y0, area.y1), starts(area.x0, area.x1)):
            yield Rect(x, y, x + self.block, y + self.block)


@cache
def _weights(block: int) -> np.ndarray:
    overlap = block // 4
    rise = np.clip((np.arange(overlap) + 0.5 - _DEAD) / (overlap - 2 * _DEAD), 0, 1)
    taper = np.concatenate([rise, np.ones(block - 2 * overlap), rise[::-1]]).astype(np.float32)
    return np.outer(taper, taper)


def _blur(squares: np.ndarray) -> np.ndarray:
    return cv2.sepFilter2D(squares, -1, _GAUSSIAN, _GAUSSIAN, borderType=cv2.BORDER_REFLECT)


def _cut(values: np.ndarray, held: Rect, block: Rect, bounds: Rect) -> np.ndarray:
    if block.clip(bounds) == block:
        return values[block.within(held).yx]

    def mirrored(start: int, stop: int, length: int) -> np.ndarray:
        folded = np.arange(start, stop) % (2 * length)
        return np.minimum(folded, 2 * length - 1 - folded)

    rows, columns = mirrored(block.y0, block.y1, bounds.y1), mirrored(block.x0, block.x1, bounds.x1)
    return values.take(rows - held.y0, axis=0).take(columns - held.x0, axis=1)


def _fill_nodata(pixels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Continue the image smoothly into nodata, so that its border is not an edge."""
    if known.all():
        return pixels
    if pixels.ndim == 3:
        return np.dstack([_fill_nodata(band, known) for band in np.moveaxis(pixels, 2, 0)])

    def spread(total: np.ndarray, weight: np.ndarray) -> np.ndarray:
        if max(weight.shape) == 1:
            return total / weight
        coarse = cv2.pyrUp(spread(cv2.pyrDown(total), cv2.pyrDown(weight)), dstsize=weight.shape[::-1])
        trust = np.minimum(4 * weight, 1)
        return trust * total / np.maximum(weight, 1e-12) + (1 - trust) * coarse

    weight = known.astype(np.float32)
    return np.rint(spread(pixels * weight, weight)).astype(np.uint8)
