"""How deep pixels become 8-bit: under cloud, beside water, and with a declared scale."""

import json

import cv2
import numpy as np
import pytest
import rasterio
import xarray as xr
from support.scenes import ground, plant, scatter, scene_of, write

import msr_batch
from msr_batch.imagery.describing import describe_again
from msr_batch.imagery.reader import Reader
from msr_batch.imagery.sources.finding import find_sources

LAND = plant(ground(1200, 1000), scatter(1200, 1000, 60)).astype("u2") * 8
SMALL = LAND[:300, :400]
# The same reflectance, stored with another scale and offset in each band.
SCALES, OFFSETS = (1e-4, 5e-5, 2.5e-5), (-0.1, 0, -0.2)
STORED = np.rint((SMALL * 1e-4 - OFFSETS) / SCALES).astype("u2")


def seen(path, **options):
    scene = scene_of(path, **options)
    return Reader.open(scene).read_input(1, scene.bounds).pixels.astype(int)


def clouded(pixels, share, softness):
    heights = cv2.resize(
        np.random.default_rng(1).random((5, 6)), pixels.shape[1::-1], interpolation=cv2.INTER_CUBIC
    )
    thickness = ((heights - np.quantile(heights, 1 - share)) / softness).clip(0, 1)[..., None]
    cloud = ground(*pixels.shape[1::-1], seed=2)[..., :1] * 110.0
    return (pixels * (1 - thickness) + cloud * thickness).astype(pixels.dtype)


def water():
    return np.random.default_rng(0).normal(200, 5, LAND.shape).astype("u2")


def scaled(path, pixels, scales=(1e-4,) * 3, offsets=(0,) * 3):
    with rasterio.open(write(path, pixels), "r+") as file:
        file.scales, file.offsets = scales, offsets
    return path


@pytest.mark.parametrize("share", [0.03, 0.3, 0.6])
@pytest.mark.parametrize("softness", [1e-6, 0.1], ids=["sharp", "soft"])
def test_cloud_does_not_set_the_stretch(tmp_path, share, softness):
    stretch = scene_of(write(tmp_path / "scene.tif", clouded(LAND, share, softness))).view.stretch
    assert stretch == pytest.approx((500, 2000), abs=100)


def test_nor_does_cloud_with_a_ragged_edge(tmp_path):
    pixels = LAND.copy()
    pixels[:400] = 9000
    pixels[200:400, ::37] = LAND[200:400, ::37]
    assert scene_of(write(tmp_path / "scene.tif", pixels)).view.stretch[1] == 2000


def test_ships_stay_bright_and_water_dark_with_or_without_cloud(tmp_path):
    sea = plant(water(), scatter(1200, 1000, 40, side=30), 2500)
    for share in (0, 0.2):
        pixels = clouded(sea, share, 1e-6)
        assert scene_of(write(tmp_path / "sea.tif", pixels)).view.stretch[1] == 2500


@pytest.mark.parametrize("land", [LAND * 4, ground(1200, 1000).astype("u2") * 40], ids=["town", "desert"])
def test_bright_land_beside_much_water_is_not_cloud(tmp_path, land):
    pixels = np.where(np.arange(1200)[:, None] < 300, land, water())
    assert scene_of(write(tmp_path / "coast.tif", pixels)).view.stretch[1] > 0.9 * land.max()


@pytest.mark.parametrize("stretch", [None, "0,0.25"])
@pytest.mark.parametrize("form", ["gdal", "stac", "array", "ingested"])
def test_equal_reflectance_looks_the_same(client, tmp_path, form, stretch):
    source = scaled(tmp_path / "scene.tif", STORED, SCALES, OFFSETS)
    if form == "stac":
        assets = {
            name: {
                "href": str(write(tmp_path / f"{name}.tif", STORED[..., band])),
                "raster:bands": [{"scale": SCALES[band], "offset": OFFSETS[band]}],
            }
            for band, name in enumerate(["red", "green", "blue"])
        }
        (source := tmp_path / "item.json").write_text(json.dumps({"assets": assets}))
    if form == "array":
        array = xr.DataArray(SMALL + 1000, attrs={"scale_factor": 1e-4, "add_offset": -0.1})
        source = find_sources([array], out=str(tmp_path))[0].location
    if form == "ingested":
        source = msr_batch.ingest(source, out=tmp_path / "scene.zarr", client=client)
    expected = seen(write(tmp_path / "plain.tif", SMALL * np.float32(1e-4)), stretch=stretch)
    np.testing.assert_allclose(seen(source, stretch=stretch), expected, atol=1)


def test_a_shared_stretch_is_in_scaled_values_and_later_chips_follow_it(run, tmp_path):
    scenes = [scaled(tmp_path / "a.tif", SMALL), scaled(tmp_path / "b.tif", STORED, SCALES, OFFSETS)]
    result = run(scenes, stretch="shared")
    first, second = entries = result.report["scenes"]
    assert first["detections"] == second["detections"] > 0 and first["stretch"][1] == pytest.approx(0.2)
    again = [
        describe_again([source], [entry])
        for source, entry in zip(find_sources(list(map(str, scenes))), entries, strict=True)
    ]
    np.testing.assert_allclose(*(Reader.open(each).read(1, each.bounds).pixels for each in again), atol=1)


def test_a_stretch_in_stored_values_and_raw_values_mean_what_they_say(tmp_path):
    scene = scaled(tmp_path / "scene.tif", SMALL, offsets=(-0.1,) * 3)
    assert (seen(scene, stretch="0,2040") == SMALL // 8).all()
    assert (seen(scene, stretch="none") == SMALL).all()
