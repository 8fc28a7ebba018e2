"""Files that are tiles of one image."""

import shutil
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio
from rasterio import Affine
from support.scenes import SQUARES, TRANSFORM, boxes_of, ground, plant, scene_of, write

import msr_batch
from msr_batch import storage
from msr_batch.config import SceneOptions
from msr_batch.errors import SourceError
from msr_batch.grid import Rect
from msr_batch.imagery.describing import describe_all
from msr_batch.imagery.formats.gdal_raster import GdalRaster
from msr_batch.imagery.mosaic import raster as mosaic
from msr_batch.imagery.raster import RGB
from msr_batch.imagery.reader import Reader
from msr_batch.imagery.sources.finding import find_sources
from msr_batch.imagery.sources.source import Source

pytestmark = pytest.mark.usefixtures("unstored")
# In one tile, across two, and across four.
BOXES = np.array([[40, 40, 60, 60], [186, 90, 206, 110], [300, 194, 320, 214], [394, 392, 414, 412]])
PIXELS = plant(ground(600, 600), BOXES)
NOISE = np.random.default_rng(0).integers(1, 200, (600, 600, 3), np.uint8)


def cut_up(folder, pixels=PIXELS, name="R{}C{}.tif", side=200, overlap=0, gaps=(), shift=0, **options):
    folder.mkdir(exist_ok=True, parents=True)
    for row, y in enumerate(range(0, len(pixels), side)):
        for column, x in enumerate(range(0, pixels.shape[1], side)):
            if (row, column) not in gaps:
                part = pixels[y : y + side + overlap, x : x + side + overlap]
                place = TRANSFORM * Affine.translation(x + shift, y)
                write(folder / name.format(row, column), part, transform=place, **options)
    return folder


def scenes_of(*given, **options):
    return describe_all(find_sources(list(map(str, given))), SceneOptions.parse(**options))[0]


def names_in(scenes):
    return [[Path(file.source.name).stem for file in scene.files] for scene in scenes]


def in_the_whole(result):
    corners = {entry["source"]: entry.get("offset", []) * 2 for entry in result.report["scenes"]}
    offsets = [corners[name] for name in result.detections["source"].to_pylist()]
    return sorted((boxes_of(result) + offsets).tolist())


def damage(path):
    """Its header stays sound."""
    with rasterio.open(path) as file:
        start = int(file.get_tag_item("BLOCK_OFFSET_0_0", "TIFF", bidx=1))
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(200))


@pytest.mark.parametrize("overlap", [0, 8])
def test_each_object_is_whole_and_in_the_file_of_its_centre(run, client, tmp_path, overlap):
    result = run(cut_up(tmp_path / "tiles", overlap=overlap), recall=1, format="coco")
    layer = result.to_geodataframe().sort_values("source")
    assert in_the_whole(result) == BOXES.tolist() and "date" not in layer
    if not overlap:
        assert [Path(name).stem for name in layer.source] == ["R0C0", "R0C0", "R1C1", "R2C2"]
        assert layer.x_min.iloc[-1] == -6 and result.searched().area.sum() == 300**2
    assert layer.total_bounds.tolist() == [500_020, 5_000_000 - 206, 500_207, 5_000_000 - 20]
    entries = result.report["scenes"]
    assert "4 objects in 1 scene (9 files)" in str(result)
    assert [entry["share_searched"] for entry in entries] == [1] * 9
    assert {e["source"]: e["detections"] for e in entries if e["detections"]} == dict(
        layer.source.value_counts()
    )
    assert result.searched().x_max.max() == 200 + overlap

    msr_batch.export(result.out, format="chips")
    chips = [cv2.imread(str(path)) for path in Path(result.out, "chips").glob("*.png")]
    assert [(chip[..., 2] > 200).sum() for chip in chips] == [400] * 4

    # As an annotator of each tile would label them: in pieces.
    (tmp_path / "labels").mkdir()
    for entry in entries:
        size, (x, y) = np.array([entry["width"], entry["height"]] * 2), entry["offset"]
        parts = (BOXES - [x, y, x, y]).clip(0, size) / size
        rows = [f"0 {(a + c) / 2} {(b + d) / 2} {c - a} {d - b}" for a, b, c, d in parts if c > a and d > b]
        (tmp_path / "labels" / f"{Path(entry['source']).stem}.txt").write_text("\n".join(rows))
    for labels in (tmp_path / "labels", Path(result.out, "detections.coco.json")):
        scored = msr_batch.evaluate(results=result.out, labels=labels, out=tmp_path / "scored")
        [row] = scored.tables["detection"]
        assert (row["objects"], row["ap"]) == (4, 1) and "outside" not in str(scored.problems)


