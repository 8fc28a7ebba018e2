"""The viewer's server: its guards, its tiles, and the verdicts that it stores."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import geopandas
import numpy as np
import psutil
import pyarrow as pa
import pytest
import rasterio
import requests
import shapely
from rasterio import Affine
from scipy import stats
from support import outlines
from support.scenes import DETECTORS, TRANSFORM, ground, plant, write
from support.viewing import ALL, BOXES, MARKUP, NAME, ask, at, tile, whole

import msr_batch
from msr_batch import storage
from msr_batch.report.colours import CLASS_COLOURS, rgb
from msr_batch.reviews.applying import reviewed
from msr_batch.reviews.precision import best_threshold, precision_of
from msr_batch.reviews.verdicts import read_verdicts

CENTRES = (BOXES[:, :2] + BOXES[:, 2:]) / 2


def corrected(out):
    result = msr_batch.open_result(out)
    tables = reviewed(result.layer().batches, read_verdicts(result.location), result.report)
    return result.layer().frame(pa.concat_tables(tables))


def judge(viewer, found, kind, **more):
    return ask(viewer, "judge", layer=found["layer"], number=found["number"], kind=kind, **more)


def test_it_wants_its_token_and_a_local_name_and_serves_no_other_file(out, view):
    viewer = view(out)
    address = urlsplit(viewer.url)
    listening = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
    assert [each.ip for each in listening if each.port == address.port] == ["127.0.0.1"]
    assert requests.get(viewer.url, headers={"Host": "localhost:9"}).ok and requests.get(viewer.url[:-1]).ok
    assert requests.get(viewer.url, headers={"Host": "localhost.example"}).status_code == 403
    verdict = {"layer": "detections", "number": 0, "kind": "wrong"}
    for token in ("", "x", address.path[1:-2], urlsplit(view(out).url).path[1:-1]):
        root = f"http://{address.netloc}/{token}/"
        assert {requests.get(root + path).status_code for path in ("", "imagery/0/0/0", "a/b")} == {403}
        assert requests.post(root + "judge", json=verdict).status_code == 403
    for path in ("report.json", "server.py", "..%2fserver.py", "imagery/1/0/0", "imagery/-99/0/0", "close"):
        assert requests.get(viewer.url + path).status_code == 404
    faults = [{"number": 40}, {"number": -1}, {"kind": "relabelled"}, {"kind": "relabelled", "label": " "}]
    for body in (*(verdict | each for each in faults), [], {"x": 1}):
        assert requests.post(viewer.url + "judge", json=body).status_code == 400
    assert not read_verdicts(str(out)) and viewer.url in viewer._repr_html_()
    with pytest.raises(msr_batch.MsrBatchError, match="cannot listen"):
        view(out, port=address.port)
    viewer.close()
    viewer.wait()
    assert not [each for each in psutil.Process().net_connections() if each.laddr.port == address.port]


def test_the_tiles_are_the_scenes_own_pixels_with_the_layers_in_place(finished, view):
    viewer, scene = view(finished), Path(finished.out).with_name(NAME)
    with rasterio.open(scene) as file:
        pixels = file.read().transpose(1, 2, 0)
    assert np.array_equal(whole(viewer, "imagery", 1536), pixels)
    assert (
        np.abs(
            tile(viewer, "imagery", -2)[:384, :384] - pixels.reshape(384, 4, 384, 4, 3).mean((1, 3))
        ).mean()
        < 3
    )

    drawn, (x0, y0, _, _), (x, y) = whole(viewer, "detections", 1536), BOXES.T, CENTRES.astype(int).T
    colours = np.array([(*rgb(CLASS_COLOURS[number % 4 == 3]), 255) for number in range(40)])
    assert (
        np.array_equal(drawn[y0, x], colours)
        and np.array_equal(drawn[y, x0], colours)
        and not drawn[y, x].any()
    )
    assert np.array_equal(tile(viewer, "detections", -2)[y // 4, x // 4], colours)
    some = tile(viewer, "detections", -2, min_score=0.695, hidden=[1])[y // 4, x // 4, 3] > 0
    assert np.flatnonzero(some).tolist() == [number for number in range(20, 40) if number % 4 != 3]

    clear, searched = np.zeros((1536, 1536), bool), finished.searched().query("source == @scene.as_posix()")
    for left, top, right, bottom in [*searched[["x_min", "y_min", "x_max", "y_max"]].to_numpy(int), *BOXES]:
        clear[top:bottom, left:right] = True
    assert not clear.all() and np.array_equal(whole(viewer, "searched", 1536)[..., 3] == 0, clear)
    saliency = whole(viewer, "saliency", 1536)[..., 2]
    assert saliency[y, x].min() > np.percentile(saliency, 80)


def test_a_mosaic_of_16_bits_on_s3_is_shown_as_the_detector_saw_it_and_keeps_its_verdicts(
    run, view, tmp_path
):
    pixels = plant(ground(600, 300), [(292, 100, 316, 124)]).astype(np.uint16) * 10
    files = storage.filesystem("s3://")
    files.mkdir("viewed")
    for x in (0, 300):
        part = write(
            tmp_path / "part.tif", pixels[:, x : x + 300], transform=TRANSFORM * Affine.translation(x, 0)
        )
        files.put(str(part), f"viewed/tiles/{x}.tif")
    result = run("s3://viewed/tiles", out="s3://viewed/out", stretch=(0, 2550), recall=1)
    viewer = view(result)
    assert np.array_equal(whole(viewer, "imagery", 600)[:300], pixels // 10)
    found = at(viewer, 295, 110)
    assert found["file"].endswith("/300.tif") and dict(found["coordinates"])["Pixel x, y"] == "4, 112"
    judge(viewer, found, "right")
    assert at(view("s3://viewed/out"), 295, 110)["verdict"] == "right"


def test_verdicts_survive_a_kill_and_a_rerun_that_moves_the_boxes(run, view, tmp_path):
    scene, out = write(tmp_path / "scene.tif", plant(ground(1536, 1536), BOXES)), tmp_path / "out"
    run(scene, out=out, recall=1)
    command = [sys.executable, "-m", "msr_batch", "view", out, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as viewer:
        try:
            viewer.url = viewer.stdout.readline().split()[-1]
            judge(viewer, at(viewer, *CENTRES[0]), "wrong")
            judge(viewer, at(viewer, *CENTRES[1]), "relabelled", label="kite")
            judge(viewer, at(viewer, *CENTRES[2]), "right")
            ask(viewer, "draw", box=[1500, 1500, 1560, 1520], label="kite")
        finally:
            viewer.kill()
    write(scene, plant(ground(1536, 1536), np.delete(BOXES, 2, axis=0) + 2))
    run(scene, out=out, recall=1)
    viewer = view(out)
    assert [at(viewer, *CENTRES[n])["verdict"] for n in (0, 1, 3)] == ["wrong", "relabelled", None]
    assert ask(viewer, "run")["unmatched"] == 1
    judge(viewer, at(viewer, *CENTRES[0]), "withdrawn")
    table = corrected(out)
    assert len(table) == table["id"].nunique() == 40
    assert table.dropna(subset="review")[["label", "review"]].values.tolist() == [
        ["kite", "relabelled"],
        ["kite", "drawn"],
    ]
    drawn = table.iloc[-1]
    assert drawn.geometry.equals(shapely.box(500_750, 4_999_240, 500_768, 4_999_250))
    [written] = msr_batch.export(out, "gpkg")
    assert geopandas.read_file(written).query("label == 'kite'").area.tolist() == pytest.approx([144, 180])
    assert (drawn.area_m2, drawn.length_m) == pytest.approx((180, 18), 0.01)


def test_a_drawn_box_replaces_a_detection_on_the_map_as_in_an_export(out, view):
    viewer, box = view(out), (BOXES[0] + 2).tolist()
    drawn = ask(viewer, "draw", box=box, label="square")
    totals = lambda: [each["total"] for each in ask(viewer, "view", box=box, chosen=ALL)["classes"]]  # noqa: E731
    assert totals() == [30, 10] and len(corrected(out)) == 40 and at(viewer, *CENTRES[0])["layer"] == "drawn"
    judge(viewer, drawn, "relabelled", label=MARKUP)
    assert totals() == [30, 11] and len(corrected(out)) == 41
    judge(viewer, drawn, "withdrawn")
    assert totals() == [30, 10] and corrected(out)["review"].isna().all()


def test_the_random_sample_is_not_skewed_by_other_verdicts_and_goes_on_after_a_restart(out, view):
    viewer, seen = view(out), []
    for score in np.arange(50, 60) / 100:
        found = ask(viewer, "next", queue="unsure", chosen=ALL, skipped=[])
        assert found["score"] == pytest.approx(score)
        judge(viewer, found, "wrong")
    assert ask(viewer, "progress", chosen=ALL)["precision"] is None
    for step in range(30):
        viewer = view(out) if step == 10 else viewer
        seen.append(
            judge(viewer, ask(viewer, "next", queue="random", chosen=ALL, skipped=[]), "right")["score"]
        )
        if step == 19:
            part = ask(viewer, "progress", chosen=ALL)
            assert 20 < part["sample"] < 40 and part["precision"]["estimate"] == 20 / part["sample"]
            assert part["precision"]["lower"] < 0.75 < part["precision"]["upper"]
    assert abs(stats.spearmanr(seen, range(30)).statistic) < 0.7
    last = ask(viewer, "progress", chosen=ALL)
    assert set(last["precision"].values()) == {0.75} and last["threshold"] == {
        "score": 0.6,
        "precision": 1,
        "kept": 1,
    }
    assert ask(viewer, "next", queue="random", chosen=ALL, skipped=[]) is None


@pytest.mark.parametrize("seed", range(5))
def test_the_interval_and_the_threshold_are_those_of_plain_references(seed):
    rng = np.random.default_rng(seed)
    scores = rng.integers(25, 100, 60) / 100
    is_right = rng.random(60) < scores
    assert precision_of(is_right, 10**6)[1:] == pytest.approx(
        stats.binomtest(is_right.sum(), 60).proportion_ci()
    )
    f1 = {
        each: 2 * is_right[scores >= each].sum() / ((scores >= each).sum() + is_right.sum())
        for each in sorted(scores)
    }
    assert best_threshold(scores, is_right).score == max(f1, key=f1.get)


def test_a_verdict_that_cannot_be_stored_does_not_count(out, view):
    viewer = view(out)
    (out / "reviews").write_text("in the way")
    response = requests.post(viewer.url + "judge", json={"layer": "detections", "number": 0, "kind": "wrong"})
    assert "cannot save" in response.text and ask(viewer, "progress", chosen=ALL)["counts"]["wrong"] == 0


def test_outlines_keep_their_holes_and_key_points_are_dots(run, view, tmp_path):
    def find(pixels):
        found = outlines.masks(pixels)
        return found | {
            "keypoints": np.tile([200.0, 60, 1, 20, 240, 0.1], (len(found["boxes"]), 1)).reshape(-1, 2, 3)
        }

    scene = write(tmp_path / "ring.tif", outlines.draw(ground(256, 256), [outlines.ring(120, 120, 200)]))
    drawn = tile(view(run(scene, detector=find, recall=1)), "detections")[..., 3]
    assert drawn[120, [20, 50, 190, 220]].all() and not drawn[120, [35, 120]].any() and not drawn[20, 20]
    assert drawn[60, 200] and not drawn[240, 20]


def test_an_oriented_box_is_drawn_and_measured_turned(run, view, tmp_path):
    ship = shapely.affinity.rotate(shapely.box(70, 110, 170, 130), 45)
    scene = write(tmp_path / "ship.tif", outlines.draw(ground(256, 256), [ship]) | np.uint8(1))
    viewer = view(result := run(scene, detector=f"{DETECTORS}:ships", recall=1))
    found, drawn = at(viewer, 120, 120), tile(viewer, "detections")[..., 3]
    assert sorted(map(int, found["size"].split()[:3:2])) == pytest.approx([20, 100], abs=2)
    assert drawn[113, 127] and not drawn[78, 162]
    judge(viewer, found, "wrong")
    assert corrected(result.out).empty and read_verdicts(result.location)[0].corners


def test_a_result_of_the_first_release_is_reviewed(view, tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).parents[1] / "released/0.1.0.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    viewer = view("result")
    assert tile(viewer, "imagery")[58, 48, 0] > 200 and ask(viewer, "run")["saliency"]
    assert tile(viewer, "saliency", -2).any()
    judge(viewer, at(viewer, 48, 58), "wrong")
    ask(viewer, "draw", box=[0, 0, 9, 9], label="0")
    assert corrected("result")["x_min"].tolist() == [300, 1050, 0]


def test_the_mistakes_of_an_evaluation_are_layers(out, view, tmp_path):
    with pytest.raises(msr_batch.MsrBatchError, match="missed"):
        view(out, evaluation=tmp_path)
    boxes = [[x, y, 24, 24] for x, y in [(60, 60), *BOXES[1:, :2].tolist()]]
    labels = {
        "images": [{"id": 1, "file_name": NAME, "width": 1536, "height": 1536}],
        "categories": [{"id": 0, "name": "square"}, {"id": 1, "name": MARKUP}],
        "annotations": [
            {"id": n, "image_id": 1, "category_id": int(n % 4 == 3), "bbox": box}
            for n, box in enumerate(boxes)
        ],
    }
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    msr_batch.evaluate(results=out, labels=tmp_path / "labels.json", out=tmp_path / "scored")
    viewer, both = view(out, evaluation=tmp_path / "scored"), ["missed", "false_alarms"]
    assert [ask(viewer, "run")["marks"][name]["count"] for name in both] == [1, 1]
    assert [at(viewer, *place, both)["layer"] for place in ((72, 72), CENTRES[0])] == both
    assert tile(viewer, "missed")[72, 95].all() and not tile(viewer, "missed")[72, 72].any()
    assert "layer" not in at(viewer, *CENTRES[1], both)


def test_of_many_scenes_only_those_that_are_large_on_the_screen_are_opened(finished, out, view):
    report = finished.report | {"scenes": list(finished.report["scenes"])}
    report["scenes"] += [
        report["scenes"][1] | {"source": f"{n}.tif", "files": ["gone.tif"]} for n in range(300)
    ]
    (out / "report.json").write_text(json.dumps(report))
    viewer, everything = view(out), {"box": [0, 0, 10**5, 10**5], "chosen": ALL}
    frames = shapely.box(*np.transpose(ask(viewer, "run")["frames"]))
    assert shapely.union_all(frames).area == shapely.area(frames).sum() == 1536**2 + 301 * 700 * 500
    tile(viewer, "imagery", -5)
    far = ask(viewer, "view", zoom=-5, **everything)
    assert far["unopened"] and not far["problems"]
    tile(viewer, "imagery", -2, 1)
    assert "gone.tif" in ask(viewer, "view", zoom=-2, **everything)["problems"][0]
    assert ask(viewer, "scenes", containing="299.tif")["count"] == 1
