"""Jobs of several sections: large ones, and those that have grown or shrunk since an earlier run."""

import json
import shutil
from pathlib import Path
from unittest import mock

import geopandas
import numpy as np
import pytest
import rasterio
from PIL import Image
from support.detectors import squares
from support.scenes import TRANSFORM, ground, plant, scatter, scene_of, write

import msr_batch
from msr_batch import request
from msr_batch.detections import shapes, shelf
from msr_batch.detections.sightings import DETECTION
from msr_batch.engine.records import Records
from msr_batch.imagery import reader
from msr_batch.outputs import pictures
from msr_batch.report import atlas
from msr_batch.search import policy
from msr_batch.sections import dividing, searching

pytestmark = pytest.mark.usefixtures("unstored")
EVERY_SLICE = {"recall": 1}
BOTH_WAYS = pytest.mark.parametrize("way", [EVERY_SLICE, {"scorer": "msr"}], ids=["every slice", "skipping"])


def add(folder, numbers, side=512, count=10):
    """Scenes far apart. Gives the rows that each should yield."""
    folder.mkdir(exist_ok=True)
    rows = {}
    for number in numbers:
        boxes, place = (
            scatter(side, side, count, seed=number),
            TRANSFORM * rasterio.Affine.translation(0, 9000 * number),
        )
        path = write(folder / f"{number:02}.tif", plant(ground(side, side, number), boxes), transform=place)
        rows[number] = [(str(path), *box) for box in boxes.tolist()]
    return rows


def holds(result, rows):
    table = result.detections.select(["source", "x_min", "y_min", "x_max", "y_max"]).to_pandas()
    counts = {scene["source"]: scene["detections"] for scene in result.report["scenes"] if not scene["error"]}
    wanted = sorted(row for each in rows.values() for row in each)
    assert sorted(map(tuple, table.values.tolist())) == wanted and result.report["detections"] == len(wanted)
    return counts == {each[0][0]: len(each) for each in rows.values()}


def counting(log):
    """A detector that notes each call, and whose threshold lies where no digest sees it."""

    def detect(rgb):
        with log.open("a") as file:
            file.write(".")
        return squares(rgb) * (not log.with_name("blind").is_dir())

    def calls():
        count = len(log.read_text())
        log.write_text("")
        return count

    return detect, calls


@BOTH_WAYS
def test_a_later_run_pays_only_for_new_and_changed_scenes(run, tmp_path, way):
    (detector, calls), folder = counting(tmp_path / "calls"), tmp_path / "scenes"
    rows, settings = (
        add(folder, range(1, 13), 1536, 70),
        {"detector": detector, "out": tmp_path / "out"} | way,
    )
    first = run(folder, **settings)
    assert holds(first, rows) and first.report["exhaustive"] == (way is EVERY_SLICE) and calls() > 100

    ids = set(first.detections["id"].to_pylist())
    rows |= add(folder, [0]) | add(folder, [5])  # one that sorts first, and one that has changed
    (folder / "09.tif").unlink()
    del rows[9]
    second = run(folder, **settings, format="chips")
    assert holds(second, rows) and calls() <= 2 * 9 + 1 and "reused for 10 scenes" in str(second)
    assert second.report["sections"] == 2 and len(list(Path(second.out, "chips").glob("*.png"))) == 720
    assert len(ids & set(second.detections["id"].to_pylist())) == 700
    missing = [
        each["detections"] * (1 / each["recall"]["lower"] - 1) for each in (first.report, second.report)
    ]
    assert missing[1] == pytest.approx(missing[0]) and (missing[0] > 0) != (way is EVERY_SLICE)

    assert holds(run(folder, **settings), rows) and calls() == 1
    (tmp_path / "blind").mkdir()
    assert not (blind := run(folder, **settings)).report["detections"] and "other answers" in str(blind)


