"""The Zarr pyramid of one scene: a group for each level, holding the source's own values and bands."""

import dataclasses
from collections.abc import Sequence
from math import gcd
from typing import Any

import numpy as np
import zarr
from pydantic import TypeAdapter

from msr_batch.grid import Rect
from msr_batch.imagery.levels import chunks
from msr_batch.imagery.levels.geozarr import GridGroup, conventions
from msr_batch.imagery.raster import Header, Patch, interleave

ATTRIBUTE = "msr_batch_pyramid"
FORMAT_VERSION = 2  # version 1 did not store black chunks
CHUNK = 512


def create(group: zarr.Group, header: Header, levels: Sequence[int], tile_size: int) -> None:
    layout = []
    for level in levels:
        grid = GridGroup(group, str(level), header.bounds(level), (2**level, 2**level), header.georeference)
        # No chunk may span two tiles, or two tasks would write it.
        chunk = (gcd(CHUNK, tile_size >> level), gcd(CHUNK, tile_size >> level))
        grid.add("data", header.dtype, chunk, bands=len(header.colours))
        if header.masked:
            grid.add("cover", "uint8", chunk)
        layout.append({"asset": str(level), **grid.placement})
    stored = dataclasses.replace(header, access="tiles", levels=tuple(levels))
    attributes: dict[str, Any] = {
        "zarr_conventions": conventions("multiscales"),
        "multiscales": {"layout": layout, "resampling_method": "average"},
        ATTRIBUTE: {"version": FORMAT_VERSION, "header": dataclasses.asdict(stored), "finished": False},
    }
    group.update_attributes(attributes)


def finish(group: zarr.Group) -> None:
    group.attrs[ATTRIBUTE] = _description(group) | {"version": FORMAT_VERSION, "finished": True}


def open_finished(group: zarr.Group) -> Pyramid:
    """Open a pyramid as a source."""
    description = _description(group)
    if description["version"] > FORMAT_VERSION:
        raise ValueError("a newer msr-batch wrote it; upgrade to read it")
    if 0 not in description["header"]["levels"]:
        raise ValueError("it holds reduced levels only; use the original, or `msr-batch ingest`")
    if not description["finished"]:
        raise ValueError("it was not written to the end; run the same `msr-batch ingest` again")
    return Pyramid(group, omits_black=description["version"] == 1)


class Pyramid:
    """A missing chunk is an error, unless the pyramid is `partial`: written only around an area."""

    def __init__(self, group: zarr.Group, partial: bool = False, omits_black: bool = False) -> None:
        self.header = TypeAdapter(Header).validate_python(_description(group)["header"])
        self._group, self._partial, self._omits_black = group, partial, omits_black
        self._arrays: dict[str, Any] = {}

    def read(self, level: int, rect: Rect, bands: Sequence[int]) -> Patch:
        planes = self._values(level, "data", rect)
        pixels = interleave([planes[band] for band in bands])
        cover = self._values(level, "cover", rect) if self.header.masked else None
        return Patch(pixels, None if cover is None or cover.min() == 255 else cover)

    def write(self, level: int, rect: Rect, patch: Patch) -> None:
        """`rect` must consist of whole chunks."""
        planes = np.ascontiguousarray(patch.pixels.transpose(2, 0, 1))
        chunks.for_writing(self._array(level, "data"))[:, *rect.yx] = planes
        if self.header.masked:
            cover = 255 if patch.cover is None else patch.cover
            chunks.for_writing(self._array(level, "cover"))[rect.yx] = cover

    def holds(self, level: int, rect: Rect) -> bool:
        arrays = (self._array(level, name) for name in ["data", "cover"][: 1 + self.header.masked])
        under = (chunk for array in arrays for chunk in chunks.chunks_under(array, rect).values())
        return all(map(chunks.is_stored, under))

    def close(self) -> None:
        pass

    def _values(self, level: int, name: str, rect: Rect) -> Any:
        array = self._array(level, name)
        try:
            return (array if self._partial else chunks.for_reading(array))[..., *rect.yx]
        except chunks.MissingChunk as error:
            under = chunks.chunks_under(array, rect).items()
            missing = (place for place, chunk in under if not chunks.is_stored(chunk))
            if not (self._omits_black and all(self._is_black(level, name, place) for place in missing)):
                advice = "copy the store again, or repeat the command that wrote it"
                raise ValueError(f"{error}; {advice}") from None
            return array[..., *rect.yx]

    def _is_black(self, level: int, name: str, rect: Rect) -> bool:
        """By the other levels. A lone 1 rounds to 0 in the next."""
        others = (other for other in self.header.levels if level - 1 <= other != level)
        seen = (self._array(other, name)[..., *rect.scale(2.0 ** (level - other)).yx] for other in others)
        return all((np.abs(values) <= 1).all() for values in seen)

    def _array(self, level: int, name: str) -> Any:
        path = f"{level}/{name}"
        if path not in self._arrays:
            self._arrays[path] = self._group[path]
        return self._arrays[path]


def _description(group: zarr.Group) -> Any:
    return group.attrs[ATTRIBUTE]
