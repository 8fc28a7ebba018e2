"""A saliency method by name, with its settings, on any part of an octave."""

from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from msr_batch.config import SCORER_PLUGINS, MapSettings, Settings
from msr_batch.errors import SettingsError, explained
from msr_batch.grid import Octave, Rect
from msr_batch.imagery.levels.resample import rescale
from msr_batch.imagery.raster import Patch
from msr_batch.saliency.blocks import BlockMethod, Saliency
from msr_batch.saliency.entropy import Entropy
from msr_batch.saliency.gbvs import gbvs
from msr_batch.saliency.global_contrast import frequency_tuned, luminance_contrast
from msr_batch.saliency.itti import itti
from msr_batch.saliency.spectral import original_residual, phase_spectrum, spectral_residual

USUAL_BETA = 0.25
OWN_SCALES = ("itti", "gbvs", "entropy")  # these look at several, or at patches, and start from full size
_ORIGINAL_SIDE = 64
METHODS = {
    "msr": BlockMethod(spectral_residual, 256, grey=True, blurred=True),
    "sr": BlockMethod(original_residual, 256, grey=True, blurred=True),
    "pft": BlockMethod(phase_spectrum, 256, grey=True, blurred=True),
    "lc": BlockMethod(luminance_contrast, grey=True),
    "ft": BlockMethod(frequency_tuned),
    "itti": BlockMethod(itti),
    "gbvs": BlockMethod(gbvs),
}


class OctaveImage(Protocol):
    """One octave of a scene, which can be read at any further `scale`."""

    @property
    def octave(self) -> Octave: ...

    def bounds(self, scale: float) -> Rect: ...

    def read(self, scale: float, rect: Rect) -> Patch: ...


class SaliencyPatch(NamedTuple):
    saliency: Saliency
    valid: np.ndarray | None  # where it was measured; None if everywhere
    cover: np.ndarray | None


@dataclass(frozen=True)
class SaliencyMethod:
    name: str
    beta: float
    contrast: str = "none"
    single_scale: bool = False
    entropy: Entropy | None = None

    @classmethod
    def of(cls, method: str, settings: Settings | MapSettings, single_scale: bool = False) -> SaliencyMethod:
        entropy = Entropy(settings.space, settings.patch, settings.sigma, settings.samples, settings.seed)
        beta = settings.beta or (1 if method in OWN_SCALES else USUAL_BETA)
        return cls(method, beta, settings.contrast, single_scale, entropy if method == "entropy" else None)

    @property
    def blocks(self) -> BlockMethod:
        return BlockMethod(self.entropy) if self.entropy else METHODS.get(self.name) or _plugin(self.name)

    @property
    def follows_octave(self) -> bool:
        return self.name != "sr" and not self.single_scale

    def scale(self, octave: Octave) -> float:
        """Of the map against the octave."""
        if self.follows_octave:
            return self.beta
        return (_ORIGINAL_SIDE / max(octave.scene_bounds) if self.name == "sr" else self.beta) / octave.scale

    def read(self, image: OctaveImage, wanted: Rect) -> SaliencyPatch:
        """`wanted` is in the map's pixels."""
        scale, blocks = self.scale(image.octave), self.blocks
        held = blocks.pixels_needed(wanted, bounds := image.bounds(scale))
        pixels, cover = image.read(scale, held)
        if cover is None:
            return SaliencyPatch(blocks.saliency(pixels, None, wanted, bounds, self.contrast), None, None)
        # Compression and resampling both smear nodata into the pixels beside it.
        valid, part = cv2.erode(cover, np.ones((3, 3), np.uint8)) == 255, wanted.within(held).yx
        return SaliencyPatch(
            blocks.saliency(pixels, valid, wanted, bounds, self.contrast), valid[part].copy(), cover[part]
        )

    def picture(self, image: OctaveImage, rect: Rect, scale: float) -> np.ndarray:
        """The map at any scale of the octave: the paper's own if the image is one block. Nodata is NaN."""
        own, held = self.scale(image.octave), self.held_for(image.octave, rect, scale)
        (raw, energy), _, cover = self.read(image, held)
        patch = Patch((raw if self.blocks.is_alone(image.bounds(own)) else energy)[..., None], cover)
        values, cover = rescale(patch, held, rect, (scale / own, scale / own))
        return values[..., 0] if cover is None else np.where(cover > 0, values[..., 0], np.float32(np.nan))

    def held_for(self, octave: Octave, rect: Rect, scale: float) -> Rect:
        """The map's pixels that a picture is interpolated from."""
        return rect.scale(self.scale(octave) / scale).grow(1).clip(octave.bounds(self.scale(octave)))


@cache
def _plugin(name: str) -> BlockMethod:
    """Another package's function, from RGB to a map of the same size."""
    with explained(SettingsError, f"cannot load the scorer {name}"):
        function = entry_points(group=SCORER_PLUGINS)[name].load()

    def of_block(rgb: np.ndarray, alone: bool) -> Saliency:
        with explained(SettingsError, f"the scorer {name} failed"):
            values = np.asarray(function(rgb), np.float32)
            if values.shape != rgb.shape[:2] or not (np.isfinite(values) & (values >= 0)).all():
                raise ValueError("it must return a number of 0 or more for each pixel")
        return Saliency(values, values)

    return BlockMethod(of_block)
