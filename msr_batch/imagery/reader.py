"""Read any part of a scene at any scale, from whichever copy is cheapest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from math import floor, log2

import numpy as np

from msr_batch import storage
from msr_batch.errors import OutputError, explained
from msr_batch.grid import Octave, Rect
from msr_batch.imagery.levels.resample import halve, rescale
from msr_batch.imagery.raster import SMALL_SCENE, Header, Patch, Raster, assemble
from msr_batch.imagery.scene import Scene
from msr_batch.imagery.sources.failures import source_errors
from msr_batch.imagery.sources.remote import BlockCache
from msr_batch.imagery.values.fill import Fill, find_fills, locate, without_fill

_BLOCK = 1024
_CHUNK, _CHUNK_BYTES = 512, 2**26


def needs_ingest(header: Header) -> bool:
    return header.access != "tiles" and header.bounds().area > SMALL_SCENE


def level_for(scale: float) -> int:
    """The coarsest level that is at least as fine as `scale`."""
    return max(floor(-log2(scale) + 1e-9), 0)


class Reader:
    """Use from one thread only. `copy` is the scene's pyramid, of which `copied` levels are written."""

    def __init__(
        self, scene: Scene, source: Raster, copy: Raster | None = None, copied: Sequence[int] = ()
    ) -> None:
        self.scene, self._source = scene, source
        self._rasters = dict.fromkeys(scene.header.levels, source)
        if copy is not None:
            self._rasters |= dict.fromkeys(copied, copy)
        self._whole: dict[tuple[int, ...], Patch] = {}
        # Zarr, unlike GDAL, keeps nothing that it has decoded, and small reads come back to the same chunks.
        size = _CHUNK**2 * len(scene.view.bands) * np.dtype(scene.header.dtype).itemsize
        rasters, kept = self._rasters, lru_cache(_CHUNK_BYTES // size)
        self._chunk = kept(lambda level, rect, bands: rasters[level].read(level, rect, bands))

    @classmethod
    def open(
        cls,
        scene: Scene,
        copy: Raster | None = None,
        copied: Sequence[int] = (),
        cache: BlockCache | None = None,
    ) -> Reader:
        with source_errors(scene.source, f"cannot open {scene.name}"):
            return cls(scene, scene.open(cache), copy, copied)

    @property
    def levels(self) -> list[int]:
        """Those that are stored. Any other is computed from the next finer."""
        return sorted(self._rasters)

    @property
    def known_fills(self) -> tuple[Fill, ...] | None:
        """Once it has had to find them, which can take as long as searching a small scene."""
        return vars(self).get("_fills")

    def read(self, scale: float, rect: Rect) -> Patch:
        """8-bit RGB. `rect` is in pixels of the scene at `scale`, and lies inside it."""
        return self._resampled(scale, rect, self.scene.view.shown, self.scene.view.render)

    def read_input(self, scale: float, rect: Rect) -> Patch:
        """The same, with the bands and values that the detector takes."""
        view = self.scene.view
        return self._resampled(scale, rect, view.bands, (lambda patch: patch) if view.raw else view.render)

    def _resampled(
        self, scale: float, rect: Rect, bands: Sequence[int], render: Callable[[Patch], Patch]
    ) -> Patch:
        level = level_for(scale * max(self.scene.zoom_xy))
        across, down = (scale * zoom * 2**level for zoom in self.scene.zoom_xy)
        bounds = self.scene.header.bounds(level)
        if across == down == 1 and rect.clip(bounds) == rect:
            return self._shown(level, rect, bands, render)
        held = rect.scale(1 / across, 1 / down).grow(2).clip(bounds)
        return rescale(self._shown(level, held, bands, render), held, rect, (across, down))

    def _shown(self, level: int, rect: Rect, bands: Sequence[int], render: Callable[[Patch], Patch]) -> Patch:
        """Fill is taken out only here, so that pyramids and overviews need not know of it."""
        patch, shown = self.read_level(level, rect, bands), self.scene.view.shown
        if not self._fills:
            return render(patch)

        def read(part: Rect) -> Patch:
            return patch if (part, bands) == (rect, shown) else self.read_level(level, part, shown)

        bounds = self.scene.header.bounds(level)
        return without_fill(render(patch), *locate(self._fills, read, rect, bounds, level))

    @cached_property
    def _fills(self) -> tuple[Fill, ...]:
        view, header = self.scene.view, self.scene.header
        if view.fills is not None:
            return view.fills
        if needs_ingest(header) and self.scene.area is not None:
            return ()  # its border was not copied
        return find_fills(lambda rect: self.read_level(0, rect, view.shown), header.bounds())

    def read_level(self, level: int, rect: Rect, bands: Sequence[int]) -> Patch:
        """The source's own values."""
        if level in self._rasters:
            source, read = self.scene.source, partial(self._read_stored, level, rect, tuple(bands))
            if self._rasters[level] is not self._source:
                with explained(OutputError, f"cannot read the stored pyramid of {source.name}"):
                    return read()
            with source_errors(source, f"cannot read {source.name} at {tuple(rect.scale(2**level))}"):
                # Other remote files retry each block.
                return storage.retried(source.location, read) if source.is_zarr else read()
        # In blocks, so that a coarse level of a large area never has all its finer pixels in memory.
        finer = self.scene.header.bounds(level - 1)

        def halved(block: Rect) -> Patch:
            placed = Rect(*np.add(block, rect[:2] * 2).tolist()).clip(rect)
            return halve(self.read_level(level - 1, placed.scale(2).clip(finer), bands))

        return assemble(rect.within(rect), (_BLOCK, _BLOCK), halved)

    def _read_stored(self, level: int, rect: Rect, bands: tuple[int, ...]) -> Patch:
        raster, view = self._rasters[level], self.scene.view
        header = raster.header
        in_zarr = raster is not self._source or self.scene.source.is_zarr
        if in_zarr and header.access == "tiles" and rect.area < _BLOCK**2:
            bounds = header.bounds(level)
            return assemble(rect, (_CHUNK, _CHUNK), lambda part: self._chunk(level, part.clip(bounds), bands))
        is_large = header.bounds().area * len(bands) > 4 * SMALL_SCENE
        if header.access == "tiles" or is_large or bands not in (view.bands, view.shown):
            return raster.read(level, rect, bands)
        if bands not in self._whole:
            self._whole[bands] = raster.read(0, header.bounds(), bands)
        return self._whole[bands].part(rect)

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

    def read_input(self, rect: Rect) -> Patch:
        return self.reader.read_input(self.octave.scale, rect)
