"""Read any part of a scene at any scale, from whichever copy is cheapest."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import floor, log2

import numpy as np

from msr_batch.grid import Octave, Rect
from msr_batch.imagery.raster import Header, Patch, Raster
from msr_batch.imagery.resample import halve, rescale
from msr_batch.imagery.scene import Scene, open_raster, source_errors

# Up to this many pixels, a scene that is not tiled is decoded whole rather than ingested.
SMALL_SCENE = 2**24
_BLOCK = 2048


def needs_ingest(header: Header) -> bool:
    return header.access != "tiles" and header.bounds().area > SMALL_SCENE


def level_for(scale: float) -> int:
    """The coarsest level that is at least as fine as `scale`."""
    return max(floor(-log2(scale) + 1e-9), 0)


class Reader:
    """Use from one thread only. `copy` is the scene's pyramid, of which `copied` levels are written."""

    def __init__(self, scene: Scene, copy: Raster | None = None, copied: Sequence[int] = ()) -> None:
        self.scene = scene
        with source_errors(f"cannot open {scene.name}"):
            self._source = open_raster(scene.location, scene.is_zarr)
        self._rasters = dict.fromkeys(scene.header.levels, self._source)
        if copy is not None:
            self._rasters |= dict.fromkeys(copied, copy)
        self._whole: Patch | None = None

    def read(self, scale: float, rect: Rect) -> Patch:
        """8-bit RGB. `rect` is in pixels of the scene at `scale`, and lies inside it."""
        level, view = level_for(scale), self.scene.view
        factor = scale * 2**level
        if factor == 1:
            return view.render(self.read_level(level, rect, view.bands))
        held = rect.scale(1 / factor).grow(1).clip(self.scene.header.bounds(level))
        return rescale(view.render(self.read_level(level, held, view.bands)), held, rect, factor)

    def read_level(self, level: int, rect: Rect, bands: Sequence[int]) -> Patch:
        """The source's own values."""
        if level in self._rasters:
            with source_errors(f"cannot read {self.scene.name} at {tuple(rect.scale(2**level))}"):
                return self._read_stored(level, rect, bands)
        # In blocks, so that a coarse level of a large area never has all its finer pixels in memory.
        pixels = np.empty((rect.height, rect.width, len(bands)), self.scene.header.dtype)
        cover = np.full((rect.height, rect.width), 255, np.uint8)
        for block in rect.split(_BLOCK // 2, _BLOCK // 2):
            finer = block.scale(2).clip(self.scene.header.bounds(level - 1))
            patch = halve(self.read_level(level - 1, finer, bands))
            pixels[block.within(rect).yx] = patch.pixels
            if patch.cover is not None:
                cover[block.within(rect).yx] = patch.cover
        return Patch(pixels, None if cover.min() == 255 else cover)

    def _read_stored(self, level: int, rect: Rect, bands: Sequence[int]) -> Patch:
        raster = self._rasters[level]
        header = raster.header
        if header.bounds().area > SMALL_SCENE or header.access == "tiles" or bands != self.scene.view.bands:
            return raster.read(level, rect, bands)
        if self._whole is None:
            self._whole = raster.read(0, header.bounds(), bands)
        pixels, cover = self._whole
        return Patch(pixels[rect.yx], None if cover is None else cover[rect.yx])

    def close(self) -> None:
        self._source.close()


@dataclass(frozen=True)
class OctaveReader:
    """Reads one octave, at scales relative to its own."""

    reader: Reader
    octave: Octave

    def bounds(self, scale: float) -> Rect:
        return self.octave.bounds(scale)

    def read(self, scale: float, rect: Rect) -> Patch:
        return self.reader.read(self.octave.scale * scale, rect)
