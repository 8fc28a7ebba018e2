"""The ways in which users name their imagery, and the kinds of pixels that they have."""

import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio
import xarray as xr
from mosaics import write_vrt
from rasterio.enums import ColorInterp
from support.scenes import TRANSFORM, ground, plant, same_boxes, scatter, scene_of, write

import msr_batch
from msr_batch import storage
from msr_batch.imagery.reader import Reader
from msr_batch.imagery.sources.finding import find_sources
from msr_batch.scorers.profile import Profile

BOX = (200, 100, 240, 120)
ON_MAP = [500_100, 4_999_940, 500_120, 4_999_950]
PIXELS = plant(ground(300, 200), [BOX], (250, 20, 20))


def seen(path, **options):
    scene = scene_of(path, **options)
    return Reader.open(scene).read_input(1, scene.bounds)


def placed(result):
    return result.to_geodataframe().total_bounds.tolist()


def test_arrays_are_sources(run):
    x, y = TRANSFORM * (np.arange(300) + 0.5, np.arange(300) + 0.5)
    coords = {
        "band": ["Blue", "Green", "Red"],
        "x": x,
        "y": y[:200],
        "spatial_ref": ((), 0, {"crs_wkt": "EPSG:32631"}),
    }
    image = xr.DataArray(PIXELS[..., ::-1].transpose(2, 1, 0), coords, ("band", "x", "y"), "monday").chunk(
        100
    )
    result = run(image.expand_dims("time"))
    assert placed(result) == ON_MAP and result.to_geodataframe().crs == 32631
    assert result.detections["source"].to_pylist() == ["monday"]
    assert same_boxes(run([PIXELS, PIXELS.transpose(2, 0, 1), PIXELS[..., 0]]), [BOX] * 3)


def test_a_list_names_scenes_with_one_name_in_two_folders(run, tmp_path):
    for folder in ("a b", "é"):
        (tmp_path / folder).mkdir()
        write(tmp_path / folder / "scene.TIF", PIXELS if folder == "é" else ground(300, 200))
    (tmp_path / "LIST.TXT").write_bytes(
        f'\ufeff# mine\r\na b\\scene.TIF \r\n\r\n"{tmp_path}/é/scene.TIF"\r\n'.encode()
    )
    assert [scene["detections"] for scene in run(tmp_path / "LIST.TXT").report["scenes"]] == [0, 1]
    (tmp_path / "LIST.TXT").write_text("é/scene.TIF\nmissing.tif")
    with pytest.raises(msr_batch.MsrBatchError, match=r"missing\.tif"):
        run(tmp_path / "LIST.TXT")
    assert run(tmp_path / "LIST.TXT", skip_unreadable=True).report["scenes"][1]["status"] == "unreadable"


def test_a_stac_item_with_a_file_for_each_band(run, tmp_path):
    assets = {"thumbnail": {"href": "gone.png", "type": "image/png", "roles": ["thumbnail"]}}
    for band, (key, colour) in enumerate([("B04", "red"), ("B03", "green"), ("B02", "blue")]):
        write(tmp_path / f"{key}.tif", PIXELS[..., band])
        assets = {key: {"href": f"./{key}.tif", "eo:bands": [{"common_name": colour}]}} | assets
    (tmp_path / "item.json").write_text(json.dumps({"type": "Feature", "id": "x", "assets": assets}))
    np.testing.assert_array_equal(seen(tmp_path / "item.json").pixels, PIXELS)
    np.testing.assert_array_equal(
        seen(tmp_path / "item.json", bands="B02,green,red").pixels, PIXELS[..., ::-1]
    )
    result = run(tmp_path / "item.json")
    assert placed(result) == ON_MAP
    assert cv2.imread(f"{msr_batch.export(result.out, 'chips')[0]}/0000000.png")[32, 32].tolist() == [
        20,
        20,
        250,
    ]


