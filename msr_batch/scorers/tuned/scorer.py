"""The tuned scorer: a network for each size of object, and one score from them all."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from msr_batch.grid import PHASE, Lattice, Rect
from msr_batch.imagery.raster import Patch
from msr_batch.scorers.protocol import Scores, blank_nodata, window_means
from msr_batch.scorers.saliency_method import OctaveImage
from msr_batch.scorers.tuned.network import CELL, USUAL_SIZE, Network, sigmoid
from msr_batch.scorers.tuned.scales import for_small_objects

_COMPANY = 4  # cells


def read_mirrored(image: OctaveImage, beta: float, rect: Rect) -> tuple[Patch, Rect]:
    """Mirrored where `rect` leaves the image. Also gives the part inside, which the cover is of."""
    inside = rect.clip(image.bounds(beta))
    pixels, cover = image.read(beta, inside)
    if inside != rect:
        left, top, right, bottom = np.abs(np.subtract(rect, inside)).tolist()
        pixels = cv2.copyMakeBorder(pixels, top, bottom, left, right, cv2.BORDER_REFLECT)
    return Patch(pixels, cover), inside


def stride_for(beta: float) -> int:
    return min(round(CELL / beta), PHASE)


@dataclass(frozen=True)
class TunedScorer:
    """A score is the logit that a detection is centred in the cell, as if objects of its size were common."""

    name: ClassVar[str] = "tuned"
    map_scale: ClassVar[None] = None
    is_fitted: ClassVar[bool] = True
    upright: ClassVar[bool] = False
    networks: tuple[Network, ...]  # finest first
    windows: Lattice  # the detector's
    draft: bool = False

    @property
    def lattice(self) -> Lattice:
        stride = stride_for(self.networks[0].beta)
        return Lattice((stride, stride))

    def score(self, image: OctaveImage, cells: Rect) -> Scores:
        """The network that likes a cell best gives its score and its size."""
        scores, sizes = self.answer(self.networks[0], image, cells)
        for network in self.networks[1:]:
            other, its_sizes = self.answer(network, image, cells)
            better = other > scores
            scores[better], sizes[better] = other[better], its_sizes[better]
        return Scores(scores, sizes=None if self.upright else sizes)

    def answer(self, network: Network, image: OctaveImage, cells: Rect) -> tuple[np.ndarray, np.ndarray]:
        """Scores and sizes."""
        lattice, scale = self.lattice, network.beta / CELL
        small_objects = for_small_objects(network.beta)
        # In the network's cells. A mean over one of them interpolates between them.
        size_xy = np.ones(2) if self.upright else np.multiply(lattice.stride_xy, scale)
        wide = lattice.pixels(cells).scale(scale).grow(2 * _COMPANY * small_objects + self.upright)
        (pixels, cover), inside = read_mirrored(image, network.beta, wide.scale(CELL).grow(network.halo))
        logits, logs = network.outputs(pixels[None], 1 if self.draft or self.upright else network.turns)[:, 0]
        if small_objects:  # a few pixels say little, but such objects keep company
            company = cv2.GaussianBlur(sigmoid(logits), (4 * _COMPANY + 1,) * 2, _COMPANY)
            logits += 0.6 * np.log(company + 1e-4)
        centres = [axis * scale for axis in lattice.centres(cells)]
        scores, logs = (window_means(values, None, wide, centres, size_xy) for values in (logits, logs))
        scores += network.offset
        sizes = np.exp(logs.clip(-3, 3)) * USUAL_SIZE / network.beta
        return blank_nodata(scores, cover, inside, lattice, cells, network.beta), sizes.astype(np.float16)


class UprightScorer(TunedScorer):
    """For a per-window detector, in whose windows objects stand upright and have one size."""

    upright = True

    @property
    def lattice(self) -> Lattice:
        return self.windows
