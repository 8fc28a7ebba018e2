"""Which bands the detector sees, and how their values become 8-bit RGB."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from msr_batch.grid import Rect
from msr_batch.imagery.raster import Header, Patch, Raster

_RGB = ("red", "green", "blue")
_SAMPLE_SIDE = 128
_SAMPLE_PATCHES = 64
# The step between neighbouring pixels, mostly noise, may take at most 1/32 of the range.
_RANGE_PER_STEP = 32


@dataclass(frozen=True)
class View:
    bands: tuple[int, ...]  # one or three, counted from 0
    stretch: tuple[float, float] | None  # the values that become 0 and 255; None for 8-bit data

    def render(self, patch: Patch) -> Patch:
        pixels = patch.pixels
        if self.stretch is not None:
            low, high = self.stretch
            scaled = (pixels - np.result_type(pixels, np.float32).type(low)) * (255 / (high - low))
            pixels = np.rint(scaled.clip(0, 255, out=scaled)).astype(np.uint8)
            if patch.cover is not None:
                pixels[patch.cover == 0] = 0
        if len(self.bands) == 1:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
        return Patch(pixels, patch.cover)


def choose_bands(header: Header, asked: Sequence[int] | None) -> tuple[int, ...]:
    """`asked` counts from 1, as GIS programs do."""
    colours = header.colours
    listing = ", ".join(f"{number} ({colour})" for number, colour in enumerate(colours, 1))
    if asked:
        if max(asked) > len(colours):
            raise ValueError(f"it has no band {max(asked)}; its bands are {listing}")
        return tuple(number - 1 for number in asked)
    if set(_RGB) <= set(colours):
        return tuple(colours.index(colour) for colour in _RGB)
    if len(colours) == 1:
        return (0,)
    if len(colours) == 3 and set(colours) <= {"gray", "undefined"}:
        return 0, 1, 2
    raise ValueError(f"it does not say which bands are red, green and blue; give --bands, from {listing}")


def measure_stretch(raster: Raster, bands: Sequence[int]) -> tuple[float, float] | None:
    """One linear stretch for the scene and all its bands, from a fixed sample of valid pixels."""
    if raster.header.dtype == "uint8":
        return None
    values, steps = _sample(raster, bands)
    if not values.size:
        return 0.0, 1.0
    low, high = np.percentile(values, [0.1, 99.9])
    # On calm water the percentiles span only noise, and ships would be no brighter than its peaks.
    span = max(high - low, _RANGE_PER_STEP * np.median(steps) if steps.size else 0)
    return float(low), float(low + (span or 1))


def _sample(raster: Raster, bands: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Valid values and the steps between neighbours, reading on where the scene is mostly nodata."""
    bounds = raster.header.bounds()
    cells = bounds.scale(1 / _SAMPLE_SIDE)
    order = np.random.default_rng(0).choice(cells.area, min(cells.area, 2**16), replace=False)
    values, steps = [], []
    for start in range(0, len(order), _SAMPLE_PATCHES):
        # Top to bottom, because some formats can only be decoded that way.
        for index in sorted(order[start : start + _SAMPLE_PATCHES].tolist()):
            y, x = divmod(index, cells.width)
            pixels, cover = raster.read(0, Rect(x, y, x + 1, y + 1).scale(_SAMPLE_SIDE).clip(bounds), bands)
            valid = np.ones(pixels.shape[:2], bool) if cover is None else cover > 0
            values.append(pixels[valid].ravel())
            steps.append(np.abs(np.diff(pixels.astype(float), axis=1))[valid[:, 1:] & valid[:, :-1]].ravel())
        if sum(map(len, values)) >= _SAMPLE_PATCHES * _SAMPLE_SIDE**2 // 4:
            break
    return np.concatenate(values), np.concatenate(steps)
