"""What a scorer provides, and the means of a map over windows."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Protocol

import cv2
import numpy as np

from msr_batch.grid import Lattice, Rect
from msr_batch.scorers.saliency_method import OctaveImage


class Scores(NamedTuple):
    windows: np.ndarray  # float16, one for each cell; NaN where a cell holds only nodata
    saliency: np.ndarray | None = None  # the raw map under the cells, at the scorer's `map_scale`
    sizes: np.ndarray | None = None  # float16: of an object centred in the cell, if the scorer can tell


class Scorer(Protocol):
    """A frozen dataclass, so that its fields name the records that depend on it."""

    is_fitted: ClassVar[bool]  # to the detector, which also tells it the sizes of objects

    @property
    def name(self) -> str: ...

    @property
    def lattice(self) -> Lattice: ...

    @property
    def map_scale(self) -> float | None:
        """None if it has no map to store."""

    def score(self, image: OctaveImage, cells: Rect) -> Scores: ...


def window_means(
    values: np.ndarray,
    valid: np.ndarray | None,
    held: Rect,
    centres: Sequence[np.ndarray],
    size_xy: np.ndarray,
) -> np.ndarray:
    """Means over the valid pixels of windows that may start between pixels, from integral images.

    `values` covers `held` and is zero where not valid. The windows are in its pixels.
    """

    def ends(axis: int) -> np.ndarray:
        length, least = held[axis + 2] - held[axis], min(size_xy[axis], 1)
        low = np.clip(centres[axis] - held[axis] - size_xy[axis] / 2, 0, length - least)
        return np.array(
            [low, np.clip(centres[axis] - held[axis] + size_xy[axis] / 2, low + least / 2, length)]
        )

    def spans(integral: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Along the first axis. A pixel is even, so its integral is linear."""
        whole = np.minimum(places.astype(int), len(integral) - 2)
        sums, part = integral[whole], (places - whole)[..., None]
        if part.any():
            sums += part * (integral[whole + 1] - sums)
        return sums[1] - sums[0]

    across, down = ends(0), ends(1)

    def sums(image: np.ndarray) -> np.ndarray:
        return spans(spans(cv2.integral(image, sdepth=cv2.CV_64F), down).T, across).T

    areas = (
        np.outer(down[1] - down[0], across[1] - across[0]) if valid is None else sums(valid.view(np.uint8))
    )
    return np.ascontiguousarray(sums(values) / np.maximum(areas, 1e-6 * size_xy.prod()))


def blank_nodata(
    scores: np.ndarray, cover: np.ndarray | None, held: Rect, lattice: Lattice, cells: Rect, scale: float
) -> np.ndarray:
    """`cover` is of `held`, at this scale of the octave."""
    scores = scores.clip(-60_000, 60_000).astype(np.float16)
    if cover is not None:
        middles = [axis * scale for axis in Lattice(lattice.stride_xy).centres(cells)]
        scores[window_means(cover, None, held, middles, np.multiply(lattice.stride_xy, scale)) < 1e-4] = (
            np.nan
        )
    return scores