def test_a_mosaic_and_jpeg_2000(run, tmp_path):
    write(
        tmp_path / "left.jp2", PIXELS[:, :220], driver="JP2OpenJPEG", tiled=None, quality=100, reversible=True
    )
    write(tmp_path / "right.tif", PIXELS[:, 220:])
    parts = [("left.jp2", (0, 0, 220, 200)), ("right.tif", (220, 0, 300, 200))]
    write_vrt(tmp_path / "all.vrt", 300, 200, parts, bands=3)
    assert same_boxes(run(tmp_path / "all.vrt"), [BOX])
    (tmp_path / "right.tif").unlink()
    with pytest.raises(msr_batch.MsrBatchError, match=r"all\.vrt"):
        run(tmp_path / "all.vrt")


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def test_a_signed_url_is_read_with_its_world_file_and_its_secret_is_kept(run, tmp_path):
    cv2.imwrite(str(tmp_path / "my photo.png"), PIXELS[..., ::-1])
    (tmp_path / "my photo.pgw").write_text("0.5\n0\n0\n-0.5\n500000.25\n4999999.75\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"http://me:hunter2@127.0.0.1:{server.server_port}"
        result = run(f"{host}/my photo.png?signature=hunter2", format="csv,coco,chips")
        with pytest.raises(msr_batch.MsrBatchError, match="no such file") as error:
            run(f"{host}/gone.tif?signature=hunter2")
        server.shutdown()
    assert placed(result) == ON_MAP and "hunter2" not in str(error.value)
    assert not [
        path for path in Path(result.out).rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()
    ]


def test_near_infrared_that_is_called_alpha_hides_nothing(tmp_path):
    infrared = ground(300, 200, seed=1)[..., 0]
    infrared[90:130, 190:250] = 0
    scene = write(tmp_path / "naip.tif", np.dstack([PIXELS, infrared]))
    with rasterio.open(scene) as file:
        assert file.colorinterp[3] == ColorInterp.alpha
    assert seen(scene).cover is None and (seen(scene).pixels == PIXELS).all()
    assert (seen(scene, bands="4,1,2").pixels[..., 0] == infrared).all()


def test_nodata_alpha_and_masks_mean_the_same(tmp_path):
    valid = np.where(np.arange(300) < 100, 0, 255).astype(np.uint8) + np.zeros((200, 1), np.uint8)
    paths = [
        write(tmp_path / "nodata.tif", PIXELS | ~valid[..., None], nodata=255),
        write(tmp_path / "alpha.tif", np.dstack([PIXELS, valid])),
    ]
    for inside in (True, False):
        paths.append(write(tmp_path / f"mask {inside}.tif", PIXELS))
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=inside), rasterio.open(paths[-1], "r+") as file:
            file.write_mask(valid)
    for pixels, cover in map(seen, paths):
        assert (cover == valid).all() and (pixels == PIXELS & valid[..., None]).all()


def test_colours_follow_the_file_and_an_unclear_choice_lists_the_bands(tmp_path):
    scene = write(
        tmp_path / "eight.tif",
        np.dstack([ground(300, 200, 1), PIXELS[..., ::-1], PIXELS[..., :2]]),
        photometric="minisblack",
    )
    with pytest.raises(msr_batch.MsrBatchError, match=r"--bands, from 1 \(gray\), .* 8 \(undefined\)"):
        seen(scene)
    assert (seen(scene, bands=[6, 5, 4]).pixels == PIXELS).all()
    with rasterio.open(scene, "r+") as file:
        file.descriptions = ["coastal", "", "", "Blue", "Green", "Red", "nir", "nir2"]
    assert (seen(scene).pixels == PIXELS).all()


@pytest.mark.parametrize(
    "convert",
    [
        lambda v: v.astype("u2") * 8,
        lambda v: v.astype("i2") * 50 - 9000,
        lambda v: v / np.float32(999),
        lambda v: (v * (3 + 4j)).astype("c8"),
    ],
    ids=["11-bit", "signed", "float", "complex"],
)
def test_deep_pixels_get_one_linear_stretch(tmp_path, convert):
    grey = np.tile(np.linspace(0, 255, 1500).astype(np.uint8), (130, 1))
    np.testing.assert_allclose(seen(write(tmp_path / "deep.tif", convert(grey))).pixels[..., 1], grey, atol=2)


def test_a_few_ships_on_dark_water_survive_the_stretch(run, tmp_path):
    boxes = scatter(2000, 2000, 3, side=10)
    water = plant(np.random.default_rng(0).gamma(4, 20, (2000, 2000)).astype(np.float32), boxes, 9000)
    water[:, :8] = np.nan
    assert same_boxes(run(write(tmp_path / "sea.tif", water)), boxes)


def test_scenes_share_a_stretch_that_the_profile_keeps(run, tmp_path):
    scenes = [write(tmp_path / f"{gain}.tif", PIXELS.astype("u2") * gain) for gain in (4, 8)]
    result = run(scenes, stretch="shared")
    first, second = (scene["stretch"] for scene in result.report["scenes"])
    assert first == second == Profile.read(result.out).settings["stretch"] and first[1] == 2000
    assert run(scenes[0], profile=result.out).report["scenes"][0]["stretch"] == first
    assert (seen(scenes[0], stretch="0,1020").pixels == PIXELS).all()


def test_a_detector_can_ask_for_raw_values_and_all_bands(run, tmp_path):
    def find(values):
        return [(0, 0, 9, 9, values[5, 7, 4], values.shape[2])]

    find.raw, values = True, np.random.default_rng(0).integers(300, 9000, (99, 99, 5), np.int16)
    [row] = run(write(tmp_path / "five.tif", values), detector=find).detections.to_pylist()
    assert (row["score"], row["label"]) == (values[5, 7, 4], "5")
    with pytest.raises(msr_batch.MsrBatchError, match="takes 3 bands"):
        run(tmp_path / "five.tif", detector="cfar", bands="all")


