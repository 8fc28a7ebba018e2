"""What a user changed in an output folder survives the next job."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import geopandas
import pytest
from support.scenes import ground, plant, write

import msr_batch
from msr_batch import storage

pytestmark = pytest.mark.usefixtures("unstored")
BOXES = [(20, 20, 40, 40), (100, 100, 120, 120)]


@pytest.fixture
def scene(tmp_path):
    return write(tmp_path / "scene.tif", plant(ground(200, 200), BOXES))


def kept(out):
    return [name for name in storage.list_folder(str(out)) if ".kept-" in name]


def test_a_geopackage_with_the_users_layer_is_kept_and_a_new_one_written(run, scene, tmp_path):
    out = tmp_path / "out"
    for number in (1, 2):
        layer = run(scene, out=out, format="gpkg").to_geodataframe()
        layer.to_file(out / "detections.gpkg", layer="checked")
        result = run(scene, out=out, min_score=0.95)
        assert (
            f"detections.gpkg as detections.kept-{number}.gpkg" in str(result) in str(msr_batch.status(out))
        )
        assert len(geopandas.read_file(out / f"detections.kept-{number}.gpkg", layer="checked")) == 2
        assert geopandas.read_file(out / "detections.gpkg").empty and len(kept(out)) == number


def test_edits_that_are_still_in_an_open_geopackages_journal_are_kept(run, scene, tmp_path):
    out = Path(run(scene, format="gpkg").out)
    with closing(sqlite3.connect(out / "detections.gpkg", isolation_level=None)) as qgis:
        qgis.executescript("pragma journal_mode=wal; create table mine (a); insert into mine values (7)")
        run(scene, out=out)
        assert not list(out.glob("detections.gpkg-*"))
    with closing(sqlite3.connect(out / "detections.kept-1.gpkg")) as later:
        assert later.execute("select a from mine").fetchall() == [(7,)]
    assert len(geopandas.read_file(out / "detections.gpkg")) == 2


@pytest.mark.parametrize("place", ["disk", "s3"])
def test_every_kind_of_file_is_kept_if_changed_and_only_then(run, scene, tmp_path, place):
    storage.filesystem("s3://").mkdirs("edits", exist_ok=True)
    out = "s3://edits/out" if place == "s3" else str(tmp_path / "out")
    run(scene, out=out, format="csv,chips,geojson")
    edited = {
        "detections.parquet": "detections.kept-1.parquet",
        "detections.csv": "detections.kept-1.csv",
        "report.json": "report.kept-1.json",
        "profile": "profile.kept-1",
        "chips/0000001.png": "chips.kept-1/0000001.png",
        "chips/mine.txt": "chips/mine.txt",
    }
    for name in edited:
        storage.write_bytes(f"{out}/{name}", name.encode())
    assert run(scene, out=out, min_score=0.95).detections.num_rows == 0
    assert [storage.read_bytes(f"{out}/{name}").decode() for name in edited.values()] == list(edited)
    assert len(kept(out)) == 5 and storage.list_folder(f"{out}/chips") == ["index.csv", "mine.txt"]


def test_export_and_evaluate_keep_edits_too(run, scene, tmp_path, caplog):
    caplog.set_level("WARNING")  # the running cluster has silenced it
    out = Path(run(scene, format="csv").out)
    (tmp_path / "scene.txt").write_text("0 0.15 0.15 0.1 0.1")
    settings = {"results": out, "labels": tmp_path / "scene.txt", "out": out}
    msr_batch.evaluate(**settings)
    for name in ("detections.csv", "detection.csv", "time.csv"):
        (out / name).write_text("mine")
    msr_batch.export(out, "csv")
    assert "detections.kept-1.csv" in caplog.text and "time.kept-2.csv" in str(msr_batch.evaluate(**settings))
    assert [(out / name).read_text() for name in kept(out)] == ["mine"] * 3
    assert "tpr" in (out / "detection.csv").read_text() and not (out / "time.csv").exists()


def test_a_copied_folder_is_not_taken_for_an_edited_one(run, scene, tmp_path):
    copy = shutil.copytree(run(scene, format="gpkg,chips").out, tmp_path / "copy", copy_function=shutil.copy)
    assert "kept" not in " ".join(run(scene, out=copy, min_score=0.95).report["notes"]) and not kept(copy)


@pytest.mark.parametrize("moves", [0, 2, 7])
def test_a_stop_while_files_are_replaced_leaves_none_that_looks_edited(run, scene, monkeypatch, moves):
    out, allowed, move = Path(run(scene, format="gpkg").out), iter(range(moves)), shutil.move

    def move_until_stopped(*paths):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        move(*paths)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "move", move_until_stopped)
        run(scene, out=out, min_score=0.95)
    assert not (out / "report.json").exists()
    assert run(scene, out=out, aoi="0,0,60,60,px").report["detections"] == 1 and not kept(out)


def test_files_of_a_release_with_no_checksums_are_kept(run, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "released" / "0.1.0.zip", tmp_path)
    out = tmp_path / "result"
    before = (out / "detections.gpkg").read_bytes()
    for _ in range(2):
        run(tmp_path / "scene.tif", out=out, min_score=0.95)
    assert (out / "detections.kept-1.gpkg").read_bytes() == before and not list(out.glob("*.kept-2*"))
    assert geopandas.read_file(out / "detections.gpkg").empty
    assert json.loads((out / "msr-batch.json").read_text())["version"] == 2
