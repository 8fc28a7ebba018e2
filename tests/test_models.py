"""Each ONNX layout gives the same box, and what detectors share: caps, classes, devices and plug-ins."""

import numpy as np
import onnxruntime
import pytest
from support.models import write_echo, write_fixed
from support.scenes import DETECTORS, camouflage, ground, plant, same_boxes, scatter, write

import msr_batch
from msr_batch.config import DetectorOptions
from msr_batch.detectors import find_detector

CENTRED, CORNERS, NAMES = [28, 20, 16, 8], [20, 16, 36, 24], "{0: 'car', 1: 'boat'}"
CANVAS = np.full((1, 64, 64, 3), (255, 102, 51), np.uint8)


def rows(count, *filled, at=0):
    values = np.zeros((1, count, len(filled[0])), np.float32)
    values[0, at : at + len(filled)] = filled
    return values


def twice(*rest):
    """The box, and a weaker one beside it that must be suppressed."""
    return [[*CENTRED, *rest], [29, 20, 16, 8, *np.multiply(rest[:2], 0.9), *rest[2:]]]


LAYOUTS = {
    "yolov8": (rows(84, *twice(0.1, 0.8)).transpose(0, 2, 1), {"names": NAMES}),
    "yolov8 with masks": (
        rows(84, *twice(0.1, 0.8, 5, -5)).transpose(0, 2, 1),
        {"names": NAMES, "task": "segment"},
    ),
    "yolov8-obb": (rows(84, *twice(0.1, 0.8, 0.5)).transpose(0, 2, 1), {"task": "obb"}),
    "end2end": (rows(300, [*CORNERS, 0.8, 1]), {"args": "{'nms': True}"}),
    "end2end-obb": (rows(300, [*CENTRED, 0.8, 1, 0.5]), {"end2end": "True", "task": "obb"}),
    "yolov5": (rows(252, *twice(0.8, 0.1, 1)), {}),
    "yolox": (
        rows(84, [0.75, 0.25, 0, np.log(0.5), 0.8, 0.1, 1], at=64 + 5),
        {},
    ),  # stride 16, row 1, column 1
    "rtdetr": (rows(300, [*np.divide(CENTRED, 64), 0.8, 1]), {"head": "RTDETRDecoder"}),
    "rtdetr, older": (
        rows(300, [*np.divide(CENTRED, 64), 0.1, 0.8]),
        {"description": "Ultralytics rt-detr-l model"},
    ),
}


def detect(model, **options):
    return find_detector(str(model), DetectorOptions.parse(**options)).load().detect(CANVAS, 0.25)[0]


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_is_recognised_and_decoded(tmp_path, name):
    output, metadata = LAYOUTS[name]
    found = detect(write_fixed(tmp_path / "model.onnx", {"output0": output}, **metadata))
    np.testing.assert_allclose(found, [[*CORNERS, 0.8, 1] + [0.5] * ("obb" in name)], atol=1e-4)


def test_d_fine_is_known_by_its_inputs_and_outputs(tmp_path):
    outputs = {
        "labels": np.ones((1, 300), np.int64),
        "boxes": rows(300, CORNERS),
        "scores": rows(300, [0.8])[..., 0],
    }
    np.testing.assert_allclose(
        detect(write_fixed(tmp_path / "model.onnx", outputs, takes_sizes=True)), [[*CORNERS, 0.8, 1]]
    )


@pytest.mark.parametrize(
    ("output", "layout"),
    [(rows(300, [*CORNERS, 0.8, 1]), "end2end"), (rows(84, *twice(0.8, 0.1, 1)), "yolox-decoded")],
)
def test_an_ambiguous_layout_is_asked_for(tmp_path, output, layout):
    model = write_fixed(tmp_path / "model.onnx", {"output0": output})
    with pytest.raises(msr_batch.MsrBatchError, match=f"give --layout: {layout} or"):
        detect(model)
    np.testing.assert_allclose(detect(model, layout=layout), [[*CORNERS, 0.8, 1]], atol=1e-4)


def test_pixels_reach_a_model_as_it_asks(tmp_path):
    model = write_echo(tmp_path / "model.onnx")
    np.testing.assert_allclose(detect(model)[0, :3], [1, 0.4, 0.2], atol=1e-6)
    np.testing.assert_allclose(detect(model, channel_order="BGR", pixel_scale=1)[0, :3], [51, 102, 255])
    np.testing.assert_allclose(detect(model, mean="0.5,0.4,0", std=0.1)[0, :3], [5, 0, 2], atol=1e-5)


@pytest.mark.skipif(
    "CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="there may be a GPU"
)
def test_a_gpu_that_is_absent_is_an_error_here_or_on_the_workers(run, tmp_path):
    scene, model = write(tmp_path / "scene.tif", ground(64, 64)), write_echo(tmp_path / "model.onnx")
    with pytest.raises(msr_batch.MsrBatchError, match="needs a GPU"):
        msr_batch.run(scene, detector=model, device="cuda", out=tmp_path / "out")
    with pytest.raises(msr_batch.MsrBatchError, match=r"the worker .* needs a GPU"):
        run(scene, detector=model, input_size=None, device="cuda")


def test_nothing_is_lost_to_a_models_cap_on_boxes(run, tmp_path):
    boxes = scatter(400, 300, 250, side=7, spacing=16)
    assert same_boxes(
        run(
            write(tmp_path / "scene.tif", plant(ground(400, 300), boxes)),
            detector=f"{DETECTORS}:twenty_squares",
        ),
        boxes,
    )


def test_classes_are_chosen_by_name_or_number(run, tmp_path):
    boxes = scatter(400, 300, 6)
    camouflage(pixels := plant(ground(400, 300), boxes[:2]), boxes[2:])
    scene, detector = write(tmp_path / "scene.tif", pixels), f"{DETECTORS}:squares_and_camouflage"
    assert same_boxes(run(scene, detector=detector, classes="Camouflaged"), boxes[2:])
    assert same_boxes(run(scene, detector=detector, classes=[0]), boxes[:2])
    with pytest.raises(msr_batch.MsrBatchError, match="did you mean square"):
        run(scene, detector=detector, classes="sqare")


def test_other_packages_can_register_detectors_and_scorers(tmp_path, monkeypatch):
    (tmp_path / "theirs-1.dist-info").mkdir()
    (tmp_path / "theirs-1.dist-info/METADATA").write_text("Name: theirs\nVersion: 1")
    (tmp_path / "theirs-1.dist-info/entry_points.txt").write_text(
        "[msr_batch.detectors]\nspots = theirs:squares\n[msr_batch.scorers]\nredness = theirs:redness"
    )
    (tmp_path / "theirs.py").write_text(f"{DETECTORS.read_text()}\nredness = lambda rgb: rgb[..., 0] > 150")
    monkeypatch.syspath_prepend(tmp_path)
    boxes = scatter(900, 900, 5)
    scene = write(tmp_path / "scene.tif", plant(ground(900, 900), boxes))
    result = msr_batch.run(
        scene, detector="spots", scorer="redness", threshold=0.05, no_audit=True, out=tmp_path / "out"
    )
    assert same_boxes(result, boxes) and result.report["window_share"] < 0.1