@pytest.mark.parametrize(
    ("size", "bands", "message"),
    [(2**30, 1, "a side may be"), (9, 1001, "1001 bands"), (0, 1, "cannot open")],
)
def test_a_header_past_the_limits_is_refused(tmp_path, size, bands, message):
    write_vrt(tmp_path / "huge.vrt", size, size, bands=bands)
    with pytest.raises(msr_batch.MsrBatchError, match=message):
        scene_of(tmp_path / "huge.vrt")


def test_a_corrupt_scene_fails_the_job_or_is_listed(run, tmp_path):
    for number in range(5):
        cv2.imwrite(str(tmp_path / f"{number}.png"), PIXELS[..., ::-1])
    (tmp_path / "1.png").write_bytes(b"")
    (tmp_path / "3.png").write_bytes((tmp_path / "3.png").read_bytes()[:9000])
    with pytest.raises(msr_batch.MsrBatchError, match=r"cannot read .*3\.png at \(0, 0, .*--skip-unreadable"):
        run(tmp_path / "[02-4].png", out=tmp_path / "out")
    assert (
        msr_batch.status(tmp_path / "out").state == "failed" and not (tmp_path / "out/report.json").exists()
    )
    result = run(tmp_path, skip_unreadable=True)
    statuses = {Path(scene["source"]).stem: scene["status"] for scene in result.report["scenes"]}
    assert same_boxes(result, [BOX] * 3) and [name for name in "01234" if statuses[name] == "unreadable"] == [
        "1",
        "3",
    ]
    assert "1 more could not be read" in str(result)


def test_bands_with_other_names_are_not_taken_for_colours(tmp_path):
    with rasterio.open(write(tmp_path / "s2.tif", PIXELS.astype("u2")), "r+") as file:
        file.descriptions = ["B2", "B3", "B4"]
    with pytest.raises(msr_batch.MsrBatchError, match=r"1 \(b2\)"):
        seen(tmp_path / "s2.tif")


def test_arrays_keep_their_colours_their_values_and_their_nodata(tmp_path):
    def stored(array):
        return seen(find_sources([array], out=str(tmp_path))[0].location)

    described = xr.DataArray(PIXELS[..., ::-1], attrs={"long_name": ("blue", "green", "red")})
    assert (stored(described).pixels == PIXELS).all()
    masked = stored(np.ma.masked_array(PIXELS, np.broadcast_to(np.arange(300)[:, None] < 9, PIXELS.shape)))
    assert (masked.pixels[:, 9:] == PIXELS[:, 9:]).all() and not masked.cover[:, :9].any()
    image = xr.Dataset(
        {"image": (("y", "x"), np.where(np.arange(300) < 9, np.nan, PIXELS[..., 0]))},
        {"x": np.arange(300.0), "y": np.arange(200.0)},
    )
    image.to_zarr(
        tmp_path / "store", zarr_format=3, consolidated=False, encoding={"image": {"_FillValue": -9999}}
    )
    scene = scene_of(tmp_path / "store/image")
    assert scene.view.stretch[0] > 0 and scene.header.georeference


def test_nodata_in_one_band_of_deep_pixels_stays_out_of_the_stretch(tmp_path):
    pixels = PIXELS.astype("i2")
    pixels[:, :20, 1] = -9999
    assert scene_of(write(tmp_path / "ragged.tif", pixels, nodata=-9999)).view.stretch[0] > 0
    assert (seen(write(tmp_path / "plain.tif", PIXELS), stretch="200,3000").pixels == PIXELS).all()


def test_a_mosaic_in_a_bucket_finds_its_parts_and_a_stac_asset_may_have_three_bands(tmp_path):
    storage.filesystem("s3://").mkdir("mosaic")
    storage.write_bytes("s3://mosaic/ortho/a.tif", write(tmp_path / "a.tif", PIXELS).read_bytes())
    mosaic = write_vrt(tmp_path / "ortho.vrt", 300, 200, [("ortho/a.tif", (0, 0, 300, 200))], 3)
    storage.write_bytes("s3://mosaic/ortho.vrt", mosaic.read_bytes())
    assert (seen("s3://mosaic/ortho.vrt").pixels == PIXELS).all()
    (tmp_path / "item.json").write_text(
        json.dumps({"assets": {"rgb": {"href": "a.tif"}, "nir": {"href": "b.tif"}}})
    )
    assert (seen(tmp_path / "item.json", bands="rgb").pixels == PIXELS).all()


def test_a_second_run_does_not_search_the_first_ones_pictures(run, tmp_path):
    cv2.imwrite(str(tmp_path / "photo.jpg"), PIXELS)
    for _ in range(2):
        assert len(run(tmp_path / "**/*.jpg", out=tmp_path / "out").report["scenes"]) == 1
