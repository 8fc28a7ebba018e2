"""Rasters in Zarr: a bare array, a dataset with one image, or a pyramid written by `ingest`."""

import base64
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import zarr
from rasterio import Affine
from rasterio.crs import CRS

from msr_batch import storage
from msr_batch.grid import Rect
from msr_batch.imagery.formats.band_stack import BandStack
from msr_batch.imagery.levels import chunks, pyramid
from msr_batch.imagery.places.georeference import LON_LAT, Georeference
from msr_batch.imagery.raster import (
    LARGEST_TILE,
    Header,
    Patch,
    Raster,
    axes_of,
    colours_of,
    mask_values,
    scaling_in,
)

WHOLE = "msr_batch_whole"  # the attribute of an array that we wrote with all its chunks


def open_zarr(location: str) -> Raster:
    node = zarr.open(location, mode="r", storage_options=storage.storage_options(location))
    if isinstance(node, zarr.Array):
        return ArrayRaster(node, _groups_above(location))
    if pyramid.ATTRIBUTE in node.attrs:
        return pyramid.open_finished(node)
    if layout := _layout(node):
        finest = next((level for level in layout if "derived_from" not in level), layout[0])
        return open_zarr(f"{location}/{finest['asset']}")
    images = dict(sorted((name, array) for name, array in node.arrays() if array.ndim >= 2))
    groups = {location: node} | _groups_above(location)
    if len(images) == 1:
        return ArrayRaster(images.popitem()[1], groups)
    if len({array.shape for array in images.values()}) == 1 and next(iter(images.values())).ndim == 2:
        return BandStack(
            [ArrayRaster(array, groups) for array in images.values()], tuple(map(str.lower, images))
        )
    found = ", ".join(sorted(images or node.keys())) or "nothing"
    raise ValueError(f"add the name of one image array to the path (the group holds {found})")


def _groups_above(location: str) -> dict[str, zarr.Group]:
    """By location, the nearest first."""
    parent = location.rpartition("/")[0]
    if not parent or parent.endswith(":/"):
        return {}
    if not any(storage.exists(f"{parent}/{marker}") for marker in ("zarr.json", ".zgroup")):
        return {}
    group = zarr.open_group(parent, mode="r", storage_options=storage.storage_options(parent))
    return {parent: group} | _groups_above(parent)


def _layout(group: zarr.Group) -> list[Any]:
    """The levels of a GeoZarr pyramid."""
    multiscales: Any = group.attrs.get("multiscales")
    return multiscales.get("layout", []) if isinstance(multiscales, dict) else []


def _inherited(array: zarr.Array, groups: dict[str, zarr.Group]) -> dict[str, Any]:
    """Its attributes, over those of its groups. A pyramid's root has the finest level's grid."""
    attributes: dict[str, Any] = {}
    own = f"{next(iter(groups), '')}/{array.basename or str(array.store_path).rpartition('/')[2]}/"
    for location, group in reversed(groups.items()):
        attributes |= group.attrs
        for number, level in enumerate(_layout(group)):
            if own.startswith(f"{location}/{level['asset']}/"):
                attributes |= {"spatial:transform": None} if number else {}
                attributes |= level
    return attributes | dict(array.attrs)


