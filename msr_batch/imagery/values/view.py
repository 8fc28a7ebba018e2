"""Which bands the detector sees, and how their values become 8-bit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from msr_batch.imagery.raster import RGB, Header, Patch, Scaling
from msr_batch.imagery.values.fill import Fill
from msr_batch.imagery.values.stretch import Stretch

_UNNAMED = re.compile(r"gray|undefined|(band|layer)[ _]?\d")
_POLARISATIONS = ("hh", "vv", "hv", "vh")


@dataclass(frozen=True)
class View:
    bands: tuple[int, ...]  # the detector's, counted from 0
    shown: tuple[int, ...]  # one or three, for scorers and for people
    stretch: Stretch | None  # None to leave 8-bit data alone
    raw: bool = False  # the detector gets the source's own values
    scaling: Scaling = ()  # before the stretch, for all the source's bands
    fills: tuple[Fill, ...] | None = None  # in the shown bands; None if each reader is to find them

    @property
    def channels(self) -> int:
        """Of the detector's input."""
        return 3 if len(self.bands) == 1 and not self.raw else len(self.bands)

    def scaled(self, patch: Patch) -> Patch:
        """`patch` holds the detector's bands or the shown ones."""
        if not self.scaling:
            return patch
        bands = self.bands if patch.pixels.shape[2] == len(self.bands) else self.shown
        scales, offsets = np.array(self.scaling, np.result_type(patch.pixels, np.float32))[list(bands)].T
        return Patch(patch.pixels * scales + offsets, patch.cover)

    def render(self, patch: Patch) -> Patch:
        """8-bit, and RGB if it is one band."""
        pixels = patch.pixels
        if self.stretch is not None:
            (low, high), pixels = self.stretch, self.scaled(patch).pixels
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
    if polarised := [colours.index(name) for name in _POLARISATIONS if name in colours]:
        return tuple((polarised * 3)[:3])  # two are shown as VV, VH, VV
    raise ValueError(f"it does not say which bands are red, green and blue; give --bands, from {listing}")


def bands_shown(header: Header, bands: tuple[int, ...]) -> tuple[int, ...]:
    if len(bands) > 3 and set(RGB) <= {header.colours[band] for band in bands}:
        return choose_bands(header, None)
    return bands[: 3 if len(bands) >= 3 else 1]
