"""The Zarr pyramid of one scene: a group for each level, holding the source's own values and bands."""

import dataclasses
from collections.abc import Sequence
from math import gcd
from typing import Any

import numpy as np
import zarr
from pydantic import TypeAdapter

from msr_batch.grid import Rect
from msr_batch.imagery.geozarr import GridGroup, conventions
from msr_batch.imagery.raster import Header, Patch, interleave

ATTRIBUTE = "msr_batch_pyramid"
FORMAT_VERSION = 1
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
    group.attrs[ATTRIBUTE] = _description(group) | {"finished": True}


def is_finished(group: zarr.Group) -> bool:
    return ATTRIBUTE in group.attrs and _description(group)["finished"]


def open_finished(group: zarr.Group) -> "Pyramid":
    """Open a pyramid as a source. Unwritten chunks would read as black, so it must be whole."""
    description = _description(group)
    if description["version"] > FORMAT_VERSION:
        raise ValueError("a newer msr-batch wrote it; upgrade to read it")
    if 0 not in description["header"]["levels"]:
        raise ValueError("it holds reduced levels only; use the original, or `msr-batch ingest`")
    if not is_finished(group):
        raise ValueError("it was not written to the end; run the same `msr-batch ingest` again")
    return Pyramid(group)


class Pyramid:
    def __init__(self, group: zarr.Group) -> None:
        self.header = TypeAdapter(Header).validate_python(_description(group)["header"])
        self._group = group
        self._arrays: dict[str, Any] = {}

    def read(self, level: int, rect: Rect, bands: Sequence[int]) -> Patch:
        planes = self._array(level, "data")[:, *rect.yx]
        pixels = interleave([planes[band] for band in bands])
        cover = self._array(level, "cover")[rect.yx] if self.header.masked else None
        return Patch(pixels, None if cover is None or cover.min() == 255 else cover)

    def write(self, level: int, rect: Rect, patch: Patch) -> None:
        """`rect` must consist of whole chunks."""
        self._array(level, "data")[:, *rect.yx] = np.ascontiguousarray(patch.pixels.transpose(2, 0, 1))
        if self.header.masked:
            self._array(level, "cover")[rect.yx] = 255 if patch.cover is None else patch.cover

    def close(self) -> None:
        pass

    def _array(self, level: int, name: str) -> Any:
        path = f"{level}/{name}"
        if path not in self._arrays:
            self._arrays[path] = self._group[path]
        return self._arrays[path]


def _description(group: zarr.Group) -> Any:
    return group.attrs[ATTRIBUTE]
