"""Windows lie on a grid of cells. Each is centred on its cell, and its score stands for that cell."""

from typing import ClassVar, NamedTuple, Protocol

import cv2
import numpy as np

from msr_batch.grid import Rect
from msr_batch.imagery.raster import Patch


class OctaveImage(Protocol):
    """One octave of a scene, which can be read at any further `scale`."""

    def bounds(self, scale: float) -> Rect: ...

    def read(self, scale: float, rect: Rect) -> Patch: ...


class Scores(NamedTuple):
    windows: np.ndarray  # float16, one for each cell; NaN where a cell holds only nodata
    saliency: np.ndarray | None = None  # the raw map under the cells, at the scorer's beta


class Scorer(Protocol):
    """A frozen dataclass, so that its fields name the records that depend on it."""

    name: ClassVar[str]

    @property
    def stride(self) -> int:
        """The side of a cell, which divides 32."""

    def score(self, image: OctaveImage, cells: Rect) -> Scores: ...


def window_means(
    values: np.ndarray, valid: np.ndarray | None, held: Rect, cells: Rect, stride: float, window: float
) -> np.ndarray:
    """Means over the valid pixels of each cell's window, from integral images.

    `values` covers `held` and is zero where not valid. `stride` and `window` are in its pixels.
    """

    def edges(first: int, last: int, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        centres = (np.arange(first, last) + 0.5) * stride
        low = np.clip(np.floor(centres - window / 2 + 1e-6), start, stop - 1).astype(int)
        return low - start, np.clip(np.ceil(centres + window / 2 - 1e-6), low + 1, stop).astype(int) - start

    left, right = edges(cells.x0, cells.x1, held.x0, held.x1)
    top, bottom = edges(cells.y0, cells.y1, held.y0, held.y1)

    def sums(image: np.ndarray) -> np.ndarray:
        integral = cv2.integral(image, sdepth=cv2.CV_64F)
        rows = integral[bottom] - integral[top]
        return rows[:, right] - rows[:, left]

    counts = np.outer(bottom - top, right - left) if valid is None else sums(valid.view(np.uint8))
    return sums(values) / np.maximum(counts, 1)


def blank_nodata(
    scores: np.ndarray, cover: np.ndarray | None, held: Rect, cells: Rect, stride: float
) -> np.ndarray:
    scores = scores.clip(-60_000, 60_000).astype(np.float16)
    if cover is not None:
        scores[window_means(cover, None, held, cells, stride, stride) == 0] = np.nan
    return scores
