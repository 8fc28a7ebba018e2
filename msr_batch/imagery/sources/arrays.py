"""NumPy and xarray arrays as scenes. They are stored as Zarr, so that workers can read them."""

from typing import Any

import numpy as np
import xarray as xr
import zarr

from msr_batch import storage
from msr_batch.digest import digest
from msr_batch.engine.lazy_arrays import of_each_chunk
from msr_batch.imagery.formats.zarr_raster import WHOLE
from msr_batch.imagery.raster import axes_of, scaling_in

_CHUNK = 512
_KEPT = ("crs", "proj:code", "proj:wkt2", "spatial:transform", "grid_mapping")


def as_data_array(array: Any) -> xr.DataArray:
    """With the axes y, x and, if it has one, band, in that order."""
    array = _stacked(array) if isinstance(array, xr.Dataset) else array
    if np.ma.is_masked(array):
        nodata = np.iinfo(array.dtype).min if array.dtype.kind in "ui" else np.nan
        array = xr.DataArray(array.filled(nodata), attrs={"nodata": nodata})
    array = np.ma.getdata(array) if np.ma.isMaskedArray(array) else array
    image = array if isinstance(array, xr.DataArray) else xr.DataArray(array)
    image = image.squeeze([name for name in image.dims if image.sizes[name] == 1][: max(image.ndim - 3, 0)])
    if image.ndim not in (2, 3) or image.dtype.kind not in "uifc" or not image.size:
        raise ValueError(f"it must hold numbers on 2 or 3 axes, not {image.dtype} of shape {image.shape}")
    image = image.transpose(*(image.dims[axis] for axis in axes_of(image.shape, list(map(str, image.dims)))))
    names = image.attrs.get("long_name")  # where rioxarray keeps the bands' descriptions
    if image.ndim == 3 and isinstance(names, tuple | list) and len(names) == image.shape[2]:
        return image.assign_coords({image.dims[2]: [str(name or "undefined") for name in names]})
    return image


def _stacked(dataset: xr.Dataset) -> xr.DataArray:
    """Its variables are the bands."""
    images = {name: each for name, each in dataset.data_vars.items() if each.ndim >= 2}
    dataset = dataset.set_coords([name for name in dataset.data_vars if name not in images])
    if len(images) == 1:
        image = dataset[next(iter(images))]
        return image.assign_attrs(dataset.attrs | image.attrs)
    if len({(frozenset(each.dims), nodata_of(each)) for each in images.values()}) != 1:
        raise ValueError(
            f"give variables with the same axes and nodata, of {', '.join(map(str, images)) or 'none'}"
        )
    pairs = [pair for each in images.values() for pair in scaling_in(each.attrs, 1) or [(1, 0)]]
    scaling = dict(zip(("scales", "offsets"), zip(*pairs, strict=True), strict=True))
    first = next(iter(images.values()))
    shared = {
        key: value for key, value in (first.attrs | first.encoding).items() if key in (*_KEPT, "nodata")
    }
    return dataset.to_dataarray("band").assign_attrs(shared | scaling | {"nodata": nodata_of(first)})


def nodata_of(image: xr.DataArray) -> float | None:
    value = image.attrs.get("nodata", image.attrs.get("_FillValue"))
    return None if value is None or np.isnan(value) else float(value)


def store_array(array: Any, out: str, number: int) -> str:
    """Gives the store's location. Its name follows the content, so that a job on it can continue."""
    image = as_data_array(array)
    location = f"{out}/records/arrays/{number}-{_token(image)}.zarr"
    if not _is_whole(location):
        in_coords = {name: image[name].values for name in _KEPT[:2] if name in image.coords}
        stated = image.attrs | image.encoding | in_coords
        kept = ((key, stated[key]) for key in _KEPT if key in stated)
        attributes = {key: value if key == "spatial:transform" else str(value) for key, value in kept}
        if "epsg" in image.coords:  # as stackstac says it
            attributes["crs"] = f"EPSG:{int(image['epsg'])}"
        if scaling := scaling_in(image.attrs, image.shape[2] if image.ndim == 3 else 1):
            attributes["scales"], attributes["offsets"] = zip(*scaling, strict=True)
        wanted = {*image.dims, attributes.get("grid_mapping", "spatial_ref")}
        bare = image.drop_vars([name for name in image.coords if name not in wanted]).drop_encoding()
        bare.attrs = attributes | {"nodata": nodata_of(image), WHOLE: True}
        if axes_of(bare.shape, list(map(str, bare.dims)))[:2] != (0, 1):
            bare = bare.rename(dict(zip(bare.dims, "yx", strict=False)))
        chunks = dict(zip(bare.dims, (_CHUNK, _CHUNK, -1), strict=False))
        layout: Any = {"zarr_format": 2, "consolidated": False, "write_empty_chunks": True}
        dataset = bare.chunk(chunks).to_dataset(name="image")
        dataset.to_zarr(location, mode="w", storage_options=storage.storage_options(out), **layout)
        storage.write_bytes(f"{location}.finished", b"")
    return location


def _is_whole(location: str) -> bool:
    if not storage.exists(f"{location}.finished") or not storage.exists(f"{location}/image/.zarray"):
        return False
    array = zarr.open_array(f"{location}/image", mode="r", storage_options=storage.storage_options(location))
    return WHOLE in array.attrs and array.nchunks_initialized == array.nchunks


def _token(image: xr.DataArray) -> str:
    """A lazy array is computed for this: its name stays the same when the files under it change."""
    content = of_each_chunk(digest, image.data) if image.chunks else np.ascontiguousarray(image.values)
    coords = [str(each.values.tolist()) + str(each.attrs) for each in image.coords.values()]
    return digest(content, str(image.dims), str(image.attrs), coords)
