"""Rasters that GDAL opens."""

import warnings
from collections.abc import Sequence
from math import log2
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning
from rasterio.session import DummySession
from rasterio.windows import Window

from msr_batch import storage
from msr_batch.grid import Rect
from msr_batch.imagery.raster import (
    LARGEST_TILE,
    Access,
    Georeference,
    Header,
    Patch,
    cover_of,
    interleave,
    mask_values,
)


class GdalRaster:
    """Use from one thread only. Palettes read as RGB, complex values as amplitude, alpha as the mask."""

    def __init__(self, location: str) -> None:
        self._path = storage.gdal_path(location)
        dataset = self._open()
        if dataset.driver == "JPEG" and not _georeference(dataset):
            dataset.close()
            dataset = self._open(APPLY_ORIENTATION="YES")
        self._datasets = {0: dataset}
        with _environment():
            self._describe(dataset)
            self.files: Sequence[str] = [storage.from_gdal_path(path) for path in dataset.files]

    def _describe(self, dataset: rasterio.DatasetReader) -> None:
        if not dataset.count:
            raise ValueError("it has no bands of its own; name one of its subdatasets")
        colours = dict(zip(dataset.indexes, dataset.colorinterp, strict=True))
        self._indexes = [index for index, colour in colours.items() if colour != ColorInterp.alpha]
        self._alpha = next((index for index in colours if index not in self._indexes), None)
        flags = dataset.mask_flag_enums[0]
        self._has_mask_band = MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags
        self._palette = _palette(dataset) if dataset.colorinterp[0] == ColorInterp.palette else None
        self._overviews = _overview_indexes(dataset) if self._palette is None else {}

        dtype, names = dataset.dtypes[0], tuple(colours[index].name for index in self._indexes)
        if self._palette is not None:
            dtype, names = "uint8", ("red", "green", "blue")
        elif dtype.startswith("complex"):
            dtype = "float64" if dtype == "complex128" else "float32"
        self.header = Header(
            width=dataset.width,
            height=dataset.height,
            dtype=dtype,
            colours=names,
            masked=MaskFlags.all_valid not in flags
            or self._alpha is not None
            or self._palette is not None
            or dtype.startswith("float"),
            access=_access(dataset),
            levels=(0, *self._overviews),
            georeference=_georeference(dataset),
        )

    def read(self, level: int, rect: Rect, bands: Sequence[int]) -> Patch:
        if level not in self._datasets:
            self._datasets[level] = self._open(OVERVIEW_LEVEL=f"{self._overviews[level]}only")
        dataset = self._datasets[level]
        # Some writers round an overview's size down, which leaves it one pixel short.
        rows = np.minimum([rect.y0, rect.y1 - 1], dataset.height - 1)
        columns = np.minimum([rect.x0, rect.x1 - 1], dataset.width - 1)
        window = Window(columns[0], rows[0], np.ptp(columns) + 1, np.ptp(rows) + 1)
        with _environment():
            pixels, cover = self._read_window(dataset, window, bands)
        short = (0, rect.height - window.height), (0, rect.width - window.width)
        if np.any(short):
            pixels = np.pad(pixels, (*short, (0, 0)), "edge")
            cover = None if cover is None else np.pad(cover, short, "edge")
        return Patch(pixels, cover)

    def _read_window(self, dataset: rasterio.DatasetReader, window: Window, bands: Sequence[int]) -> Patch:
        cover = dataset.read_masks(1, window=window) if self._has_mask_band else None
        if self._alpha is not None:
            cover = cover_of(dataset.read(self._alpha, window=window) > 0)
        if self._palette is not None:
            rgba = self._palette[dataset.read(1, window=window)]
            opaque = cover_of(rgba[..., 3] > 0)
            return mask_values(rgba[..., bands], None, opaque if cover is None else cover & opaque)

        indexes = [self._indexes[band] for band in bands]
        planes = dataset.read(indexes, window=window)
        return mask_values(
            interleave(np.abs(planes) if planes.dtype.kind == "c" else planes), dataset.nodata, cover
        )

    def close(self) -> None:
        for dataset in self._datasets.values():
            dataset.close()

    def _open(self, **options: Any) -> rasterio.DatasetReader:
        with _environment(), warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            return rasterio.open(self._path, sharing=False, **options)


def _environment() -> rasterio.Env:
    return rasterio.Env(
        session=DummySession(),  # GDAL finds and renews credentials itself
        # By default a JPEG or PNG that is cut short reads as grey or black, with at most a warning.
        GDAL_ERROR_ON_LIBJPEG_WARNING="TRUE",
        GDAL_PNG_WHOLE_IMAGE_OPTIM="NO",
        **storage.gdal_options(),
    )


def _access(dataset: rasterio.DatasetReader) -> Access:
    if dataset.driver in ("JPEG", "PNG"):
        return "stream"
    height, width = dataset.block_shapes[0]
    return "tiles" if width < dataset.width and max(height, width) <= LARGEST_TILE else "rows"


def _overview_indexes(dataset: rasterio.DatasetReader) -> dict[int, int]:
    """For each level that the file has, GDAL's number of that overview."""
    if _access(dataset) != "tiles":
        return {}
    factors = dataset.overviews(1)
    return {int(log2(factor)): index for index, factor in enumerate(factors) if factor.bit_count() == 1}


def _palette(dataset: rasterio.DatasetReader) -> np.ndarray:
    table = np.zeros((np.iinfo(dataset.dtypes[0]).max + 1, 4), np.uint8)
    for value, rgba in dataset.colormap(1).items():
        table[value] = rgba
    if dataset.nodata is not None:
        table[int(dataset.nodata), 3] = 0
    return table


def _georeference(dataset: rasterio.DatasetReader) -> Georeference | None:
    if not dataset.transform.is_identity:
        return Georeference(dataset.crs.to_wkt() if dataset.crs else None, tuple(dataset.transform)[:6])
    points, crs = dataset.gcps
    if not points:
        return None
    return Georeference(crs.to_wkt() if crs else None, None, tuple((p.col, p.row, p.x, p.y) for p in points))