def test_a_mosaic_shows_what_the_whole_image_does(tmp_path, monkeypatch):
    monkeypatch.setattr(mosaic, "_OPEN_FILES", 4)
    deep = PIXELS.astype(np.uint16) * 8
    whole = scene_of(write(tmp_path / "whole.tif", deep))
    [scene] = scenes_of(cut_up(tmp_path / "tiles", deep, side=190, overlap=40))  # the last lie within others
    assert (scene.view, scene.header.georeference) == (whole.view, whole.header.georeference)
    with closing(Reader.open(scene)) as joined, closing(Reader.open(whole)) as one:
        for scale in (1, 0.25):
            rect = scene.bounds.scale(scale)
            assert np.array_equal(joined.read(scale, rect).pixels, one.read(scale, rect).pixels)
        assert len(joined._source._open) == 4


@pytest.mark.parametrize(("side", "levels"), [(512, (0, 1, 2)), (514, (0, 1))])
def test_overviews_serve_where_they_line_up(tmp_path, side, levels):
    pixels = np.tile(NOISE, (2, 2, 1))[: 2 * side, : 2 * side]
    for path in cut_up(tmp_path, pixels, side=side).iterdir():
        with rasterio.open(path, "r+") as file:
            file.build_overviews([2, 4], rasterio.enums.Resampling.average)
    [scene] = scenes_of(tmp_path)
    assert scene.header.levels == levels
    with closing(scene.open()) as raster:
        halved = raster.read(1, scene.header.bounds(1), (0, 1, 2)).pixels
    assert (
        np.abs(halved - cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA).astype(int)).max() <= 1
    )


def test_gaps_are_not_searched_or_stored(run, tmp_path):
    for step in range(12):
        write(
            tmp_path / f"{step}.tif",
            PIXELS[:170, :170],
            transform=TRANSFORM * Affine.translation(*[170 * step] * 2),
        )
    result = run(tmp_path, recall=1, tile_size=512)
    assert boxes_of(result).tolist() == [BOXES[0].tolist()] * 12 and result.report["slices"] < 45
    assert len(list(Path(result.out).glob("scenes.zarr/*/2/data/0*"))) < 16


def test_a_collar_beside_gaps_is_fill(tmp_path):
    pixels = np.tile(NOISE, (2, 2, 1))[:1000, :1000].astype(np.uint16) + 1000
    pixels[140:460, 140:460] = 0
    [scene] = scenes_of(cut_up(tmp_path, pixels, gaps=[(1, 1)]))
    assert scene.view.fills == ((0, 0, 0),) and scene.view.stretch[0] >= 1000


@pytest.mark.parametrize(
    "names",
    [
        ("may/R{}C{}.tif", "june/R{}C{}.tif"),
        ("all/20230501_R{}C{}.tif", "all/20240501_R{}C{}.tif"),
        ("all/R{}C{}_before.tif", "all/R{}C{}_after.tif"),
        ("all/R{}C{}.tif", "all/old_R{}C{}.tif"),
    ],
)
def test_two_grids_of_one_footprint_stay_apart(tmp_path, names):
    for folder, name in (name.split("/") for name in names):
        cut_up(tmp_path / folder, PIXELS[:400, :400], name)
    found = [{file.source.name for file in scene.files} for scene in scenes_of(tmp_path / "*/*.tif")]
    expected = [{str(tmp_path / name.format(r, c)) for r in (0, 1) for c in (0, 1)} for name in names]
    assert sorted(map(sorted, found)) == sorted(map(sorted, expected))


