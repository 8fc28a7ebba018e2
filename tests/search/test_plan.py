"""The plan: a fast copy, a thin overlap and selection, each only where it pays and keeps the answers."""

import shlex
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import onnx
import pytest
from support.models import write_convolutional
from support.scenes import DETECTORS, ground, plant, planted_scene, same_boxes, scatter, share_found, write

from msr_batch.config import DetectorOptions
from msr_batch.detectors import find_detector
from msr_batch.detectors.operations import reference_ms
from msr_batch.scorers.profile import Profile
from msr_batch.search.audit import GiveUp
from msr_batch.search.drift import Drift
from msr_batch.search.pilot import run_pilot
from msr_batch.search.recall import AuditSample

SIDE = 3072
needs_openvino = pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is for x86 processors")


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    """Many squares, each on a cell of the convolutional model."""
    places = np.random.default_rng(0).choice(64 * 64, 2500, replace=False)
    corners = 48 * np.column_stack(np.divmod(places, 64))
    boxes = np.hstack([corners, corners + 16])
    return write(tmp_path_factory.mktemp("cells") / "scene.tif", plant(ground(SIDE, SIDE), boxes)), boxes


@needs_openvino
def test_dense_objects_get_a_fast_copy_and_large_inputs_with_a_thin_overlap(run, cells, tmp_path):
    model = write_convolutional(tmp_path / "model.onnx")
    result = run(cells[0], detector=model, input_size=None, precision="int8")
    assert same_boxes(result, cells[1]) and "in int8" in str(result)
    plan = {"precision": "int8", "skips": False, "thin": True, "input_size": [576, 576], "overlap": 32}
    plan["score_shift"] = 0
    assert result.report["plan"] == plan and result.report["recall"]["lower"] > 0.95

    again = run(cells[0], detector=model, input_size=None, profile=result.out, seed=1)
    assert "precision" not in Profile.read(result.out).settings
    assert Profile.read(again.out).calibration == Profile.read(result.out).calibration is not None


@needs_openvino
def test_a_model_that_suffers_gets_no_copy(run, cells, tmp_path):
    model = write_convolutional(tmp_path / "model.onnx", outlier=1e4)
    result = run(cells[0], detector=model, precision="int8")
    assert same_boxes(result, cells[1]) and result.report["plan"]["precision"] == "exact"
    assert "in int8 gave other answers" in str(result)


@pytest.mark.parametrize("setting", [{"precision": "exact"}, {"recall": 1}])
def test_the_copy_can_be_turned_off(run, cells, tmp_path, setting):
    report = run(cells[0], detector=write_convolutional(tmp_path / "model.onnx"), **setting).report
    assert report["plan"]["precision"] == "exact" and "quicker copy" not in report["stage_seconds"]


@needs_openvino
def test_openvino_is_imported_without_its_telemetry():
    code = "import sys, msr_batch.detectors.low_precision; print([m for m in sys.modules.values() if m])"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "'openvino'" in loaded and "openvino_telemetry" not in loaded


def test_operations_are_counted_for_the_input(tmp_path):
    model = write_convolutional(tmp_path / "model.onnx").read_bytes()
    small, large = (reference_ms(model, {"images": (1, 3, side, side)}) for side in (256, 512))
    assert large == pytest.approx(4 * small) and small > 0


@pytest.mark.parametrize(("side", "count", "spacing"), [(12, 9000, 51), (40, 2700, 101)])
def test_a_thin_overlap_finds_objects_on_its_seams_once_and_whole(run, tmp_path, side, count, spacing):
    boxes = scatter(6144, 6144, count, side=side, spacing=spacing)
    scene = write(tmp_path / "scene.tif", plant(ground(6144, 6144), boxes))
    result = run(scene, input_size=640)
    assert same_boxes(result, boxes) and result.report["detector_share"] < 0.95
    assert result.report["plan"]["thin"]


def test_a_cheap_detector_is_timed_and_run_on_every_slice_once(run, tmp_path):
    scene, boxes = planted_scene(tmp_path / "scene.tif", SIDE, 700)
    result = run(scene, detector_ms=None)
    report, words = result.report, shlex.split(result.report["command"])
    assert same_boxes(result, boxes) and report["exhaustive"] and report["detector_share"] == 1
    assert float(words[words.index("--detector-ms") + 1]) == report["settings"]["detector_ms"] > 0


def test_weak_boxes_that_packing_loses_are_noticed_and_settled(run, tmp_path):
    boxes = scatter(5760, 5760, 1000)
    pixels = plant(plant(ground(5760, 5760), boxes), boxes[:70], (210, 200, 200))
    result = run(write(tmp_path / "scene.tif", pixels), detector=f"{DETECTORS}:distracted", min_score=0.25)
    assert result.report["plan"]["skips"] and result.report["canvases"]["exact recheck"] > 0
    assert share_found(result, boxes) >= max(0.99, result.report["recall"]["lower"])


@pytest.mark.parametrize("shift", [0, 0.1, 0.3])
def test_the_net_loss_of_weak_boxes_is_estimated_and_bounded_under_noise(shift):
    rng, errors, held = np.random.default_rng(0), [], []
    for _ in range(300):
        exact = rng.uniform(-3, 6, 3000)
        cheap = exact - shift + rng.normal(0, 0.25, len(exact))
        audited, elsewhere = np.arange(150), np.arange(150, len(exact))
        near = audited[np.abs(exact + cheap)[audited] / 2 < 1.1]
        sample = AuditSample(2000, np.zeros(100), drift=Drift((exact - cheap)[near], cheap[elsewhere]))
        truth = max((exact[elsewhere] >= 0).sum() - (cheap[elsewhere] >= 0).sum(), 0)
        errors.append(sample.still_missing - truth)
        held.append(truth <= sample.most_missing(0.04))
    assert abs(np.mean(errors)) < 5 and np.mean(held) >= 0.95


