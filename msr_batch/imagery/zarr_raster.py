"""Rasters in Zarr: a bare array, a dataset with one image, or a pyramid written by `ingest`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import zarr
from rasterio.crs import CRS

from msr_batch import storage
from msr_batch.grid import Rect
from msr_batch.imagery import pyramid
from msr_batch.imagery.raster import LARGEST_TILE, Georeference, Header, Patch, mask_values

_X_NAMES = {"x", "lon", "longitude", "col", "column", "columns", "width"}
_Y_NAMES = {"y", "lat", "latitude", "row", "rows", "height"}
_COLOURS_BY_COUNT = {1: ("gray",), 3: ("red", "green", "blue")}


def open_zarr(location: str) -> "ArrayRaster | pyramid.Pyramid":
    node = zarr.open(location, mode="r", storage_options=storage.storage_options(location))
    if isinstance(node, zarr.Array):
        parent = location.rpartition("/")[0]
        in_group = ".zarr/" in location.lower()
        options = storage.storage_options(parent)
        return ArrayRaster(
            node, zarr.open_group(parent, mode="r", storage_options=options) if in_group else None
        )
    if pyramid.ATTRIBUTE in node.attrs:
        return pyramid.open_finished(node)
    images = {name: array for name, array in node.arrays() if array.ndim >= 2}
    if len(images) != 1:
        found = ", ".join(sorted(images or node.keys())) or "nothing"
        raise ValueError(f"add the name of one image array to the path (the group holds {found})")
    return ArrayRaster(images.popitem()[1], node)


class ArrayRaster:
    files: Sequence[str] = ()

    def __init__(self, array: zarr.Array, group: zarr.Group | None) -> None:
        if array.ndim not in (2, 3) or array.dtype.kind not in "uif":
            raise ValueError(
                f"it must hold real numbers on 2 or 3 axes, not {array.dtype} of shape {array.shape}"
            )
        self._array = array
        names = _dimension_names(array)
        self._axes = y_axis, x_axis, *band_axis = _axes(array.shape, names)
        bands = array.shape[band_axis[0]] if band_axis else 1
        self._nodata = _nodata(array)
        self.header = Header(
            width=array.shape[x_axis],
            height=array.shape[y_axis],
            dtype=array.dtype.name,
            colours=_COLOURS_BY_COUNT.get(bands, ("undefined",) * bands),
            masked=self._nodata is not None or array.dtype.kind == "f",
            access="tiles" if max(array.chunks[x_axis], array.chunks[y_axis]) <= LARGEST_TILE else "rows",
            levels=(0,),
            georeference=_georeference(array, group, names[x_axis], names[y_axis]),
        )

    def read(self, level: int, rect: Rect, bands: Sequence[int]) -> Patch:
        index = dict(zip(self._axes, rect.yx, strict=False))
        values = self._array[tuple(index.get(axis, slice(None)) for axis in range(self._array.ndim))]
        pixels = np.atleast_3d(np.transpose(values, self._axes)).take(bands, axis=2)
        return mask_values(pixels.astype(self.header.dtype, order="C", copy=False), self._nodata)

    def close(self) -> None:
        pass


def _dimension_names(array: zarr.Array) -> list[str]:
    names: Any = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    return [name or "" for name in names or [""] * array.ndim]


def _axes(shape: tuple[int, ...], names: list[str]) -> tuple[int, ...]:
    """The y axis, the x axis and, if there is one, the band axis."""
    named = [
        axis for known in (_Y_NAMES, _X_NAMES) for axis, name in enumerate(names) if name.lower() in known
    ]
    if len(named) == 2:
        return (*named, *(axis for axis in range(len(shape)) if axis not in named))
    if len(shape) == 2:
        return 0, 1
    return (1, 2, 0) if shape[0] < shape[2] else (0, 1, 2)


def _nodata(array: zarr.Array) -> float | None:
    # Zarr's own fill_value is 0 unless someone thought about it, so it does not mean nodata.
    value = array.attrs.get("nodata", array.attrs.get("_FillValue"))
    return float(value) if isinstance(value, int | float) else None


def _georeference(
    array: zarr.Array, group: zarr.Group | None, x_name: str, y_name: str
) -> Georeference | None:
    """From the GeoZarr attributes, or from CF coordinates as xarray and GDAL write them."""
    attributes: dict[str, Any] = {**(group.attrs if group is not None else {}), **array.attrs}
    transform = attributes.get("spatial:transform")
    if group is not None:
        mapping = group.get(attributes.get("grid_mapping", "spatial_ref"))
        attributes |= mapping.attrs if mapping is not None else {}
        x, y = (group.get(name) if name else None for name in (x_name, y_name))
        if transform is None and isinstance(x, zarr.Array) and isinstance(y, zarr.Array):
            (x_step, x_edge), (y_step, y_edge) = _spacing(x), _spacing(y)
            transform = x_step, 0.0, x_edge, 0.0, y_step, y_edge
    if transform is None:
        return None
    stated = [attributes.get(key) for key in ("proj:wkt2", "proj:code", "crs_wkt", "crs")]
    crs = next(filter(None, [*stated, attributes.get("_CRS", {}).get("wkt")]), None)
    return Georeference(CRS.from_user_input(crs).to_wkt() if crs else None, tuple(transform[:6]))


def _spacing(coordinate: zarr.Array) -> tuple[float, float]:
    centres = np.asarray(coordinate[:], float)
    step = (centres[-1] - centres[0]) / max(len(centres) - 1, 1)
    if np.abs(centres - centres[0] - step * np.arange(len(centres))).max() > abs(step) / 2:
        raise ValueError(f"its coordinate {coordinate.basename} is not evenly spaced")
    return float(step), float(centres[0] - step / 2)
