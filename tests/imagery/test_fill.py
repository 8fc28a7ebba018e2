"""Fill that a file does not declare, and what only looks like it."""

from unittest import mock

import cv2
import numpy as np
import pytest
import xarray as xr
from support.scenes import ground, plant, same_boxes, scatter, scene_of, write

import msr_batch
from msr_batch.grid import Rect
from msr_batch.imagery import reader
from msr_batch.imagery.formats.gdal_raster import GdalRaster
from msr_batch.imagery.reader import Reader
from msr_batch.request import read_request
from msr_batch.stages.workspace import Workspace

SHIPS = scatter(700, 600, 12)
LAND = plant(ground(700, 600), SHIPS)
FILLS = [("u2", 65535), ("u2", 0), ("u2", 4095), ("i2", -9999), ("f4", -3.4e38), ("f4", -1), ("u1", 255)]


def collared(pixels, fill, right=300, below=200):
    return np.pad(pixels, ((0, below), (0, right), (0, 0)), constant_values=fill)


def footprint(side, length, width):
    corners = cv2.boxPoints(((side / 2, side / 2), (length, width), 25)).astype(np.int32)
    return cv2.fillPoly(np.zeros((side, side), np.uint8), [corners], 1) > 0


def seen(path, **options):
    scene = scene_of(path, **options)
    return Reader.open(scene).read_input(1, scene.bounds)


@pytest.mark.parametrize(("dtype", "fill"), [*FILLS, ("u1", 0), ("u1", 170)])
@pytest.mark.parametrize("size", [(1000, 800), (420, 380)], ids=["corners", "most of the scene"])
def test_fill_around_a_turned_footprint_is_as_if_declared(tmp_path, dtype, fill, size):
    inside = footprint(1100, *size)
    pixels = plant(ground(1100, 1100), scatter(1100, 1100, 80)).astype(dtype) * (1 if dtype == "u1" else 8)
    pixels[~inside] = fill
    found = seen(write(tmp_path / "bare.tif", pixels))
    assert (found.valid == inside).all()
    np.testing.assert_array_equal(
        found.pixels, seen(write(tmp_path / "told.tif", pixels, nodata=fill)).pixels
    )


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535)])
def test_white_objects_inside_a_white_collar_stay_in_any_read(tmp_path, dtype, white):
    roofs = [(100, 100, 500, 400), (0, 450, 30, 480), (660, 560, 690, 590)]
    pixels = collared(plant(ground(700, 600).astype(dtype), roofs, white), white, 1300)
    scene = scene_of(write(tmp_path / "scene.tif", pixels))
    reader, expected = Reader.open(scene), collared(np.ones((600, 700, 1), bool), False, 1300)[..., 0]
    for rect in [scene.bounds, *scene.bounds.split(230, 170)]:
        assert (reader.read_input(1, rect).valid == expected[rect.yx]).all()
    shown = reader.read_input(1, scene.bounds).pixels
    assert all((shown[Rect(*roof).yx] == 255).all() for roof in roofs)
    assert dtype != "u1" or (shown[:600, :700] == pixels[:600, :700]).all()
    coarse = reader.read(0.25, scene.bounds.scale(0.25))
    for rect in scene.bounds.scale(0.25).split(88, 50):
        assert (reader.read(0.25, rect).pixels == coarse.pixels[rect.yx]).all()


def burnt_out_sky():
    return (ground(700, 600) + np.linspace(400, -50, 600).clip(0)[:, None, None]).clip(0, 255).astype("u1")


def black_water():
    pixels = plant(np.zeros((600, 700, 3), np.uint8), SHIPS)
    pixels[:, :200] = LAND[:, :200]
    return pixels


@pytest.mark.parametrize(
    "pixels",
    [plant(np.full((600, 700, 3), 255, np.uint8), SHIPS, 0), burnt_out_sky(), black_water(), LAND * 0 + 90],
    ids=["drawing", "sky", "water", "flat"],
)
def test_a_flat_part_of_the_picture_is_not_fill(tmp_path, pixels):
    found = seen(write(tmp_path / "scene.tif", pixels))
    assert found.cover is None and (found.pixels == pixels).all()


