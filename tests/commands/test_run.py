"""Whole jobs on a real cluster, with a detector whose right answers are known."""

import json

import geopandas
import numpy as np
import pytest
from support.models import write_yolo
from support.scenes import (
    DETECTORS,
    SQUARES,
    boxes_of,
    ground,
    plant,
    planted_scene,
    same_boxes,
    write,
)

import msr_batch

EXHAUSTIVE = {"recall": 1}
PACKED = {"scorer": "msr", "budget": 0.15, "no_audit": True}
BOTH_WAYS = pytest.mark.parametrize("way", [EXHAUSTIVE, PACKED], ids=["exhaustive", "packed"])


@BOTH_WAYS
def test_objects_on_edges_and_corners_are_each_found_once(run, tmp_path, way):
    width, height = 2101, 1303
    # The scene's edges, the edges of tiles, of slices and of their cores.
    xs, ys = [0, 182, 406, 502, 630, 1014, 1526, width - 20], [0, 214, 502, 758, 1014, height - 20]
    boxes = [(x, y, x + 20, y + 20) for x in xs for y in ys]
    scene = write(tmp_path / "edges.tif", plant(ground(width, height), boxes))
    result = run(scene, tile_size=512, **way)
    assert same_boxes(result, boxes)
    assert (result.report["detector_share"] == 1) == (way is EXHAUSTIVE)


@BOTH_WAYS
@pytest.mark.parametrize("octaves", [1, 3])
def test_an_object_larger_than_the_input_is_found_whole_beside_its_neighbour(run, tmp_path, way, octaves):
    boxes = [(300, 400, 900, 500), (300, 520, 700, 560), (1200, 100, 1220, 120)]
    scene = write(tmp_path / "large.tif", plant(ground(1500, 1200), boxes))
    found = boxes_of(run(scene, octaves=octaves, **way))
    np.testing.assert_allclose(sorted(found.tolist()), boxes, atol=4 * (octaves > 1))


def test_detections_are_the_same_for_any_number_of_workers(run, tmp_path):
    scene, _ = planted_scene(tmp_path / "scene.tif", 2048, 150)
    settings = {"scorer": "random", "budget": 0.05, "tile_size": 1024, "input_size": 256, "detector": SQUARES}
    two = run(scene, **settings)
    assert 10 < two.report["detections"] < 150
    for workers in (1, 3):
        other = msr_batch.run(scene, out=tmp_path / str(workers), workers=workers, **settings)
        assert other.detections.equals(two.detections)
        assert other.report["recall"] == two.report["recall"]


@pytest.mark.parametrize(
    "way", [{}, EXHAUSTIVE, PACKED, {"budget": 0.5}, {"scorer": "msr", "threshold": 1}], ids=str
)
@pytest.mark.parametrize("kind", ["one pixel", "tiny", "nodata", "empty"])
def test_scenes_with_next_to_nothing_give_valid_results(run, tmp_path, way, kind):
    pixels = {"one pixel": ground(1, 1), "tiny": ground(19, 11), "nodata": np.zeros((900, 900, 3), np.uint8)}
    scene = write(tmp_path / "scene.tif", pixels.get(kind, ground(900, 900)), nodata=0)
    result = run(scene, out=tmp_path / "out", **way)
    assert len(geopandas.read_parquet(tmp_path / "out/detections.parquet")) == 0
    assert json.loads((tmp_path / "out/report.json").read_text()) == result.report
    assert kind != "nodata" or result.report["detector_share"] == 0


def test_an_object_in_a_scene_smaller_than_a_window_is_found(run, tmp_path):
    assert same_boxes(
        run(write(tmp_path / "tiny.tif", plant(ground(19, 11), [(3, 2, 9, 8)]))), [(3, 2, 9, 8)]
    )


@BOTH_WAYS
def test_nodata_is_never_searched_even_if_it_is_white(run, tmp_path, way):
    pixels = plant(ground(2048, 1024), [(1500, 500, 1520, 520)])
    pixels[:, :1100] = 255
    result = run(write(tmp_path / "half.tif", pixels, nodata=255), **way)
    assert same_boxes(result, [(1500, 500, 1520, 520)])
    assert result.report["slices"] == 6 * 5


def test_a_budget_is_spent_over_the_whole_job(run, tmp_path):
    busy, boxes = planted_scene(tmp_path / "busy.tif", 1024, 30)
    for seed in range(5):
        write(tmp_path / f"calm {seed}.tif", ground(1024, 1024, seed))
    result = run(tmp_path, scorer="msr", budget=0.04, no_audit=True)
    assert same_boxes(result, boxes)
    assert set(result.detections["source"].to_pylist()) == {str(busy)}
    assert result.report["window_share"] == pytest.approx(0.04, abs=0.002)
    assert result.report["recall"] == dict.fromkeys(["estimate", "lower", "upper", "target"])


