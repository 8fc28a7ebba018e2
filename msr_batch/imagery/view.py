"""Which bands the detector sees, and how their values become 8-bit."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from msr_batch.grid import Rect
from msr_batch.imagery.raster import RGB, Header, Patch, Raster

_UNNAMED = re.compile(r"gray|undefined|(band|layer)[ _]?\d")
_SAMPLE_SIDE = 128
_SAMPLE_PATCHES = 64
# The step between neighbouring pixels, mostly noise, may take at most 1/32 of the range.
_RANGE_PER_STEP = 32


@dataclass(frozen=True)
class View:
    bands: tuple[int, ...]  # the detector's, counted from 0
    shown: tuple[int, ...]  # one or three, for scorers and for people
    stretch: tuple[float, float] | None  # the values that become 0 and 255; None to leave 8-bit data alone
    raw: bool = False  # the detector gets the source's own values

    @property
    def channels(self) -> int:
        """Of the detector's input."""
        return 3 if len(self.bands) == 1 and not self.raw else len(self.bands)

    def render(self, patch: Patch) -> Patch:
        """8-bit, and RGB if it is one band."""
        pixels = patch.pixels
        if self.stretch is not None:
            low, high = self.stretch
            scaled = (pixels - np.result_type(pixels, np.float32).type(low)) * (255 / (high - low))
            pixels = np.rint(scaled.clip(0, 255, out=scaled)).astype(np.uint8)
            if patch.cover is not None:
                pixels[patch.cover == 0] = 0
        if pixels.shape[2] == 1:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
        return Patch(pixels, patch.cover)


def choose_bands(header: Header, asked: Sequence[int | str] | None) -> tuple[int, ...]:
    """`asked` holds names, or numbers that count from 1, as GIS programs do."""
    colours = header.colours
    listing = ", ".join(f"{number} ({colour})" for number, colour in enumerate(colours, 1))
    if asked == ("all",):
        return tuple(range(len(colours)))
    for band in asked or ():
        if band not in colours and band not in range(1, len(colours) + 1):
            raise ValueError(f"it has no band {band}; its bands are {listing}")
    if asked:
        return tuple(band - 1 if isinstance(band, int) else colours.index(band) for band in asked)
    if set(RGB) <= set(colours):
        return tuple(colours.index(colour) for colour in RGB)
    if len(colours) == 1:
        return (0,)
    if len(colours) == 3 and all(map(_UNNAMED.fullmatch, colours)):
        return 0, 1, 2
    raise ValueError(f"it does not say which bands are red, green and blue; give --bands, from {listing}")


def bands_shown(header: Header, bands: tuple[int, ...]) -> tuple[int, ...]:
    if len(bands) > 3 and set(RGB) <= {header.colours[band] for band in bands}:
        return choose_bands(header, None)
    return bands[: 3 if len(bands) >= 3 else 1]


class Sample(NamedTuple):
    values: np.ndarray  # valid ones
    steps: np.ndarray  # between neighbours

    @classmethod
    def of(cls, patch: Patch) -> "Sample":
        pixels, cover = patch
        valid = np.ones(pixels.shape[:2], bool) if cover is None else cover > 0
        steps = np.abs(np.diff(pixels.astype(np.result_type(pixels, np.float32)), axis=1))
        return cls(pixels[valid].ravel(), steps[valid[:, 1:] & valid[:, :-1]].ravel())


def stretch_of(samples: Iterable[Sample]) -> tuple[float, float]:
    """One linear stretch for all bands."""
    values, steps = map(np.concatenate, zip(*samples, strict=True))
    if not values.size:
        return 0.0, 1.0
    low, high = np.percentile(values, [0.1, 99.9])
    # On calm water the percentiles span only noise, and ships would be no brighter than its peaks.
    span = max(high - low, _RANGE_PER_STEP * np.median(steps) if steps.size else 0)
    return float(low), float(low + (span or 1))


def sample(raster: Raster, bands: Sequence[int]) -> list[Sample]:
    """Of fixed places, reading on where the scene is mostly nodata."""
    bounds = raster.header.bounds()
    cells = bounds.scale(1 / _SAMPLE_SIDE)
    order = np.random.default_rng(0).choice(cells.area, min(cells.area, 2**16), replace=False)
    samples: list[Sample] = []
    for start in range(0, len(order), _SAMPLE_PATCHES):
        # Top to bottom, because some formats can only be decoded that way.
        for index in sorted(order[start : start + _SAMPLE_PATCHES].tolist()):
            y, x = divmod(index, cells.width)
            rect = Rect(x, y, x + 1, y + 1).scale(_SAMPLE_SIDE).clip(bounds)
            samples.append(Sample.of(raster.read(0, rect, bands)))
        if sum(len(each.values) for each in samples) >= _SAMPLE_PATCHES * _SAMPLE_SIDE**2 // 4:
            break
    return samples