def test_a_place_like_no_other_is_searched_and_every_class_is_listed(run, tmp_path):
    squares, decoys = np.split(scatter(5760, 5760, 1400, spacing=48), 2)
    pixels = plant(plant(ground(5760, 5760), decoys, (150, 150, 255)), squares)
    pixels[2000:2300, 3000:3300] = (10, 30, 90)
    squares = squares[((squares[:, 2:] < (3000, 2000)) | (squares[:, :2] > (3300, 2300))).any(axis=1)]
    boats = scatter(300, 300, 100, side=6, spacing=24) + np.array([3000, 2000] * 2)
    scene = write(tmp_path / "scene.tif", plant(pixels, boats, (20, 230, 90)))
    result = run(scene, detector=f"{DETECTORS}:squares_and_boats")
    assert result.report["plan"]["skips"] and share_found(result, boats) >= 0.95
    classes = {each["label"]: each for each in result.report["classes"]}
    assert classes["bridge"]["detections"] == 0 and classes["bridge"]["recall"]["estimate"] is None


@needs_openvino
@pytest.mark.parametrize("pixels", [{}, {"channel_order": "bgr", "mean": "0,0.1,0.2", "std": "1,2,0.7"}])
def test_a_copy_scales_its_pixels_as_the_model_does(tmp_path, pixels):
    from msr_batch.detectors.low_precision import calibrate

    exact = find_detector(
        str(write_convolutional(tmp_path / "model.onnx")), DetectorOptions.parse(**pixels)
    ).load()
    canvas = plant(ground(256, 256), [(32, 64, 48, 80)], (200, 90, 185))
    copy = exact.fast_copy(exact.size_xy, calibrate(exact.model, [exact.inputs_for(canvas)]))
    ([wanted],), ([found],) = (each.detect(canvas[None], 0.1) for each in (exact, copy))
    assert 0.2 < wanted["score"] < 0.8 and found["score"] == pytest.approx(wanted["score"], abs=0.03)
    assert (found["box"] == wanted["box"]).all()


@needs_openvino
def test_giving_up_on_crops_loses_none_of_the_slices_that_a_copy_had_seen(run, cells, tmp_path, monkeypatch):
    def give_up(search, goal):
        run_pilot(search)
        assert not search.log.crops["exact"][search.done].any()
        return GiveUp("of a test", disturbed=True)

    monkeypatch.setattr("msr_batch.commands.run._choose_scorer", give_up)
    model = write_convolutional(tmp_path / "model.onnx")
    result = run(cells[0], detector=model, precision="int8", scorer="tuned", overlap=64)
    assert same_boxes(result, cells[1]) and not result.report["exhaustive"]


def test_chips_that_cannot_share_an_input_get_no_thin_overlap(run, tmp_path):
    scenes = [
        planted_scene(tmp_path / f"{seed}.tif", 200, 60, seed, side=8, spacing=24)[0] for seed in range(60)
    ]
    report = run(scenes).report
    assert report["exhaustive"] and report["detector_share"] == 1


def test_one_crowded_place_is_not_taken_for_a_crowded_scene(run, tmp_path):
    boxes = scatter(128, 128, 100, side=6, spacing=12) + 32
    scene = write(tmp_path / "scene.tif", plant(ground(1536, 1536), boxes))
    assert {run(scene, seed=seed).report["detector_share"] for seed in range(8)} == {1}


def test_a_model_that_fails_on_a_larger_input_gets_its_own_size(run, cells, tmp_path):
    model = onnx.load(write_convolutional(tmp_path / "model.onnx"))
    [flat] = (each for each in model.graph.initializer if each.name == "flat")
    flat.CopyFrom(onnx.numpy_helper.from_array(np.array([1, 5, 256]), "flat"))
    onnx.save(model, tmp_path / "model.onnx")
    result = run(cells[0], detector=tmp_path / "model.onnx", input_size=None, precision="exact")
    assert same_boxes(result, cells[1]) and result.report["plan"]["input_size"] == [256, 256]


def test_a_much_higher_recall_does_not_build_on_a_thin_overlap(run, cells, tmp_path):
    assert run(cells[0], out=tmp_path).report["plan"]["thin"]
    assert not run(cells[0], out=tmp_path, recall=0.999).report["plan"]["thin"]


def test_a_small_shift_of_the_scores_is_taken_out(run, tmp_path):
    boxes, pixels = scatter(SIDE * 2, SIDE * 2, 1500), ground(SIDE * 2, SIDE * 2)
    for box, red in zip(boxes, np.random.default_rng(0).integers(202, 255, len(boxes)), strict=True):
        plant(pixels, [box], (red, 240, 230))
    scene, settings = (
        write(tmp_path / "scene.tif", pixels),
        {"detector": f"{DETECTORS}:graded", "min_score": 0.5},
    )
    result, everything = run(scene, **settings), run(scene, **settings, recall=1)
    assert (
        0.08 < result.report["plan"]["score_shift"] < 0.16
        and "exact recheck" not in result.report["canvases"]
    )
    assert 0.99 <= result.report["detections"] / everything.report["detections"] <= 1.02
