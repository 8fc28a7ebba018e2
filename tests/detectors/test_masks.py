"""Masks that are decoded inside each box are those of the whole input, whichever way the model is run."""

from importlib.util import find_spec

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from support.models import write_convolutional, write_fixed
from support.rows import same_outlines
from support.scenes import ground, plant, write

from msr_batch.config import DetectorOptions
from msr_batch.detections.predictions import from_rows
from msr_batch.detectors import find_detector, masks

CANVAS = np.zeros((1, 64, 64, 3), np.uint8)
CORNERS, CENTRED = [16, 16, 48, 40], [32, 28, 32, 24]
LEFT = np.float32(np.arange(16) < 8)[None].repeat(16, 0) - 0.5  # logits of the input's left half
PROTOTYPES = np.stack([LEFT, *[-LEFT] * 31])[None]
WEIGHTS = [1] + [0] * 31


@given(st.integers(0, 2**32 - 1), st.sampled_from([(96, 64), (90, 70), (50, 33)]))
def test_a_mask_is_the_whole_enlarged_grid_cut_to_its_box(seed, size_xy):
    random = np.random.default_rng(seed)
    prototypes, weights = random.normal(size=(3, 16, 24)).astype("f4"), random.normal(size=(6, 3))
    corners = np.sort(random.uniform(-10, 100, (6, 2, 2)), axis=1).reshape(6, 4)
    corners[0] = [-1, -1, 200, 200]
    found = from_rows(np.column_stack([corners, np.ones((6, 2))]))
    masks.from_prototypes(found, weights, prototypes, size_xy)
    y, x = np.indices(size_xy[::-1]) + 0.5
    whole = [
        (cv2.resize(logits, size_xy) > 0) & (x >= x0) & (x < x1) & (y >= y0) & (y < y1)
        for logits, (x0, y0, x1, y1) in zip(np.tensordot(weights, prototypes, 1), corners, strict=True)
    ]
    assert same_outlines(found, whole)


def second(count, row):
    """After a first that is empty, so that a mask must be taken from the right place."""
    rows = np.zeros((1, count, *np.shape(row)), np.float32)
    rows[0, 1] = row
    return rows


MMDEPLOY = {"dets": second(9, [*CORNERS, 0.8]), "labels": np.zeros((1, 9), np.int64)}
PLAIN = {"channel_order": "rgb", "pixel_scale": 255}
EXPORTS = {
    "YOLOv5": ({"output0": second(252, [*CENTRED, 0.8, 1, *WEIGHTS]), "output1": PROTOTYPES}, {}),
    "YOLOv8 with no metadata": (
        {"output0": second(84, [*CENTRED, 0.8, *WEIGHTS]).transpose(0, 2, 1), "output1": PROTOTYPES},
        {},
    ),
    "RF-DETR": (
        {"dets": second(9, np.divide(CENTRED, 64)), "labels": second(9, [12]) - 9, "masks": second(9, LEFT)},
        {},
    ),
    "MMDeploy, in each box": (MMDEPLOY | {"masks": second(9, LEFT + 0.5)}, PLAIN),
    "MMDeploy, pasted": (
        MMDEPLOY | {"masks": second(9, np.pad(np.ones((24, 16)), [(16, 24), (16, 32)]))},
        PLAIN,
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_each_family_of_exports_gives_its_masks(tmp_path, name):
    outputs, options = EXPORTS[name]
    model = write_fixed(tmp_path / "model.onnx", outputs)
    detector = find_detector(str(model), DetectorOptions.parse(**options)).load()
    [[found]] = detector.detect(CANVAS, 0.25)
    assert found["box"].tolist() == CORNERS and found["outline"].equals(shapely.box(16, 16, 32, 40))
    assert detector.class_count == (1 if "YOLO" in name else None)


@pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is for x86 processors")
def test_a_fast_copy_with_larger_inputs_gives_the_same_outlines(run, tmp_path):
    corners = 48 * np.column_stack(np.divmod(np.random.default_rng(0).choice(64 * 64, 2500, False), 64))
    pixels = plant(ground(3072, 3072), np.hstack([corners, corners + 16]))
    for x, y in corners:
        pixels[y : y + 16, x : x + 16, 1] = 0
        pixels[y + 4 : y + 12, x + 4 : x + 12, 1] = 255
    model = write_convolutional(tmp_path / "model.onnx", masks=True)
    result = run(write(tmp_path / "scene.tif", pixels), detector=model, input_size=None, precision="int8")
    assert (result.report["plan"]["precision"], result.report["plan"]["input_size"]) == ("int8", [576, 576])
    found = result.to_geodataframe()
    assert len(found) == len(corners) and (shapely.get_num_interior_rings(found.geometry) == 1).all()
    shares = shapely.area(found.geometry) / shapely.area(shapely.envelope(found.geometry))
    assert 0.75 <= shares.min() <= shares.max() < 0.8  # enlarging rounds the corners of the hole


def test_no_outline_is_lost_to_a_models_cap_on_boxes(run, tmp_path):
    def twenty_shapes(rgb):
        count, numbers = cv2.connectedComponents((rgb[..., 0] > 200).astype(np.uint8))
        return {"masks": numbers == np.arange(1, min(count, 21))[:, None, None]}

    twenty_shapes.most_boxes, pixels = 20, ground(256, 256)
    for y, x in 24 * np.indices((9, 9)).reshape(2, -1).T + 20:
        pixels[y : y + 12, x : x + 6, 0] = pixels[y : y + 6, x : x + 12, 0] = 255
    outlines = run(write(tmp_path / "scene.tif", pixels), detector=twenty_shapes).to_geodataframe().geometry
    shares = shapely.area(outlines) / shapely.area(shapely.envelope(outlines))
    np.testing.assert_allclose(shares, [0.75] * 81, atol=0.01)
