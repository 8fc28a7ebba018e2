"""Sources of each kind, and the stores that are written from them."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio
import xarray as xr
import zarr
from rasterio.enums import Resampling
from support.scenes import boxes_of, ground, plant, planted_scene, same_boxes, scatter, scene_of, write

import msr_batch
from msr_batch import storage
from msr_batch.grid import Rect
from msr_batch.imagery.formats.gdal_raster import GdalRaster

PACKED = {"scorer": "msr", "budget": 0.2, "no_audit": True}


def as_zarr(path, array, **options):
    zarr.create_array(path, data=np.ascontiguousarray(array), **options)
    return path


def as_picture(path, pixels):
    cv2.imwrite(str(path), pixels[..., ::-1])
    return path


FORMS = {
    "cog.tif": lambda path, pixels: write(path, pixels, driver="COG", overview_resampling="average"),
    "stripes é [1].TIF": lambda path, pixels: write(path, pixels, tiled=False),
    "rgba.tif": lambda path, pixels: write(
        path, cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA), photometric="rgb", alpha="yes"
    ),
    "picture.png": as_picture,
    "bands last.zarr": lambda path, pixels: as_zarr(path, pixels, chunks=(500, 500, 3)),
    "bands first.zarr": lambda path, pixels: as_zarr(
        path, pixels.transpose(2, 0, 1), chunks=(1, 512, 512), zarr_format=2
    ),
}


@pytest.mark.parametrize("size", [(1100, 700), (4200, 4100)], ids=["decoded whole", "ingested if not tiled"])
@pytest.mark.parametrize("name", FORMS)
def test_one_picture_gives_the_same_detections_in_every_form(run, tmp_path, name, size):
    boxes = scatter(*size, 12)
    assert same_boxes(
        run(FORMS[name](tmp_path / name, plant(ground(*size), boxes)), **PACKED | {"budget": 0.1}), boxes
    )


def test_a_jpeg_is_read_upright(run, tmp_path):
    content = cv2.imencode(".jpg", plant(ground(400, 304), [(32, 16, 96, 48)]))[1].tobytes()
    turn_right = bytes.fromhex("ffe100224578696600004d4d002a00000008000101120003000000010006000000000000")
    (tmp_path / "photo.jpg").write_bytes(content[:2] + turn_right + content[2:])
    np.testing.assert_allclose(boxes_of(run(tmp_path / "photo.jpg")), [(256, 32, 288, 96)], atol=1)


@pytest.mark.parametrize("suffix", ["tif", "png", "jpg"])
def test_a_file_cut_short_is_an_error_and_not_an_empty_result(run, tmp_path, suffix):
    scene = (write if suffix == "tif" else as_picture)(tmp_path / f"scene.{suffix}", ground(1500, 1500))
    scene.write_bytes(scene.read_bytes()[: scene.stat().st_size // 2])
    with pytest.raises(msr_batch.MsrBatchError, match=rf"scene\.{suffix}"):
        run(scene, out=tmp_path / "out")
    assert not (tmp_path / "out/detections.parquet").exists()


@pytest.mark.parametrize(
    ("method", "stale", "levels"),
    [("average", False, (0, 1, 2)), ("nearest", False, (0,)), ("average", True, (0,))],
)
def test_only_sound_overviews_are_used(tmp_path, method, stale, levels):
    scene = write(tmp_path / "scene.tif", ground(2048, 2048))
    with rasterio.open(scene, "r+") as file:
        file.build_overviews([2, 4], Resampling[method])
    if stale:
        with rasterio.open(scene, "r+") as file:
            file.write(ground(2048, 2048, seed=1).transpose(2, 0, 1))
    assert scene_of(scene).header.levels == levels


def test_a_run_stores_reduced_levels_and_maps_that_xarray_and_gdal_place(run, tmp_path):
    pixels = plant(ground(2048, 1536), [(1500, 300, 1520, 320)])
    result = run(write(tmp_path / "scene.tif", pixels), out=tmp_path / "out", tile_size=1024, **PACKED)
    store, name = tmp_path / "out/scenes.zarr", result.report["scenes"][0]["store"]
    scene = xr.open_datatree(store, engine="zarr", consolidated=False)[name]
    [maps] = (child for key, child in scene.children.items() if key.startswith("msr-"))
    assert "0" not in scene.children
    means = pixels.reshape(384, 4, 512, 4, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(scene["2/data"].transpose("y", "x", "band"), means, atol=1)
    assert rasterio.CRS.from_wkt(scene["2"].spatial_ref.crs_wkt).to_epsg() == 32631
    for layer in ("saliency", "scores"):
        values = maps[f"{layer}/1/{layer}"]
        assert values.notnull().all()
    peak = values.isel(values.argmax(...))
    assert (float(peak.x), float(peak.y)) == pytest.approx((500_755, 4_999_845), abs=16)
    with rasterio.open(f'ZARR:"{store}":/{name}/2/data') as level:
        assert level.crs.to_epsg() == 32631
        assert level.transform.almost_equals(rasterio.Affine(2, 0, 500_000, 0, -2, 5_000_000))
        np.testing.assert_array_equal(level.read(), scene["2/data"])


def test_many_photos_store_no_maps_unless_asked(run, tmp_path):
    for number in range(20):
        as_picture(tmp_path / f"{number}.png", ground(200, 100, number))
    run(tmp_path / "*.png", out=tmp_path / "plain")
    run(tmp_path / "*.png", out=tmp_path / "asked", store_maps=True)
    assert not list((tmp_path / "plain").glob("scenes.zarr/*/"))
    assert len(list((tmp_path / "asked").glob("scenes.zarr/*/msr-*/scores"))) == 20


def test_ingest_writes_a_full_pyramid_that_runs_like_its_source(run, client, tmp_path):
    boxes = scatter(1301, 1100, 15)
    pixels = plant(ground(1301, 1100), boxes)
    scene, store = write(tmp_path / "scene.tif", pixels, tiled=False), tmp_path / "scene.zarr"
    msr_batch.ingest(scene, out=store, client=client, tile_size=512)
    tree = xr.open_datatree(store, engine="zarr", consolidated=False)
    assert sorted(tree.children) == ["0", "1", "2"]
    np.testing.assert_array_equal(tree["0/data"].transpose("y", "x", "band"), pixels)
    assert (
        run(store, **PACKED)
        .detections.drop_columns(["source", "id"])
        .equals(run(scene, **PACKED).detections.drop_columns(["source", "id"]))
    )
    with pytest.raises(msr_batch.MsrBatchError, match="something other"):
        msr_batch.ingest(write(tmp_path / "other.tif", ground(64, 64)), out=store, client=client)


def test_source_output_and_profile_can_all_be_on_s3(run, tmp_path):
    scene, boxes = planted_scene(tmp_path / "scene.tif", 1500, 15)
    files = storage.filesystem("s3://imagery")
    files.mkdir("imagery")
    files.put(str(scene), "imagery/in/a scene.tif")
    files.put(
        str(as_zarr(tmp_path / "b.zarr", plant(ground(1500, 1500), boxes))),
        "imagery/in/b.zarr",
        recursive=True,
    )
    result = run("s3://imagery/in", out="s3://imagery/out", **PACKED)
    assert same_boxes(result, [*boxes, *boxes])
    assert files.glob("imagery/out/scenes.zarr/*/2/data/0.0.0")
    assert run(scene, profile="s3://imagery/out/profile").report["settings"]["budget"] == 0.2
    with pytest.raises(msr_batch.MsrBatchError, match="no such file"):
        run("s3://imagery/in/missing.tif")


def test_jpeg_tiles_read_as_opencv_and_gdal_read_them_and_damage_is_an_error(tmp_path):
    pixels = cv2.blur(plant(ground(1300, 1100), scatter(1300, 1100, 30), (250, 30, 90)), (5, 5))
    path = write(
        tmp_path / "scene.tif",
        pixels,
        driver="COG",
        compress="jpeg",
        tiled=None,
        overview_resampling="average",
    )
    raster, rect = GdalRaster(str(path)), Rect(500, 490, 1300, 1100)
    np.testing.assert_allclose(raster.read(0, rect, (2, 1, 0)).pixels, cv2.imread(str(path))[rect.yx], atol=1)
    with rasterio.open(path, overview_level=0) as file:
        assert (
            np.abs(
                raster.read(1, Rect(0, 0, 650, 550), (0, 1, 2)).pixels
                - file.read().transpose(1, 2, 0).astype(int)
            ).mean()
            < 1
        )
        offset = int(file.get_tag_item("BLOCK_OFFSET_0_0", "TIFF", 1))
    with path.open("r+b") as content:
        content.seek(offset + 300)
        content.write(b"\xff\xd9")
    with pytest.raises(OSError, match="JPEG"):
        raster.read(1, Rect(0, 0, 9, 9), (0,))


def test_maps_are_stored_for_octaves_of_any_size(run, tmp_path):
    scene = write(tmp_path / "scene.tif", ground(701, 333))
    result = run(scene, octaves=9, octave_step=0.96, beta=0.9, store_maps=True, **PACKED)
    assert len(list(Path(result.out).glob("scenes.zarr/*/msr-*/saliency/*/"))) == 9
