"""Window scores from a saliency method (thesis, chapter 4), and from chance."""

from dataclasses import dataclass
from math import ceil
from typing import ClassVar

import numpy as np

from msr_batch.config import Settings
from msr_batch.grid import Lattice, Rect
from msr_batch.options import pair
from msr_batch.scorers.protocol import Scorer, Scores, blank_nodata, window_means
from msr_batch.scorers.saliency_method import USUAL_BETA, OctaveImage, SaliencyMethod

_WINDOW = 64


@dataclass(frozen=True)
class SaliencyScorer:
    """A score is the root of the window's mean saliency or, for `sr`, that mean over the map's."""

    is_fitted: ClassVar[bool] = False
    method: SaliencyMethod
    window_xy: tuple[int, int] = (_WINDOW, _WINDOW)
    lattice: Lattice = Lattice()  # noqa: RUF009

    @property
    def name(self) -> str:
        return self.method.name

    @property
    def map_scale(self) -> float | None:
        return self.method.beta if self.method.follows_octave else None

    def score(self, image: OctaveImage, cells: Rect) -> Scores:
        scale, lattice = self.method.scale(image.octave), self.lattice
        under = lattice.pixels(cells).scale(scale).clip(image.bounds(scale))
        reach = (
            np.divide(self.window_xy, 2)
            - np.minimum(lattice.middle_xy, lattice.stride_xy - lattice.middle_xy)
        ).max()
        wanted = under.grow(ceil(max(reach, 0) * scale) + 1).clip(image.bounds(scale))
        (raw, energy), valid, cover = self.method.read(image, wanted)
        centres = [axis * scale for axis in lattice.centres(cells)]
        means = window_means(energy, valid, wanted, centres, np.multiply(self.window_xy, scale))
        # Sums over a large integral image carry rounding noise, which must not rank blank windows.
        means[means < 1e-6] = 0
        scores = means if self.name == "sr" else np.sqrt(means)
        if cover is not None and scale < self.method.beta:  # too coarse to show where nodata begins
            scores = _without_nodata(scores, image, lattice, cells, self.method.beta)
        return Scores(
            blank_nodata(scores, cover, wanted, lattice, cells, scale), raw[under.within(wanted).yx]
        )


@dataclass(frozen=True)
class RandomScorer:
    """Chance, as the floor that any scorer must beat."""

    name: ClassVar[str] = "random"
    map_scale: ClassVar[None] = None
    is_fitted: ClassVar[bool] = False
    seed: int
    beta: float
    lattice: Lattice = Lattice()  # noqa: RUF009

    def score(self, image: OctaveImage, cells: Rect) -> Scores:
        # One stream for each row, so that a cell's score does not depend on its tile.
        seed = self.seed, image.octave.scene, round(1e9 * image.octave.scale)
        streams = (np.random.PCG64([*seed, y]).advance(cells.x0) for y in range(cells.y0, cells.y1))
        scores = np.array([np.random.Generator(stream).random(cells.width) for stream in streams])
        return Scores(_without_nodata(scores, image, self.lattice, cells, self.beta))


def _without_nodata(
    scores: np.ndarray, image: OctaveImage, lattice: Lattice, cells: Rect, beta: float
) -> np.ndarray:
    held = lattice.pixels(cells).scale(beta).clip(image.bounds(beta))
    return blank_nodata(scores, image.read(beta, held).cover, held, lattice, cells, beta)


def surveyor(settings: Settings, lattice: Lattice) -> Scorer:
    """The scorer that the settings name. For `tuned`, which must first be fitted, it is MSR."""
    if settings.scorer == "random":
        return RandomScorer(settings.seed, settings.beta or USUAL_BETA, lattice)
    method = SaliencyMethod.of(
        "msr" if settings.fits_scorer else settings.scorer, settings, settings.single_scale
    )
    return SaliencyScorer(method, pair(settings.window or lattice.window_xy or _WINDOW), lattice)
