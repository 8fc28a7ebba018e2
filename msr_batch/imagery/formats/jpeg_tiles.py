"""Decode a TIFF's JPEG tiles with libjpeg-turbo.

A search decodes most tiles in every round, and the libjpeg in rasterio's wheels takes several times as long.
"""

from contextlib import suppress
from functools import lru_cache
from io import BufferedReader, RawIOBase

import numpy as np
import rasterio
import simplejpeg

from msr_batch.grid import Rect
from msr_batch.imagery.raster import Patch, assemble

_LARGEST_TILE, _TILES_KEPT = 512, 160
_JPEG_START = b"\xff\xd8\xff"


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
    """As (y, x, band). None if a tile is absent, or is no JPEG, as an overview's may be. GDAL reads those."""
    (height, width), tables = dataset.block_shapes[0], dataset.get_tag_item("JPEGTABLES", "TIFF", bidx=1)

    def tile_at(tile: Rect) -> Patch:
        names = (f"BLOCK_{name}_{tile.x0 // width}_{tile.y0 // height}" for name in ("OFFSET", "SIZE"))
        offset, size = (int(dataset.get_tag_item(name, "TIFF", bidx=1) or 0) for name in names)
        if not offset:
            raise LookupError
        file.seek(offset)
        if not (content := file.read(size)).startswith(_JPEG_START):
            raise LookupError
        # The tables are a JPEG file of their own, whose end mark and the tile's start mark must go.
        return Patch(_decode(bytes.fromhex(tables)[:-2] + content[2:] if tables else content), None)

    with suppress(LookupError):
        return assemble(rect, (width, height), tile_at).pixels
    return None


@lru_cache(_TILES_KEPT)
def _decode(content: bytes) -> np.ndarray:
    """Strictly, so that damage is an error and not a grey patch."""
    return simplejpeg.decode_jpeg(content, "RGB", strict=True)
