"""Decode a TIFF's JPEG tiles with libjpeg-turbo.

A search decodes most tiles in every round, and the libjpeg in rasterio's wheels takes several times as long.
"""

from functools import lru_cache
from io import BufferedReader, RawIOBase

import numpy as np
import rasterio
import simplejpeg

from msr_batch.grid import Rect

_LARGEST_TILE, _TILES_KEPT = 512, 224


def has_jpeg_tiles(dataset: rasterio.DatasetReader) -> bool:
    """Of the usual kind: colour, and all in one file."""
    return (
        dataset.driver == "GTiff"
        and dataset.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION") == "YCbCr JPEG"
        and dataset.dtypes == ("uint8",) * 3
        and max(dataset.block_shapes[0]) <= min(_LARGEST_TILE, dataset.width - 1)
        and not any(name.lower().endswith((".ovr", ".aux")) for name in dataset.files)
    )


def read_jpeg_tiles(
    dataset: rasterio.DatasetReader, file: RawIOBase | BufferedReader, rect: Rect
) -> np.ndarray | None:
    """As (y, x, band). None if a tile was left out of the file, since GDAL knows what that means."""
    (height, width), pixels = dataset.block_shapes[0], np.empty((rect.height, rect.width, 3), np.uint8)
    tables = bytes.fromhex(dataset.get_tag_item("JPEGTABLES", "TIFF", bidx=1) or "")
    for column, row, *_ in rect.scale(1 / width, 1 / height).split(1, 1):
        offset, size = (
            dataset.get_tag_item(f"BLOCK_{name}_{column}_{row}", "TIFF", bidx=1)
            for name in ("OFFSET", "SIZE")
        )
        if not offset or not size:
            return None
        file.seek(int(offset))
        content = file.read(int(size))
        # The tables are a JPEG file of their own, whose end mark and the tile's start mark must go.
        decoded = _decode(tables[:-2] + content[2:] if tables else content)
        tile = Rect(column, row, column + 1, row + 1).scale(width, height)
        part = tile.clip(rect)
        pixels[part.within(rect).yx] = decoded[part.within(tile).yx]
    return pixels


@lru_cache(_TILES_KEPT)
def _decode(content: bytes) -> np.ndarray:
    """Strictly, so that damage is an error and not a grey patch."""
    return simplejpeg.decode_jpeg(content, "RGB", strict=True)
