"""One georeferenced grid in a Zarr group, laid out so that xarray and GDAL both place it."""

from typing import Any

import numpy as np
import zarr
from numcodecs import Blosc
from rasterio import Affine

from msr_batch.grid import Rect
from msr_batch.imagery.places.georeference import Georeference

_UUIDS = {
    "multiscales": "d35379db-88df-4056-af3a-620245f8e347",
    "proj": "f17cb550-5864-4468-aeb7-f3180cfb622f",
    "spatial": "689b58e2-cf7b-45e0-9fff-9cfc0883d6b4",
}


def conventions(*names: str) -> list[dict[str, str]]:
    return [
        {
            "uuid": _UUIDS[name],
            "name": name,
            "schema_url": f"https://raw.githubusercontent.com/zarr-conventions/{name}/refs/tags/v0.1/schema.json",
            "spec_url": f"https://github.com/zarr-conventions/{name}/blob/v0.1/README.md",
        }
        for name in names
    ]


class GridGroup:
    """A new group, or with no name the parent, for a grid of cells of `cell_xy` source pixels."""

    def __init__(
        self,
        parent: zarr.Group,
        name: str | None,
        bounds: Rect,
        cell_xy: tuple[float, float],
        georeference: Georeference | None,
    ) -> None:
        crs_wkt, transform = None, Affine.scale(*cell_xy)
        if georeference and georeference.transform:
            crs_wkt, transform = georeference.crs_wkt, Affine(*georeference.coarser(cell_xy).transform or ())
        self._shape = bounds.height, bounds.width
        self.placement: Any = {"spatial:shape": self._shape, "spatial:transform": tuple(transform)[:6]}
        attributes = self.placement | {"spatial:dimensions": ["y", "x"]}
        attributes["zarr_conventions"] = conventions("spatial")
        self._array_attributes: dict[str, Any] = {}
        if crs_wkt:
            attributes |= {"proj:wkt2": crs_wkt, "zarr_conventions": conventions("spatial", "proj")}
            self._array_attributes = {"_CRS": {"wkt": crs_wkt}, "grid_mapping": "spatial_ref"}
            self._array_attributes["coordinates"] = "spatial_ref"
        if name:
            self._group = parent.create_group(name, attributes=attributes, overwrite=True)
        else:
            self._group = parent.update_attributes(attributes)
        if crs_wkt:
            mapping = {"crs_wkt": crs_wkt, "GeoTransform": " ".join(map(repr, transform.to_gdal()))}
            self._create("spatial_ref", (), mapping, shape=(), dtype="int32")
        # A rotated grid has no coordinate for each axis.
        if transform.b == transform.d == 0:
            self._add_coordinate("x", transform.c + transform.a * (np.arange(bounds.width) + 0.5))
            self._add_coordinate("y", transform.f + transform.e * (np.arange(bounds.height) + 0.5))

    def add(self, name: str, dtype: str, chunk_xy: tuple[int, int], bands: int | None = None) -> None:
        leading = () if bands is None else (bands,)
        axes, chunks = ("band", "y", "x")[-2 - len(leading) :], (*leading, *chunk_xy[::-1])
        shape = (*leading, *self._shape)
        self._create(name, axes, self._array_attributes, shape=shape, dtype=dtype, chunks=chunks)

    def _add_coordinate(self, axis: str, centres: np.ndarray) -> None:
        self._create(axis, (axis,), {"axis": axis.upper()}, shape=centres.shape, dtype="float64")[:] = centres

    def _create(self, name: str, axes: tuple[str, ...], attributes: dict[str, Any], **layout: Any) -> Any:
        return self._group.create_array(
            name,
            compressors=Blosc("lz4", 1),
            # xarray would take a fill value of 0 for nodata.
            fill_value=np.nan if layout["dtype"].startswith("float") else None,
            attributes=attributes | {"_ARRAY_DIMENSIONS": list(axes)},
            **layout,
        )
