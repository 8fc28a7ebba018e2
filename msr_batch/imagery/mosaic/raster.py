"""Read tiles as one raster.

A VRT would decode JPEG slowly, bypass the cache of remote files, and not say which tile has failed.
"""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from msr_batch.grid import Rect, hull_of
from msr_batch.imagery.mosaic.tiles import Tile, Tiles
from msr_batch.imagery.raster import LARGEST_TILE, Header, Patch, Raster, with_nodata
from msr_batch.imagery.sources.failures import source_errors
from msr_batch.imagery.sources.remote import BlockCache

_OPEN_FILES = 32


def header_of(tiles: Tiles) -> Header:
    first, bounds = tiles[0], hull_of(tiles.rects)
    georeference = first.header.georeference
    assert georeference and georeference.transform
    (a, b, c, d, e, f), (x, y) = georeference.transform, first.corner_xy
    # A tile's overviews fit the image's only if its inner edges lie between their pixels.
    inner = np.where(tiles.rects == bounds, 0, tiles.rects)
    shared = set.intersection(*(set(tile.header.levels) for tile in tiles))
    return replace(
        first.header,
        width=bounds.x1,
        height=bounds.y1,
        masked=any(tile.header.masked for tile in tiles) or tiles.covered < bounds.area,
        access="tiles" if all(_reads_in_place(tile.header) for tile in tiles) else "rows",
        levels=tuple(level for level in sorted(shared) if not (inner % 2**level).any()),
        georeference=replace(georeference, transform=(a, b, c - a * x - b * y, d, e, f - d * x - e * y)),
    )


def _reads_in_place(header: Header) -> bool:
    """A small file costs no more to decode than one block of a large one."""
    return header.access == "tiles" or max(header.width, header.height) <= LARGEST_TILE


class Mosaic:
    """Gaps are nodata. Where tiles overlap, the first that has ground there is shown."""

    def __init__(
        self, tiles: Tiles, header: Header, nodata: float | str | None, cache: BlockCache | None = None
    ) -> None:
        self.tiles, self.header, self._nodata, self._cache = tiles, header, nodata, cache
        self._open = OrderedDict[int, Raster]()

    def read(self, level: int, rect: Rect, bands: Sequence[int]) -> Patch:
        pixels = np.zeros((rect.height, rect.width, len(bands)), self.header.dtype)
        cover = np.zeros(pixels.shape[:2], np.uint8)
        for number in self.tiles.under(rect.scale(2**level)).tolist():
            tile = self.tiles[number]
            place, name = tile.rect.scale(0.5**level), tile.source.name
            part = place.clip(rect)
            with source_errors(
                tile.source, f"cannot read {name} at {tuple(part.within(place).scale(2**level))}"
            ):
                patch = self._raster(number).read(level, part.within(place), bands)
            _paste(patch, pixels[part.within(rect).yx], cover[part.within(rect).yx])
        return Patch(pixels, None if cover.min(initial=255) == 255 else cover)

    def _raster(self, number: int) -> Raster:
        if number not in self._open:
            tile = self.tiles[number]
            if len(self._open) >= max(_OPEN_FILES // len(tile.source.parts), 4):
                self._open.popitem(last=False)[1].close()
            self._open[number] = open_tile(tile, self._nodata, self._cache)
        self._open.move_to_end(number)
        return self._open[number]

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()


def open_tile(tile: Tile, nodata: float | str | None = None, cache: BlockCache | None = None) -> Raster:
    return with_nodata(tile.source.open(tile.source.remotes(cache)), nodata)


def _paste(patch: Patch, pixels: np.ndarray, cover: np.ndarray) -> None:
    """Black gives way too, since it is often a collar that the file does not declare."""
    new_cover = 255 if patch.cover is None else patch.cover
    if not cover.any():
        pixels[:], cover[:] = patch.pixels, new_cover
        return
    black = np.logical_and.reduce([band == 0 for band in np.moveaxis(pixels, 2, 0)])
    free = ((cover == 0) | black) & patch.valid
    np.copyto(pixels, patch.pixels, where=free[..., None])
    np.copyto(cover, new_cover, where=free)
