"""A raster whose bands are files of their own, as in many STAC items."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from msr_batch.grid import Rect
from msr_batch.imagery.raster import Patch, Raster, scaling_of


class BandStack:
    def __init__(self, parts: Sequence[Raster], names: tuple[str, ...]) -> None:
        self.parts, headers = parts, [part.header for part in parts]
        named = list(zip(names, headers, strict=True))
        if len({(header.bounds(), header.georeference) for header in headers}) > 1:
            sizes = ", ".join(f"{name} {h.width} x {h.height} px" for name, h in named)
            raise ValueError(f"its bands are not on one grid ({sizes}); choose others with --bands")
        self._places = [(part, band) for part in parts for band in range(len(part.header.colours))]
        colours = [h.colours if len(h.colours) > 1 else (name,) for name, h in named]
        pairs = [pair for h in headers for pair in h.scaling or [(1, 0)] * len(h.colours)]
        scales, offsets = zip(*pairs, strict=True)
        self.header = dataclasses.replace(
            headers[0],
            colours=sum(colours, ()),
            dtype=np.result_type(*(header.dtype for header in headers)).name,
            scaling=scaling_of(scales, offsets, len(pairs)),
            masked=any(header.masked for header in headers),
            levels=tuple(level for level in headers[0].levels if all(level in h.levels for h in headers)),
        )

    def read(self, level: int, rect: Rect, bands: Sequence[int]) -> Patch:
        patches = [part.read(level, rect, (own,)) for part, own in (self._places[band] for band in bands)]
        pixels = np.dstack([patch.pixels for patch in patches]).astype(self.header.dtype, copy=False)
        covers = [patch.cover for patch in patches if patch.cover is not None]
        # As in one file, a pixel is nodata only if it is in every band.
        return Patch(pixels, np.maximum.reduce(covers) if len(covers) == len(patches) else None)

    def close(self) -> None:
        for part in self.parts:
            part.close()
