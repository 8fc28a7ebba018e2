"""Each ONNX layout gives the same box, and what detectors share: caps, classes, devices and plug-ins."""

from unittest import mock

import numpy as np
import onnxruntime
import pytest
from support.models import write_echo, write_fixed, write_forgetful, write_suppressing
from support.rows import as_rows
from support.scenes import DETECTORS, camouflage, ground, plant, same_boxes, scatter, write

import msr_batch
from msr_batch.config import DetectorOptions
from msr_batch.detectors import find_detector

pytestmark = pytest.mark.usefixtures("unstored")
CENTRED, CORNERS, NAMES = [28, 20, 16, 8], [20, 16, 36, 24], "{0: 'car', 1: 'boat'}"
CANVAS = np.full((1, 64, 64, 3), (255, 102, 51), np.uint8)
PLAIN = {"channel_order": "rgb", "pixel_scale": 255}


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
    detector = find_detector(str(model), DetectorOptions.parse(**options)).load()
    return as_rows(detector.detect(CANVAS, 0.25)[0])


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
    with pytest.raises(msr_batch.MsrBatchError, match=f"give --layout: (.* or )?{layout}"):
        detect(model)
    np.testing.assert_allclose(detect(model, layout=layout), [[*CORNERS, 0.8, 1]], atol=1e-4)


def test_only_layouts_that_fit_are_advised(tmp_path):
    for output, advice in [
        (rows(300, [*CORNERS, 0.8, 1]), "give --layout: end2end$"),
        (rows(300, [*np.divide(CENTRED, 64), 0.8, 1]), "give --layout: rtdetr$"),
        (rows(300, [*CORNERS, 0.8]), "in no known layout$"),
    ]:
        with pytest.raises(msr_batch.MsrBatchError, match=advice):
            detect(write_fixed(tmp_path / "model.onnx", {"output0": output}))


@pytest.mark.parametrize(
    ("name", "stated", "layout"),
    [
        ("end2end", False, "yolov5"),  # which would take class 0 for a score
        ("end2end", False, "rtdetr"),
        ("rtdetr", False, "end2end"),
        ("rtdetr, older", False, "end2end"),
        ("yolov5", False, "end2end"),
        ("yolov8-obb", True, "yolov8"),
        ("yolov8 with masks", True, "yolov8-obb"),
    ],
)
def test_a_wrong_layout_is_refused(tmp_path, name, stated, layout):
    output, metadata = LAYOUTS[name]
    model = write_fixed(tmp_path / "model.onnx", {"output0": output}, **metadata if stated else {})
    with pytest.raises(msr_batch.MsrBatchError, match=f"(not|layout) {layout}"):
        detect(model, layout=layout)


def test_rf_detr_gives_logits(tmp_path):
    logits = rows(300, [0, 9 + np.log(4), 0]) - 9
    model = write_fixed(tmp_path / "m.onnx", {"dets": rows(300, np.divide(CENTRED, 64)), "labels": logits})
    np.testing.assert_allclose(detect(model), [[*CORNERS, 0.8, 1]], atol=1e-4)


@pytest.mark.parametrize("classes", [4, 91])
def test_rf_detr_has_cocos_category_ids_only_if_it_has_as_many_classes(tmp_path, classes):
    model = write_fixed(tmp_path / "m.onnx", {"dets": rows(9, CENTRED), "labels": rows(9, [0] * classes)})
    assert find_detector(str(model), DetectorOptions()).load().counts_from_one == (classes == 91)


@pytest.mark.parametrize(
    ("dets", "expected"),
    [([*CORNERS, 0.8], [*CORNERS, 0.8, 7]), ([*CENTRED, 0.5, 0.8], [*CORNERS, 0.8, 7, 0.5])],
)
def test_mmdeploy_gives_upright_or_turned_boxes(tmp_path, dets, expected):
    labels = np.int64([[7] + [-1] * 99])
    model = write_fixed(tmp_path / "model.onnx", {"dets": rows(100, dets), "labels": labels})
    np.testing.assert_allclose(detect(model, **PLAIN), [expected], atol=1e-4)
    with pytest.raises(msr_batch.MsrBatchError, match="in the layout mmdeploy, not rtdetr"):
        detect(model, layout="rtdetr")


@pytest.mark.parametrize("label", [2**31 + 5, -3])
def test_a_models_class_out_of_range_is_refused(tmp_path, label):
    outputs = {"dets": rows(1, [*CORNERS, 0.8]), "labels": np.int64([[label]])}
    with pytest.raises(msr_batch.MsrBatchError, match=f"the class {label}, which is not"):
        detect(write_fixed(tmp_path / "model.onnx", outputs), **PLAIN)


def test_pixels_reach_a_model_as_it_asks(tmp_path):
    def seen(model, **options):
        return detect(model, **options)[0, :3] - [20, 20, 40]

    model = write_echo(tmp_path / "model.onnx")
    np.testing.assert_allclose(seen(model), [1, 0.4, 0.2], atol=1e-5)
    np.testing.assert_allclose(seen(model, channel_order="BGR", pixel_scale=51), [1, 2, 5], atol=1e-5)
    np.testing.assert_allclose(seen(model, mean="0.5,0.4,0", std=0.1), [5, 0, 2], atol=1e-5)

    model = write_echo(tmp_path / "mmdeploy.onnx", labels=[[0]])
    with pytest.raises(msr_batch.MsrBatchError, match="give --channel-order, --mean and --std"):
        detect(model)
    np.testing.assert_allclose(seen(model, channel_order="bgr", mean=51, std=51), [0, 1, 4], atol=1e-5)
    np.testing.assert_allclose(seen(model, channel_order="rgb", mean=0.2, std=0.2), [4, 1, 0], atol=1e-5)


@pytest.mark.parametrize(("places", "later_calls"), [(1, 6), (3, 2), (99, 1)])
def test_a_batch_gives_what_single_inputs_give(tmp_path, places, later_calls):
    model = write_forgetful(tmp_path / "model.onnx", places)
    detector = find_detector(str(model), DetectorOptions()).load()
    # The first two batches cannot show the fault as they stand.
    for levels in ([0] * 6, [204, 0, 0, 0, 0, 0], *[[102, 0, 153, 204, 255, 102]] * 3):
        canvases = np.uint8(levels)[:, None, None, None] + np.zeros_like(CANVAS)
        with mock.patch.object(detector, "_run", wraps=detector._run) as calls:
            scores = [found["score"].sum() for found in detector.detect(canvases, 0.25)]
        np.testing.assert_allclose(scores, np.divide(levels, 255), atol=1e-3)
    assert calls.call_count == later_calls


def test_a_built_in_threshold_is_the_default_and_can_be_lowered(tmp_path):
    model = write_suppressing(tmp_path / "model.onnx", 0.5)
    detector = find_detector(str(model), DetectorOptions.parse(**PLAIN)).load()
    assert (detector.min_score, detector.most_boxes) == (0.5, 100)
    found = [detector.detect(CANVAS, least)[0]["label"].tolist() for least in (0.5, 0.3, 0.05)]
    assert found == [[0], [0, 1], [0, 1, 2]]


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
