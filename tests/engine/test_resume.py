"""What a second run on one output reuses, and the clusters and storage that a run can be given."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import dask
import numpy as np
import pytest
from distributed import LocalCluster, Security
from measure import command, timed
from mosaics import write_vrt
from proxy import Proxy
from support.scenes import (
    DETECTORS,
    SQUARES,
    ground,
    plant,
    planted_scene,
    same_boxes,
    scatter,
    share_found,
    write,
)

import msr_batch
from msr_batch import storage


def records(out, kind):
    return {path.name: path.stat().st_mtime_ns for path in (out / "records" / kind).iterdir()}


def test_raising_the_recall_runs_only_what_is_added(run, tmp_path):
    boxes, pixels = scatter(3072, 3072, 500, spacing=64), ground(3072, 3072)
    plant(plant(pixels, boxes), scatter(3072, 3072, 150, spacing=64, seed=1) + 34, (150, 255, 255))
    scene, out = write(tmp_path / "scene.tif", pixels), tmp_path / "out"
    settings = {"scorer": "msr", "window": 32, "margin": 16, "out": out}
    first = run(scene, recall=0.8, **settings)
    before = records(out, "detect")
    raised = run(scene, recall=0.99, **settings)
    after = records(out, "detect")
    assert before.items() < after.items() and "went on from the run for a recall of 0.8" in str(raised)
    assert raised.report["canvases"]["audit"] > first.report["canvases"]["audit"]
    fresh = run(scene, recall=0.99, **settings | {"out": tmp_path / "fresh"}).report["detector_share"]
    assert raised.report["detector_share"] - first.report["detector_share"] < 0.8 * fresh
    assert share_found(raised, boxes) >= 0.99
    assert (
        run(scene, recall=0.99, **settings).detections.equals(raised.detections)
        and records(out, "detect") == after
    )
    assert same_boxes(run(scene, recall=1, **settings), boxes)


def test_a_new_detector_reuses_the_pyramid_and_the_saliency_and_deletes_nothing(run, tmp_path):
    scene, _ = planted_scene(tmp_path / "scene.tif", 1024, 9)
    run(scene, out=tmp_path / "out")
    before = {kind: records(tmp_path / "out", kind) for kind in ("score", "detect")}
    chunks = {path: path.stat().st_mtime_ns for path in (tmp_path / "out").glob("scenes.zarr/*/2/data/*")}
    assert run(scene, out=tmp_path / "out", detector=lambda rgb: []).report["detections"] == 0
    assert [records(tmp_path / "out", kind) == old for kind, old in before.items()] == [True, False]
    assert chunks and all(path.stat().st_mtime_ns == written for path, written in chunks.items())
    assert before["detect"].items() < records(tmp_path / "out", "detect").items()


def test_two_runs_at_once_leave_one_whole_result(run, tmp_path):
    scene, boxes = planted_scene(tmp_path / "scene.tif", 1024, 9)

    def attempt(least):
        try:
            return run(scene, out=tmp_path / "out", min_score=least)
        except msr_batch.MsrBatchError as error:
            assert "another job" in str(error)

    with ThreadPoolExecutor() as pool:
        assert any(list(pool.map(attempt, [0.5, 0.95])))
    result = msr_batch.open_result(tmp_path / "out")
    assert same_boxes(result, boxes if result.report["settings"]["min_score"] == 0.5 else np.empty((0, 4)))


def test_tls_works_through_dasks_settings(tmp_path):
    scene, boxes = planted_scene(tmp_path / "scene.tif", 512, 5)
    security, addresses = Security.temporary(), {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    files = {
        "ca-file": security.tls_ca_file,
        "client.cert": security.tls_client_cert,
        "client.key": security.tls_client_key,
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    with (
        LocalCluster(n_workers=1, security=security, **addresses) as cluster,
        dask.config.set({f"distributed.comm.tls.{name}": str(tmp_path / name) for name in files}),
    ):
        assert cluster.scheduler_address.startswith("tls://")
        assert same_boxes(
            msr_batch.run(scene, detector=SQUARES, out=tmp_path / "out", scheduler=cluster.scheduler_address),
            boxes,
        )


def test_a_profiles_endpoint_reaches_s3fs_and_gdal_and_each_byte_is_fetched_once(s3, tmp_path, monkeypatch):
    scene, boxes = planted_scene(tmp_path / "scene.tif", 2048, 60)
    files, bucket = storage.filesystem("s3://"), f"profiled-{os.getpid()}"
    files.mkdir(bucket)
    files.put(str(scene), f"{bucket}/scene.tif")
    write_vrt(tmp_path / "red.vrt", 2048, 2048, [(f"/vsis3/{bucket}/scene.tif", (0, 0, 2048, 2048))])
    with Proxy(s3) as proxy:
        (tmp_path / "config").write_text(f"[profile mine]\nendpoint_url = {proxy.url}\n")
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
        monkeypatch.setenv("AWS_PROFILE", "mine")
        monkeypatch.delenv("AWS_ENDPOINT_URL")
        # Checked first, so that a fault here could send no request elsewhere.
        assert storage.endpoint() == proxy.url == "http://" + storage.gdal_options()["AWS_S3_ENDPOINT"]
        settings = {"detector": SQUARES, "input_size": 256, "scorer": "msr", "budget": 0.2, "workers": 1}
        assert same_boxes(msr_batch.run(f"s3://{bucket}/scene.tif", out=tmp_path / "out", **settings), boxes)
        assert proxy.counts["bytes"] < 1.1 * scene.stat().st_size and proxy.counts["requests"] < 50
        # In another process: GDAL would hold the lock that the proxy's thread needs.
        before = proxy.counts["requests"]
        timed(command("plan", tmp_path / "red.vrt", "--detector", SQUARES))
        assert proxy.counts["requests"] > before


def test_a_terapixel_is_planned_from_its_header(tmp_path):
    write_vrt(tmp_path / "huge.vrt", 10**6, 10**6)
    estimate = msr_batch.plan(tmp_path / "huge.vrt", detector="cfar", workers=500)
    assert (estimate.slices, estimate.decoded_bytes) == (1953**2, 10**12) and estimate.seconds > 30
    assert "1.00Tpx" in str(estimate) and [path.name for path in tmp_path.iterdir()] == ["huge.vrt"]


@pytest.mark.parametrize("crowd", [30, 9000], ids=["returned at once", "read from records"])
def test_merging_on_the_workers_finds_each_object_once_across_its_tiles(run, tmp_path, crowd):
    boxes = np.concatenate(
        [scatter(7680, 480, crowd, side=6, spacing=16), [(8180, 20, 8200, 40), (7900, 200, 8600, 260)]]
    )
    assert same_boxes(run(write(tmp_path / "long.tif", plant(ground(8700, 480), boxes)), recall=1), boxes)


def test_a_failed_rerun_does_not_pass_the_earlier_result_off_as_its_own(run, tmp_path):
    scene, _ = planted_scene(tmp_path / "scene.tif", 300, 2)
    run(scene, out=tmp_path / "out")
    with pytest.raises(msr_batch.MsrBatchError, match="out of film"):
        run(scene, out=tmp_path / "out", detector=f"{DETECTORS}:broken")
    with pytest.raises(msr_batch.MsrBatchError, match=r"not finished.*out of film"):
        msr_batch.export(tmp_path / "out", "csv")


def test_a_changed_scene_spoils_only_its_own_records(run, tmp_path):
    scenes = [planted_scene(tmp_path / f"{seed}.tif", 1024, 9, seed)[0] for seed in range(3)]
    run(scenes, out=tmp_path / "out", recall=1, tile_size=1024)
    before = records(tmp_path / "out", "detect")
    planted_scene(scenes[2], 1024, 5)
    assert run(scenes, out=tmp_path / "out", recall=1, tile_size=1024).report["detections"] == 23
    assert len(before) < len(records(tmp_path / "out", "detect")) < 2 * len(before)


def test_workers_that_imported_a_module_see_its_edits(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scene = write("scene.tif", ground(1024, 256))
    for label in (3, 44):
        (tmp_path / "edited.py").write_text(
            f"def find(rgb):\n    return [[100, 100, 120, 120, 1, {label}]]\n"
        )
        assert set(run(scene, detector="edited:find").detections["label"].to_pylist()) == {str(label)}


@pytest.mark.parametrize("before", [0.6, 0], ids=["other scores", "nothing found"])
def test_a_change_that_no_digest_sees_is_noticed_by_redoing_tasks(run, tmp_path, before):
    scene, boxes = planted_scene(tmp_path / "scene.tif", 1024, 9)
    weights = tmp_path / "weights.txt"

    def find(rgb):
        stats = cv2.connectedComponentsWithStats((rgb[..., 0] > 200).astype(np.uint8))[2][1:]
        return [(x, y, x + w, y + h, float(weights.read_text()), 0) for x, y, w, h, _ in stats]

    settings = {"detector": find, "min_score": 0.5, "out": tmp_path / "out"}
    weights.write_text(str(before))
    assert "reused" not in str(run(scene, **settings))
    assert "100% of the detector's work was reused" in str(run(scene, **settings))
    weights.write_text("0.61")
    changed = run(scene, **settings)
    assert same_boxes(changed, boxes) and set(changed.detections["score"].to_pylist()) == {0.61}
    assert "none of them was reused" in str(changed)
    assert "100% of the detector's work was reused" in str(run(scene, **settings))


def test_other_code_of_the_same_version_reuses_no_record(tmp_path):
    scene, _ = planted_scene(tmp_path / "scene.tif", 300, 2)
    shutil.copytree(Path(msr_batch.__file__).parent, tmp_path / "msr_batch")
    words = command("run", scene, "--detector", "cfar", "--out", "out")
    for edit, reused in (("", False), ("", True), ("# edited\n", False)):
        with (tmp_path / "msr_batch/grid.py").open("a") as file:
            file.write(edit)
        assert (b"was reused" in subprocess.check_output(words, cwd=tmp_path)) == reused