@pytest.mark.parametrize("form", ["png", "overviews", "ingested", "array"])
def test_fill_is_neither_searched_nor_found_in_any_form(run, client, tmp_path, form):
    pixels = collared(LAND, 255, 701, 601)
    source = write(tmp_path / "scene.tif", pixels, driver="COG", overview_resampling="average")
    if form == "png":
        cv2.imwrite(str(source := tmp_path / "scene.png"), pixels[..., ::-1])
    if form == "ingested":
        source = msr_batch.ingest(source, out=tmp_path / "scene.zarr", client=client)
    result = run(pixels if form == "array" else source, recall=1, tile_size=512)
    assert same_boxes(result, SHIPS) and result.report["slices"] <= 16


def test_a_photo_is_not_decoded_to_look_for_fill(tmp_path, monkeypatch):
    cv2.imwrite(str(tmp_path / "photo.png"), LAND)
    monkeypatch.setattr(GdalRaster, "read", lambda *_: pytest.fail("it was decoded"))
    assert scene_of(tmp_path / "photo.png").header.width == 700


def test_nodata_names_a_value_anywhere_and_later_chips_follow_it(run, tmp_path):
    holes = SHIPS + np.array([16, 0, 8, 0])
    scene = write(tmp_path / "scene.tif", plant(LAND.astype("u2") * 8, holes, 5000))
    result = run(scene, nodata=5000)
    assert same_boxes(result, SHIPS) and result.report["scenes"][0]["nodata"] == 5000
    chip = cv2.imread(f"{msr_batch.export(result.out, 'chips')[0]}/0000000.png")
    assert chip.max() > 200 and not chip[15, 30].any()
    assert seen(write(tmp_path / "white.tif", collared(LAND, 255)), nodata="none").cover is None
    with pytest.raises(msr_batch.MsrBatchError, match="--nodata 'white': give one number"):
        run(scene, nodata="white")


def test_the_map_of_an_array_leaves_fill_out():
    pixels = collared(LAND.astype("u2") * 8, 65535, 900)
    whole, lazy = msr_batch.saliency_map(pixels), msr_batch.saliency_map(xr.DataArray(pixels).chunk(400))
    assert np.isnan(whole[:, 720:]).all() and np.isfinite(whole[:590, :690]).all()
    np.testing.assert_allclose(lazy.compute(scheduler="sync"), whole, rtol=1e-4, atol=1e-5 * np.nanmax(whole))


@pytest.mark.parametrize(("fill", "nodata"), [(0, None), (255, None), (255, "none")])
def test_cfar_raises_no_alarm_at_fill(run, tmp_path, fill, nodata):
    inside = footprint(1500, 1300, 330)
    ships = [
        box
        for box in scatter(1500, 1500, 120)
        if inside[Rect(*box).grow(12).clip(Rect(0, 0, 1500, 1500)).yx].all()
    ]
    sea = plant(np.random.default_rng(0).gamma(4, 15, (1500, 1500)), ships, 240).clip(1, 254)
    scene = write(tmp_path / "sea.tif", np.where(inside, sea, fill).astype("u1"))
    assert len(run(scene, detector="cfar", input_size=640, nodata=nodata).detections) == len(ships) > 9


def test_a_worker_looks_for_a_scenes_fill_once(tmp_path):
    paths = [write(tmp_path / f"{n}.tif", ground(300, 300), crs=None, transform=None) for n in range(6)]
    workspace = Workspace(read_request({"sources": paths, "detector": "cfar", "out": tmp_path / "out"}).job)
    with mock.patch.object(reader, "find_fills", wraps=reader.find_fills) as finding:
        for scene in [*range(6)] * 3:
            workspace.reader(scene, ()).read(1, Rect(0, 0, 9, 9))
    assert finding.call_count == 6
