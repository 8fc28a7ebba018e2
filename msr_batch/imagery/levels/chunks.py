"""Zarr arrays in which every chunk is stored, so that one that is missing is a fault and not black ground."""

from typing import Any

import zarr
from zarr.core.sync import sync
from zarr.storage import StorePath, WrapperStore

from msr_batch.grid import Rect


class MissingChunk(ValueError):
    pass


class _Strict(WrapperStore):
    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        if (content := await super().get(key, prototype, byte_range)) is None:
            raise MissingChunk(f"its file {key} is missing")
        return content


def for_reading(array: zarr.Array) -> zarr.Array:
    return zarr.Array(zarr.AsyncArray(array.metadata, StorePath(_Strict(array.store), array.path)))


def for_writing(array: Any) -> zarr.Array:
    return zarr.Array(zarr.AsyncArray(array.metadata, array.store_path, {"write_empty_chunks": True}))


def chunks_under(array: zarr.Array, rect: Rect) -> dict[Rect, StorePath]:
    """Of an array whose last axes are y and x, and whose chunks hold all bands."""
    *bands, height, width = array.chunks
    return {
        chunk: array.store_path
        / array.metadata.encode_chunk_key((*[0] * len(bands), chunk.y0 // height, chunk.x0 // width))
        for chunk in rect.scale(1 / width, 1 / height).scale(width, height).split(width, height)
    }


def is_stored(chunk: StorePath) -> bool:
    return sync(chunk.exists())