def spoil(path):
    """It still opens, and its last tile is sound."""
    content = bytearray(path.read_bytes())
    content[len(content) // 3 : len(content) // 2] = bytes(len(content) // 2 - len(content) // 3)
    path.write_bytes(content)


def test_an_unreadable_scene_is_tried_again_and_redoes_no_other(run, tmp_path):
    (detector, calls), folder = counting(tmp_path / "calls"), tmp_path / "scenes"
    rows, settings = add(folder, range(3)), {"detector": detector, "out": tmp_path / "out", "recall": 1}
    run(folder, **settings)
    spoil(bad := write(folder / "03.tif", ground(1024, 1024), compress="deflate", crs=None))
    calls()
    result = run(folder, **settings, skip_unreadable=True)
    assert holds(result, rows) and f"{bad} could not be read" in str(result) and calls() <= 2
    rows |= add(folder, [3])
    assert holds(run(folder, **settings), rows) and calls() <= 9 + 1


@BOTH_WAYS
def test_a_scene_that_fails_while_detecting_costs_no_finished_work(run, tmp_path, way):
    (detector, calls), folder = counting(tmp_path / "calls"), tmp_path / "scenes"
    rows = add(folder, range(12), 1024, 70)
    run(folder, detector=detector, **way)
    usual, bad = calls(), folder / "11.tif"

    def spoiling(rgb):
        if bad.stat().st_size > 10**6:
            bad.write_bytes(b"gone")
        return detector(rgb)

    result = run(folder, detector=spoiling, skip_unreadable=True, **way)
    del rows[11]
    assert holds(result, rows) and f"{bad} could not be read" in str(result) and calls() < 1.2 * usual


def test_sections_give_the_same_in_turn_or_side_by_side(run, tmp_path, monkeypatch):
    rows = add(tmp_path / "scenes", range(9), 1536, 200)
    monkeypatch.setattr(dividing, "MOST_SCENES", 3)
    in_turn = run(tmp_path / "scenes")
    monkeypatch.setattr(searching, "_SLOTS_FOR_EACH", 0.5)
    together = run(tmp_path / "scenes")
    assert holds(in_turn, rows) and together.detections == in_turn.detections
    report = together.report
    assert (
        report["sections"] == 3 and report["recall"] == in_turn.report["recall"] and not report["exhaustive"]
    )
    assert report["slices"] == 9 * 64 and sum(report["stage_seconds"].values()) <= report["seconds"] + 1e-6


def test_a_section_with_too_many_objects_is_split(run, tmp_path, monkeypatch):
    rows = add(tmp_path / "scenes", range(6), 1024, 100)
    with mock.patch.multiple(policy, OBJECTS_IN_SECTION=220, CROWDING_SAMPLE=32, SMALLEST_AUDIT=0.45):
        result = run(tmp_path / "scenes")
    assert holds(result, rows) and 2 <= result.report["sections"] <= 4


def test_a_large_result_is_a_folder_of_parts_that_reads_as_one(run, tmp_path, monkeypatch):
    rows, out = add(tmp_path / "scenes", range(5)), tmp_path / "out"
    whole = run(tmp_path / "scenes", out=out).to_geodataframe()
    with mock.patch.multiple(shelf, _MOST_HELD=20, _CHUNK=16):
        result = run(tmp_path / "scenes", out=out, format="geojson")
    assert holds(result, rows) and len(list((out / "detections.parquet").iterdir())) > 1
    assert geopandas.read_parquet(out / "detections.parquet").equals(whole)
    assert len(geopandas.read_parquet(out / "detections.parquet", bbox=whole.total_bounds)) == 50
    assert len(json.loads((out / "detections.geojson").read_text())["features"]) == 50
    (out / "detections.parquet/_temporary").mkdir()
    assert holds(run(tmp_path / "scenes", out=out), rows) and (out / "detections.parquet").is_file()
    assert not list(out.glob("*kept*"))


def test_the_workers_open_many_files_as_the_client_would(run, tmp_path, monkeypatch):
    rows = add(tmp_path / "scenes", range(4))
    (tmp_path / "scenes/bad.tif").write_bytes(b"II*\0 and no more")
    here = run(tmp_path / "scenes", skip_unreadable=True)
    monkeypatch.setattr(request, "_OPENED_ON_WORKERS", 2)
    with mock.patch("rasterio.open", wraps=rasterio.open) as opened:
        there = run(tmp_path / "scenes", skip_unreadable=True)
    assert holds(there, rows) and there.report["scenes"] == here.report["scenes"]
    assert all("bad.tif" in str(call.args[0]) for call in opened.call_args_list)


def test_equal_arrays_are_each_searched(run):
    pixels = plant(ground(300, 300), [(10, 10, 30, 30)])
    assert [scene["detections"] for scene in run([pixels, pixels]).report["scenes"]] == [1, 1]


@pytest.mark.parametrize("command", ["saliency", "evaluate"])
def test_other_commands_skip_what_fails_half_way(client, tmp_path, command):
    add(folder := tmp_path / "scenes", [0])
    spoil(write(folder / "bad.tif", ground(1024, 1024), compress="deflate", crs=None))
    (tmp_path / "00.txt").write_text("0 0.5 0.5 0.1 0.1")
    function, own = (msr_batch.evaluate, {"labels": tmp_path / "00.txt"})
    function, own = (
        (function, own) if command == "evaluate" else (msr_batch.write_saliency, {"format": "zarr"})
    )
    with pytest.raises(msr_batch.MsrBatchError, match=r"bad\.tif"):
        function(folder, client=client, out=tmp_path / "first", **own)
    result = function(folder, client=client, out=tmp_path / "out", skip_unreadable=True, **own)
    assert (
        "bad.tif" in str(result)
        if command == "evaluate"
        else [p.name for p in (tmp_path / "out").iterdir()] == ["00.zarr"]
    )


def test_a_threshold_follows_its_name_to_another_class(run, tmp_path):
    settings = {"out": tmp_path / "out", "min_score": "0.3,big=0.95"} | EVERY_SLICE
    rows = add(folder := tmp_path / "scenes", [0], 256, 2)
    assert not run(folder, names="big,small", **settings).report["detections"]
    rows |= add(folder, [1], 256, 2)
    assert holds(run(folder, names="small,big", **settings), rows)


def test_a_grown_job_notices_damaged_records_and_another_detector(run, tmp_path):
    folder, out = tmp_path / "scenes", tmp_path / "out"
    settings = {"detector": counting(tmp_path / "calls")[0], "out": out} | EVERY_SLICE
    for number in range(2):  # the first section is empty, and can tell nothing of the detector
        add(folder, [number], 256, 2 * number)
        run(folder, **settings)
    for record in (out / "records/found").iterdir():
        record.write_bytes(b"")
    assert run(folder, **settings).report["detections"] == 2
    (tmp_path / "blind").mkdir()
    assert not run(folder, **settings).report["detections"]


def test_the_sample_keeps_a_rare_shape_whichever_scene_leaves(tmp_path):
    scenes = [scene_of(write(tmp_path / "scene.tif", ground(64, 64)))] * 2
    found = np.zeros(200, DETECTION)
    found["scene"], found["score"], found["turned"] = np.arange(200) // 100, np.arange(200), np.nan
    found["turned"][[50, 150]] = 1
    whole = shelf.Shelf.of([found], scenes, Records(str(tmp_path)))
    assert shapes.is_turned(whole.renumbered(np.array([-1, 0])).sample).any()


def test_a_grown_job_writes_a_removed_store_again(run, tmp_path, monkeypatch):
    monkeypatch.setattr(request, "_FEW_SCENES", 16)
    monkeypatch.setattr(reader, "SMALL_SCENE", 0)  # so that the pixels are read from the store
    monkeypatch.setattr(pictures, "_GALLERY", 1)
    monkeypatch.setattr(atlas, "MOST_SCENES", 2)  # and the report does not read the middle scene
    (folder := tmp_path / "scenes").mkdir()
    settings = {"out": (out := tmp_path / "out"), "format": "chips"} | EVERY_SLICE
    for number in range(3):
        Image.fromarray(plant(ground(256, 256, number), [(90, 90, 110, 110)])).save(folder / f"{number}.png")
        if number:
            run(folder, **settings)
    chips = {path.name: path.read_bytes() for path in (out / "chips").iterdir()}
    shutil.rmtree(out / "scenes.zarr")
    assert "reused for 3 scenes" in str(run(folder, **settings))
    assert chips == {path.name: path.read_bytes() for path in (out / "chips").iterdir()}