def test_a_higher_threshold_selects_less(run, tmp_path):
    scene, boxes = planted_scene(tmp_path / "scene.tif", 1024, 20)
    low, high = (run(scene, scorer="msr", threshold=threshold, no_audit=True) for threshold in (3, 1000))
    assert same_boxes(low, boxes) and 0 < low.report["window_share"] < 0.5
    assert high.report["detections"] == high.report["window_share"] == 0


def test_a_budget_that_loses_much_says_so(run, tmp_path):
    scene, _ = planted_scene(tmp_path / "scene.tif", 4096, 1200)
    report = run(scene, scorer="random", budget=0.2).report
    assert report["recall"]["lower"] < report["detections"] / 1200 < report["recall"]["upper"] < 0.9


def test_detections_land_on_the_map(run, tmp_path):
    scene = write(tmp_path / "scene.tif", plant(ground(700, 500), [(600, 100, 640, 120)]))
    run(scene, out=tmp_path / "out")
    layer = geopandas.read_parquet(tmp_path / "out/detections.parquet")
    assert layer.crs.to_epsg() == 32631
    assert layer.total_bounds.tolist() == [500_300, 4_999_940, 500_320, 4_999_950]
    assert layer.loc[:, :"georeferenced"].values.tolist() == [
        [str(scene), "0", 0.9, 600, 100, 640, 120, True]
    ]


@pytest.mark.parametrize(("batch", "batch_size"), [("batch", 1), ("batch", 4), (1, 3), (2, 1)])
def test_an_onnx_model_gets_rgb_and_gives_its_class_names(run, tmp_path, batch, batch_size):
    red, blue = (480, 208, 496, 224), (32, 400, 48, 416)
    scene = write(
        tmp_path / "scene.tif", plant(plant(ground(700, 500), [red], (255, 0, 0)), [blue], (0, 0, 204))
    )
    model = write_yolo(tmp_path / "model.onnx", batch=batch)
    result = run(scene, detector=model, min_score=0.6, batch_size=batch_size)
    assert same_boxes(result, [red, blue])
    assert result.detections["label"].to_pylist() == ["red", "blue"]
    assert result.detections["score"].to_pylist() == pytest.approx([1, 0.8], abs=1e-4)


def test_a_function_sees_the_very_pixels(run, tmp_path):
    pixels = ground(256, 256)

    def checksum(rgb):
        return [[0, 0, 9, 9, (rgb * np.arange(1, 4)).sum(), 0]]

    result = run(write(tmp_path / "scene.tif", pixels), detector=checksum)
    assert result.detections["score"].to_pylist() == [checksum(pixels)[0][4]]


@pytest.mark.parametrize(
    ("function", "message"), [("broken", "out of film"), ("five_columns", "six numbers")]
)
def test_a_failing_detector_leaves_no_result(run, tmp_path, function, message):
    scene = write(tmp_path / "scene.tif", ground(300, 300))
    with pytest.raises(msr_batch.MsrBatchError, match=message):
        run(scene, detector=f"{DETECTORS}:{function}", out=tmp_path / "out")
    assert not list((tmp_path / "out").glob("detections*"))


def test_a_changed_scene_or_detector_is_not_answered_from_old_records(run, tmp_path):
    out, code = tmp_path / "out", tmp_path / "mine.py"
    for seed in (0, 1):
        scene, boxes = planted_scene(tmp_path / "scene.tif", 1024, 10, seed)
        assert same_boxes(run(scene, out=out, **PACKED), boxes)
    for label in (3, 4):
        code.write_text(f"def find(rgb):\n    return [[100, 100, 120, 120, 1, {label}]]\n")
        assert set(run(scene, out=out, detector=f"{code}:find").detections["label"].to_pylist()) == {
            str(label)
        }


def test_files_that_it_did_not_write_are_left_alone(run, tmp_path):
    (tmp_path / "report.json").write_text("mine")
    with pytest.raises(msr_batch.MsrBatchError, match="did not write"):
        run(write(tmp_path / "scene.tif", ground(64, 64)), out=tmp_path)
    assert (tmp_path / "report.json").read_text() == "mine"


def test_python_needs_no_out(run, tmp_path):
    scene, boxes = planted_scene(tmp_path / "scene.tif", 500, 3)
    first, second = run(scene, out=None), run(scene, out=None, classes=[1])
    assert same_boxes(first, boxes) and not len(second.detections)