def test_tiles_that_nothing_tells_apart_are_refused(tmp_path):
    for number, x in enumerate([0, 200, 200, 0]):
        write(tmp_path / f"{number}.tif", NOISE[:200, :200], transform=TRANSFORM * Affine.translation(x, 0))
    with pytest.raises(SourceError, match=r"tif cover the same ground, and no date"):
        scenes_of(tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        {"transform": TRANSFORM * Affine.translation(200.5, 0)},
        {"transform": TRANSFORM * Affine.translation(201, 0)},
        {"transform": TRANSFORM * Affine.translation(200, 0) * Affine.scale(1.01)},
        {"transform": TRANSFORM * Affine.translation(150, 0)},  # another picture where they overlap
        {"transform": TRANSFORM * Affine.translation(200, 0), "crs": "EPSG:32632"},
    ],
)
def test_other_neighbours_are_scenes_of_their_own(tmp_path, change):
    write(tmp_path / "a.tif", PIXELS[:200, :200])
    write(tmp_path / "b.tif", NOISE[:200, :200] // 8, **change)
    assert names_in(scenes_of(tmp_path)) == [["a"], ["b"]]


def test_merging_scenes_keeps_two_visits_and_their_dates(run, tmp_path):
    for name in ("before", "after"):
        write(tmp_path / f"{name}.tif", PIXELS[:150, :150])
    assert len(run(tmp_path, merge_scenes=True).detections) == 2
    for date, x in (("20230501", 0), ("20240501", 30)):
        place = TRANSFORM * Affine.translation(x, 0)
        write(tmp_path / f"port_{date}.tif", PIXELS[:150, x : x + 150], transform=place)
    dates = run(tmp_path / "port*.tif", merge_scenes=True).detections["date"].to_pylist()
    assert dates == ["2023-05-01", "2024-05-01"]


@pytest.mark.parametrize("spoil", [damage, lambda path: path.write_bytes(b"")])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])  # whose stretch meets the damage before the search
def test_an_unreadable_tile_is_named_and_skipped_alone(run, tmp_path, spoil, dtype):
    spoil(cut_up(tmp_path, PIXELS.astype(dtype), compress="deflate") / "R0C0.tif")
    with pytest.raises(SourceError, match=r"cannot \w+ \S+R0C0.tif(:| at)"):
        run(tmp_path, recall=1)
    result = run(tmp_path, recall=1, skip_unreadable=True, stretch=(0, 255))
    assert in_the_whole(result) == [[200, 90, 206, 110], *BOXES[2:].tolist()]
    statuses = {Path(entry["source"]).stem: entry["status"] for entry in result.report["scenes"]}
    assert statuses.pop("R0C0") == "unreadable" and list(statuses.values()) == ["searched"] * 8
    assert "R0C0.tif could not be read" in str(result)


def test_a_changed_tile_changes_the_fingerprint(tmp_path):
    [before], [same] = scenes_of(cut_up(tmp_path)), scenes_of(tmp_path)
    write(tmp_path / "R2C2.tif", NOISE[:200, :200], transform=TRANSFORM * Affine.translation(400, 400))
    assert before.fingerprint == same.fingerprint != scenes_of(tmp_path)[0].fingerprint


def test_an_area_in_pixels_is_in_each_file(run, tmp_path):
    assert in_the_whole(run(cut_up(tmp_path), aoi="0,0,70,70,px", recall=1)) == BOXES[[0, 3]].tolist()


def test_near_infrared_that_is_called_alpha_hides_nothing(tmp_path):
    [scene] = scenes_of(cut_up(tmp_path, np.dstack([PIXELS, NOISE[..., 0] // 2])))
    assert len(scene.header.colours) == 4 and not scene.header.masked


def test_tiles_may_be_stacks_of_band_files(tmp_path):
    for band, colour in enumerate(RGB):
        cut_up(tmp_path, PIXELS[:200, :400, band], f"{colour}{{}}{{}}.tif")
    parts = (tuple(str(tmp_path / f"{colour}0{column}.tif") for colour in RGB) for column in (0, 1))
    [scene], _ = describe_all([Source(each[0], each, RGB) for each in parts], SceneOptions.parse())
    with closing(Reader.open(scene)) as reader:
        assert np.array_equal(reader.read(1, scene.bounds).pixels, PIXELS[:200, :400])


def test_tiles_in_a_bucket(run, tmp_path):
    files = storage.filesystem("s3://tiles")
    files.mkdir("tiles")
    for path in cut_up(tmp_path, gaps=[(2, 0)]).iterdir():
        storage.write_bytes(f"s3://tiles/{path.name}", path.read_bytes())
    shutil.rmtree(tmp_path)
    assert in_the_whole(run("s3://tiles/*.tif", recall=1)) == BOXES.tolist()


def test_plan_says_what_it_understood_from_headers(tmp_path, monkeypatch):
    cut_up(tmp_path, name="2024-05-01_R{}C{}.tif", gaps=[(0, 2)])
    (tmp_path / "notes.pdf").touch()
    text = str(msr_batch.plan(tmp_path, detector=SQUARES, input_size=256))
    assert "R0C0.tif and 7 more: 8 files as 8 tiles; 600 x 600 px of 0.5 m; uint8 bands 1 red" in text
    assert "; 2024-05-01\n" in text and "notes.pdf" in text and "320kpx" in text
    monkeypatch.delattr(GdalRaster, "read")
    assert scenes_of(tmp_path, nodata="none")[0].bounds == Rect(0, 0, 600, 600)
