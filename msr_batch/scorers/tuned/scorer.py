"""The tuned scorer: what its network sees of a scene, and the scores that it gives."""

from dataclasses import dataclass, field
from typing import ClassVar

import cv2
import numpy as np

from msr_batch.grid import PHASE, Lattice, Rect
from msr_batch.imagery.raster import Patch
from msr_batch.scorers.protocol import Scores, blank_nodata, window_means
from msr_batch.scorers.saliency_method import OctaveImage, SaliencyMethod
from msr_batch.scorers.tuned import network

BETAS = (1.0, 0.5, 0.25, 0.125, 0.0625)
_LARGEST_OBJECTS = (10, 40, 160, 400)  # for each beta but the last, in pixels of the octave
_FINEST_MSR = 0.25
_COMPANY = 4  # cells


def beta_for(sizes: np.ndarray) -> float:
    """Finer scales cost more and see less around an object. The window follows: 32 px at the scale."""
    return BETAS[np.searchsorted(_LARGEST_OBJECTS, np.median(sizes))]


def for_small_objects(beta: float) -> bool:
    return beta > 0.25


@dataclass(frozen=True)
class Inputs:
    """Colour at `beta`, and MSR from a coarser scale, where it costs little."""

    beta: float
    contrast: str

    def read(self, image: OctaveImage, rect: Rect) -> tuple[Patch, Rect]:
        """Mirrored where `rect` leaves the image. Also gives the part inside, which the cover is of."""
        inside = rect.clip(image.bounds(self.beta))
        pixels, cover = image.read(self.beta, inside)
        channels = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)
        channels[..., 3] = self.saliency(image, inside)
        left, top, right, bottom = np.abs(np.subtract(rect, inside)).tolist()
        return Patch(
            cv2.copyMakeBorder(channels, top, bottom, left, right, cv2.BORDER_REFLECT), cover
        ), inside

    def saliency(self, image: OctaveImage, rect: Rect) -> np.ndarray:
        beta = min(self.beta / 2, _FINEST_MSR)
        factor = self.beta / beta
        wanted = rect.scale(1 / factor)
        energy = SaliencyMethod("msr", beta, self.contrast).read(image, wanted).saliency.energy
        levels = cv2.convertScaleAbs(np.log(energy + np.float32(1)), alpha=32)
        enlarged = cv2.resize(levels, None, fx=factor, fy=factor, interpolation=cv2.INTER_NEAREST)
        return enlarged[rect.within(wanted.scale(factor)).yx]


@dataclass(frozen=True)
class TunedScorer:
    """A score is the logit that a detection is centred in the cell, as if objects were common."""

    name: ClassVar[str] = "tuned"
    map_scale: ClassVar[None] = None
    is_fitted: ClassVar[bool] = True
    upright: ClassVar[bool] = False
    inputs: Inputs
    weights: bytes = field(repr=False)
    windows: Lattice  # the detector's
    draft: bool = False

    @property
    def lattice(self) -> Lattice:
        stride = min(round(network.CELL / self.inputs.beta), PHASE)
        return Lattice((stride, stride))

    def score(self, image: OctaveImage, cells: Rect) -> Scores:
        size_xy = np.multiply(self.lattice.stride_xy, self.inputs.beta / network.CELL)
        # The mean of four turns ranks the last objects so much better that it repays its cost.
        scores, logs = self._outputs(image, cells, 1 if self.draft else 4, size_xy)
        sizes = np.exp(logs.clip(-3, 3)) * network.USUAL_SIZE / self.inputs.beta
        return Scores(scores, sizes=sizes.astype(np.float16))

    def _outputs(self, image: OctaveImage, cells: Rect, turns: int, size_xy: np.ndarray) -> list[np.ndarray]:
        """Their means over `size_xy` of the network's cells. A mean over one interpolates between them."""
        lattice, scale = self.lattice, self.inputs.beta / network.CELL
        small_objects = for_small_objects(self.inputs.beta)
        wide = lattice.pixels(cells).scale(scale).grow(2 * _COMPANY * small_objects + self.upright)
        (channels, cover), inside = self.inputs.read(image, wide.scale(network.CELL).grow(network.HALO))
        turned = (network.turned(self.weights, turn) for turn in range(turns))
        logits, logs = np.mean([network.outputs(weights, channels[None])[:, 0] for weights in turned], 0)
        if small_objects:  # a few pixels say little, but such objects keep company
            company = cv2.GaussianBlur(network.sigmoid(logits), (4 * _COMPANY + 1,) * 2, _COMPANY)
            logits += 0.6 * np.log(company + 1e-4)
        centres = [axis * scale for axis in lattice.centres(cells)]
        scores, logs = (window_means(values, None, wide, centres, size_xy) for values in (logits, logs))
        return [blank_nodata(scores, cover, inside, lattice, cells, self.inputs.beta), logs]


class UprightScorer(TunedScorer):
    """For a per-window detector, in whose windows objects stand upright and have one size."""

    upright = True

    @property
    def lattice(self) -> Lattice:
        return self.windows

    def score(self, image: OctaveImage, cells: Rect) -> Scores:
        return Scores(self._outputs(image, cells, 1, np.ones(2))[0])
