"""A raster whose bands are files of their own, as in a Sentinel-2 product or many STAC items."""

import dataclasses
from collections.abc import Sequence
from math import floor, log2
from typing import Any

import numpy as np
from rasterio import Affine

from msr_batch.grid import Rect
from msr_batch.imagery.levels.resample import rescale
from msr_batch.imagery.raster import Access, Header, Patch, scaling_of

_SLOWEST_FIRST: tuple[Access, ...] = ("stream", "rows", "tiles")


class BandStack:
    """On the grid of its finest part. The others are interpolated. `names` has one for each part."""

    def __init__(self, parts: Sequence[Any], names: tuple[str, ...]) -> None:
        self._parts, headers = parts, [part.header for part in parts]
        named, finest = list(zip(names, headers, strict=True)), max(headers, key=lambda header: header.width)
        self._factors = [factor for header in headers if (factor := coarseness(header, finest))]
        if len(self._factors) < len(parts):
            sizes = ", ".join(f"{name} {h.width} x {h.height} px" for name, h in named)
            raise ValueError(f"its bands do not cover the same ground ({sizes}); choose others with --bands")
        self._places = [(number, band) for number, h in enumerate(headers) for band in range(len(h.colours))]
        colours = [h.colours if len(h.colours) > 1 else (name,) for name, h in named]
        pairs = [pair for h in headers for pair in h.scaling or [(1, 0)] * len(h.colours)]
        scales, offsets = zip(*pairs, strict=True)
        self.header: Header = dataclasses.replace(
            finest,
            colours=sum(colours, ()),
            dtype=np.result_type(*(header.dtype for header in headers)).name,
            scaling=scaling_of(scales, offsets, len(pairs)),
            masked=any(header.masked for header in headers),
            access=min((header.access for header in headers), key=_SLOWEST_FIRST.index),
            levels=tuple(
                level
                for level in finest.levels
                if all(self._own_level(number, level) in h.levels for number, h in enumerate(headers))
            ),
        )

    @property
    def files(self) -> list[str]:
        return [name for part in self._parts for name in part.files]

    def read(self, level: int, rect: Rect, bands: Sequence[int]) -> Patch:
        patches = [self._read_band(level, rect, *self._places[band]) for band in bands]
        pixels = np.dstack([patch.pixels for patch in patches]).astype(self.header.dtype, copy=False)
        covers = [patch.cover for patch in patches if patch.cover is not None]
        # As in one file, a pixel is nodata only if it is in every band.
        return Patch(pixels, np.maximum.reduce(covers) if len(covers) == len(patches) else None)

    def _own_level(self, number: int, level: int) -> int:
        return max(level - floor(log2(min(self._factors[number]))), 0)

    def _read_band(self, level: int, rect: Rect, number: int, band: int) -> Patch:
        part, own = self._parts[number], self._own_level(number, level)
        across, down = (factor * 2.0 ** (own - level) for factor in self._factors[number])
        bounds = part.header.bounds(own)
        if across == down == 1 and rect.clip(bounds) == rect:
            return part.read(own, rect, (band,))
        held = rect.scale(1 / across, 1 / down).grow(2).clip(bounds)
        return rescale(part.read(own, held, (band,)), held, rect, (across, down))

    def close(self) -> None:
        for part in self._parts:
            part.close()


def coarseness(header: Header, finest: Header) -> tuple[float, float] | None:
    """How many of the finest pixels each of its own spans, across and down. None if it lies elsewhere."""
    own, fine = header.georeference, finest.georeference
    if (header.bounds(), own) == (finest.bounds(), fine):
        return 1, 1
    if not (own and fine and own.transform and fine.transform and own.crs_wkt == fine.crs_wkt):
        return None
    onto = ~Affine(*fine.transform) * Affine(*own.transform)
    factors = round(onto.a, 6), round(onto.e, 6)
    # Landsat aligns the centres of its bands' corner pixels, so their edges differ a little.
    near, far = onto * (0, 0), np.subtract(onto * (header.width, header.height), finest.bounds()[2:])
    fits = min(factors) >= 1 and (np.abs([near, far / 2]) < np.divide(factors, 2)).all()
    return factors if fits else None