class ArrayRaster:
    def __init__(self, array: zarr.Array, groups: dict[str, zarr.Group]) -> None:
        group = next(iter(groups.values()), None)
        if array.ndim not in (2, 3) or array.dtype.kind not in "uifc":
            raise ValueError(f"it must hold numbers on 2 or 3 axes, not {array.dtype} of shape {array.shape}")
        self._array = chunks.for_reading(array) if WHOLE in array.attrs else array
        names = _dimension_names(array)
        self._axes = y_axis, x_axis, *band_axis = axes_of(array.shape, names)
        bands = array.shape[band_axis[0]] if band_axis else 1
        self._nodata = _nodata(array)
        self.header = Header(
            width=array.shape[x_axis],
            height=array.shape[y_axis],
            dtype=np.zeros(0, array.dtype).real.dtype.name,
            colours=_colours(group, names[band_axis[0]] if band_axis else "", bands),
            masked=self._nodata is not None or array.dtype.kind in "fc",
            access="tiles" if max(array.chunks[x_axis], array.chunks[y_axis]) <= LARGEST_TILE else "rows",
            levels=(0,),
            georeference=_georeference(_inherited(array, groups), group, names[x_axis], names[y_axis]),
            scaling=scaling_in(array.attrs, bands),
        )

    def read(self, level: int, rect: Rect, bands: Sequence[int]) -> Patch:
        index = dict(zip(self._axes, rect.yx, strict=False))
        values = self._array[tuple(index.get(axis, slice(None)) for axis in range(self._array.ndim))]
        pixels = np.atleast_3d(np.transpose(values, self._axes)).take(bands, axis=2)
        pixels = np.abs(pixels) if pixels.dtype.kind == "c" else pixels
        return mask_values(pixels.astype(self.header.dtype, order="C", copy=False), self._nodata)

    def close(self) -> None:
        pass


def _dimension_names(array: zarr.Array) -> list[str]:
    names: Any = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    return [name or "" for name in names or [""] * array.ndim]


def _colours(group: zarr.Group | None, axis: str, bands: int) -> tuple[str, ...]:
    names = group.get(axis) if group is not None and axis else None
    return colours_of(np.asarray(names[:]) if isinstance(names, zarr.Array) else np.zeros(bands))


def _nodata(array: zarr.Array) -> float | None:
    # Zarr's own fill_value is 0 by default. Only xarray, in format 2, means nodata by it.
    by_xarray = "_ARRAY_DIMENSIONS" in array.attrs and array.metadata.fill_value is not None
    value = array.attrs.get("nodata", array.attrs.get("_FillValue", array.fill_value if by_xarray else None))
    if isinstance(value, str) and value.endswith("="):  # how xarray writes a float in format 3
        [value] = struct.unpack("<d", base64.b64decode(value))
    return float(value) if isinstance(value, int | float | np.integer | np.floating) else None


def _georeference(
    attributes: dict[str, Any], group: zarr.Group | None, x_name: str, y_name: str
) -> Georeference | None:
    """From the GeoZarr attributes, or from CF coordinates as xarray and GDAL write them."""
    transform = attributes.get("spatial:transform")
    if transform and attributes.get("spatial:registration") == "node":  # it places the centres of the pixels
        transform = Affine(*transform[:6]) * Affine.translation(-0.5, -0.5)
    if group is not None:
        mapping = group.get(attributes.get("grid_mapping", "spatial_ref"))
        attributes |= mapping.attrs if mapping is not None else {}
        x, y = (group.get(name) if name else None for name in (x_name, y_name))
        # Coordinates come first: cutting an array in xarray leaves its attributes as they were.
        if isinstance(x, zarr.Array) and isinstance(y, zarr.Array) and min(x.size, y.size) > 1:
            (x_step, x_edge), (y_step, y_edge) = _spacing(x), _spacing(y)
            transform = x_step, 0.0, x_edge, 0.0, y_step, y_edge
        elif "GeoTransform" in attributes:
            transform = Affine.from_gdal(*map(float, attributes["GeoTransform"].split()))
    if transform is None:
        return None
    stated = [attributes.get(key) for key in ("proj:wkt2", "proj:code", "crs_wkt", "crs")]
    implied = LON_LAT if x_name.lower() in ("lon", "longitude") else None
    crs = next(filter(None, [*stated, attributes.get("_CRS", {}).get("wkt"), implied]), None)
    return Georeference(CRS.from_user_input(crs).to_wkt() if crs else None, tuple(transform[:6]))


def _spacing(coordinate: zarr.Array) -> tuple[float, float]:
    centres = np.asarray(coordinate[:], float)
    step = (centres[-1] - centres[0]) / max(len(centres) - 1, 1)
    if np.abs(centres - centres[0] - step * np.arange(len(centres))).max() > abs(step) / 2:
        raise ValueError(f"its coordinate {coordinate.basename} is not evenly spaced")
    return float(step), float(centres[0] - step / 2)
