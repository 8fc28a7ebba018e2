"""Saliency maps for people: of arrays, and as files."""

import cv2
import dask
import numpy as np
import pytest
import rasterio
import xarray as xr
from support.scenes import ground, plant, write

import msr_batch
from msr_batch.config import SALIENCY_METHODS

PIXELS = plant(ground(1400, 1100), [(1010, 500, 1050, 540)], (250, 30, 30))


def peak(values):
    return np.unravel_index(np.nanargmax(values), values.shape)[::-1]


@pytest.mark.parametrize("method", SALIENCY_METHODS)
def test_a_lazy_array_gives_the_map_of_the_whole(method):
    settings, pixels = {"beta": 0.25 if method in ("msr", "pft") else 0.5}, PIXELS.astype(np.uint16) * 9
    image = xr.DataArray(pixels.transpose(2, 0, 1), {"x": np.arange(1400) * 2.0}, ("band", "y", "x")).chunk(
        500
    )
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed too soon")):
        lazy = msr_batch.saliency_map(image, method, **settings)
    whole = msr_batch.saliency_map(pixels, method, **settings)
    assert lazy.dims == ("y", "x") and lazy.x[-1] == 2798 and lazy.data.npartitions == 4
    np.testing.assert_allclose(lazy.compute(scheduler="sync"), whole, rtol=1e-4, atol=1e-6 * whole.max())
    assert whole.shape == (1100, 1400) and whole.max() > 1.5 * whole.mean()


def test_maps_are_written_in_place_on_the_map(client, tmp_path):
    scene = write(
        tmp_path / "scene.tif", np.where(np.arange(1400)[:, None] < 200, np.uint8(0), PIXELS), nodata=0
    )
    for name in ("map.tif", "map.zarr", "map.png"):
        msr_batch.write_saliency(scene, out=tmp_path / name, client=client, tile_size=512, quiet=True)
    with rasterio.open(tmp_path / "map.tif") as file:
        values = file.read(1)
        assert file.crs.to_epsg() == 32631 and file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        np.testing.assert_allclose(file.xy(*peak(values)[::-1]), (500_515, 4_999_740), atol=12)
    stored = xr.open_zarr(tmp_path / "map.zarr", consolidated=False).saliency
    np.testing.assert_array_equal(stored, values)
    assert np.isnan(values[:, :49]).all() and stored.x[0] == 500_001
    np.testing.assert_allclose(peak(cv2.imread(str(tmp_path / "map.png"), 0)), (1030, 520), atol=24)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["map.png", "map.tif", "map.zarr", "scene.tif"]
    with pytest.raises(msr_batch.MsrBatchError, match="exists"):
        msr_batch.write_saliency(scene, out=scene, client=client)
