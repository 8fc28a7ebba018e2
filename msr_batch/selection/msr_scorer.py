"""Window scores from multi-scale spectral residual (thesis, chapter 4)."""

from dataclasses import dataclass
from math import ceil
from typing import ClassVar, NamedTuple

import cv2
import numpy as np

from msr_batch.grid import PHASE, Rect
from msr_batch.saliency.msr import Saliency, pixels_needed, saliency
from msr_batch.selection.windows import OctaveImage, Scores, blank_nodata, window_means


class SaliencyPatch(NamedTuple):
    saliency: Saliency
    valid: np.ndarray | None  # where it was measured; None if everywhere
    cover: np.ndarray | None


def read_saliency(image: OctaveImage, beta: float, wanted: Rect, contrast: str) -> SaliencyPatch:
    bounds = image.bounds(beta)
    held = pixels_needed(wanted, bounds)
    pixels, cover = image.read(beta, held)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    if cover is None:
        return SaliencyPatch(saliency(grey, None, wanted, bounds, contrast), None, None)
    # Compression and resampling both smear nodata into the pixels beside it.
    valid = cv2.erode(cover, np.ones((3, 3), np.uint8)) == 255
    part = wanted.within(held).yx
    return SaliencyPatch(saliency(grey, valid, wanted, bounds, contrast), valid[part].copy(), cover[part])


@dataclass(frozen=True)
class MsrScorer:
    """A score is the root of the window's mean saliency, in grey levels."""

    name: ClassVar[str] = "msr"
    beta: float
    window: int
    contrast: str
    stride: int = PHASE

    def score(self, image: OctaveImage, cells: Rect) -> Scores:
        bounds, stride = image.bounds(self.beta), self.stride * self.beta
        under = cells.scale(stride).clip(bounds)
        wanted = under.grow(ceil(max(self.window - self.stride, 0) / 2 * self.beta) + 1).clip(bounds)
        (raw, energy), valid, cover = read_saliency(image, self.beta, wanted, self.contrast)
        means = window_means(energy, valid, wanted, cells, stride, self.window * self.beta)
        # Sums over a large integral image carry rounding noise, which must not rank blank windows.
        scores = np.sqrt(np.where(means < 1e-6, 0, means))
        return Scores(blank_nodata(scores, cover, wanted, cells, stride), raw[under.within(wanted).yx])


@dataclass(frozen=True)
class RandomScorer:
    """Chance, as the floor that any scorer must beat."""

    name: ClassVar[str] = "random"
    seed: int
    beta: float
    stride: int = PHASE

    def score(self, image: OctaveImage, cells: Rect) -> Scores:
        held = cells.scale(self.stride * self.beta).clip(image.bounds(self.beta))
        # One stream for each row, so that a cell's score does not depend on its tile.
        streams = (np.random.PCG64([self.seed, y]).advance(cells.x0) for y in range(cells.y0, cells.y1))
        scores = np.array([np.random.Generator(stream).random(cells.width) for stream in streams])
        return Scores(
            blank_nodata(scores, image.read(self.beta, held).cover, held, cells, self.stride * self.beta)
        )
