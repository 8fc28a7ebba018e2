"""What a release stored must open in every later one.

`released/0.1.0.zip` was written by that release, from drawn squares: a result, an evaluation, an ingested
store and a profile with a fitted scorer. Its paths were made relative. `report.html` and the plots were left
out for their size.
"""

import shutil
from pathlib import Path

import pytest
import xarray
from support.scenes import planted_scene, same_boxes, share_found

import msr_batch

SQUARES = [(40, 50, 56, 66), (300, 400, 316, 416), (1050, 500, 1066, 516)]


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("released") / "0.1.0.zip", tmp_path)
    monkeypatch.chdir(tmp_path)


def test_a_result_opens_exports_and_is_scored():
    result = msr_batch.open_result("result")
    assert same_boxes(result, SQUARES) and "Found 3 objects" in str(result)
    assert result.to_geodataframe().crs == "EPSG:32631" and result.searched().area.sum() == 550 * 300
    assert msr_batch.status("result").state == "finished"
    store = xarray.open_datatree("result/scenes.zarr", engine="zarr", consolidated=False)
    assert store[result.report["scenes"][0]["store"]]["2"]["data"].shape == (3, 150, 275)

    msr_batch.export("result", "coco,chips")
    assert len(list(Path("result/chips").glob("*.png"))) == 3
    scored = msr_batch.evaluate(results="result", labels="labels.json", out="evaluation")
    assert scored.tables["detection"][0]["tpr"] == 1


def test_a_run_into_an_old_output_works(run):
    assert same_boxes(run("scene.tif", detector="squares:find", input_size=640, out="result"), SQUARES)


def test_an_ingested_store_is_searched_although_its_black_chunks_were_not_stored(run):
    assert not Path("ingested.zarr/0/data/0.0.1").exists()
    assert same_boxes(run("ingested.zarr"), SQUARES)


def test_a_profile_brings_its_scorer(run):
    scene, boxes = planted_scene("other.tif", 5760, 700, seed=1, spacing=48)
    result = run(scene, detector="squares:find", profile="profile")
    assert share_found(result, boxes) >= 0.99
    assert result.report["scorer"] == "tuned" and "fitting" not in result.report["stage_seconds"]
    assert result.report["detector_share"] < 0.4


def test_a_chunk_that_an_ingested_store_has_lost_is_told_from_a_black_one(run):
    Path("ingested.zarr/0/data/0.0.0").unlink()
    with pytest.raises(msr_batch.MsrBatchError, match=r"0/data/0\.0\.0 is missing"):
        run("ingested.zarr")
