"""What msr-batch wrote is not taken for a source or for labels."""

import shutil
from pathlib import Path

import pytest
from support.scenes import ground, plant, write

import msr_batch
from msr_batch import storage
from msr_batch.imagery.sources.finding import find_sources

PIXELS = plant(ground(200, 200), [(20, 20, 40, 40)])


def names(*given, out=None):
    return [source.name for source in find_sources(given, out=out and storage.absolute(out))]


@pytest.fixture
def folder(run, tmp_path, monkeypatch):
    """Has one scene, and is the output of one run. Another's lies in it, with a kept picture."""
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    write("data/scene.tif", PIXELS)
    run("data", out="data", format="chips")
    run(PIXELS, out="data/other", format="chips")
    shutil.copy("data/other/overview.jpg", "data/other/overview.kept-1.jpg")
    shutil.rmtree("data/records")


def test_folders_and_patterns_leave_out_every_jobs_output(folder, run):
    for given in ("data", "data/*", "data/**/*"):
        assert names(given) == ["data/scene.tif"]
    shutil.copytree("data", "chips")
    assert names("chips/**/*") == ["chips/scene.tif"]
    assert run("data/**/*", out="data").report["detections"] == 1
    storage.filesystem("s3://").put("data", "s3://own/data", recursive=True)
    assert names("s3://own/data/**/*") == ["s3://own/data/scene.tif"]
    with pytest.raises(msr_batch.MsrBatchError, match="an earlier run's output"):
        names("data/other")


def test_what_is_named_outright_or_only_looks_like_an_output_is_searched(folder):
    assert names("data/other/chips") == names("data/*/chips/*.png") == ["data/other/chips/0000000.png"]
    assert names("data/other/chips", out="data") == ["data/other/chips/0000000.png"]
    Path("data/mine").mkdir()
    mine = ["data/chips/mine.tif", "data/mine/overview.jpg"]
    for path in mine:
        shutil.copy("data/scene.tif", path)
    assert names("data/**/*") == [*mine, "data/scene.tif"]


def test_a_shells_expansion_leaves_out_the_jobs_own_output_however_that_is_spelt(folder):
    Path("link").symlink_to("data")
    expanded = ["data/chips/0000000.png", "data/overview.jpg", "data/scene.tif", "data/scenes.zarr"]
    assert names(*expanded, out="link") == names(*expanded, out="data/other/..") == ["data/scene.tif"]


def test_an_ingested_copy_counts_only_without_its_original(client, tmp_path):
    scene = write(tmp_path / "scene.tif", PIXELS)
    msr_batch.ingest(scene, out=tmp_path / "scene.zarr", client=client, quiet=True)
    assert names(str(tmp_path)) == [str(scene)]
    scene.unlink()
    assert names(str(tmp_path)) == [str(tmp_path / "scene.zarr")]


def test_labels_can_share_a_folder_with_outputs(folder):
    Path("data/scene.txt").write_text("0 0.15 0.15 0.1 0.1")
    for _ in range(2):
        evaluation = msr_batch.evaluate(results="data", labels="data", out="data/scored")
        assert evaluation.tables["detection"][0]["ap"] == 1
