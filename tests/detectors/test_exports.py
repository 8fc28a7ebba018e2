"""The decoders against Ultralytics' own predictions, on models that it exports in its own environment."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.rows import as_rows

from msr_batch.config import DetectorOptions
from msr_batch.detections import boxes, predictions
from msr_batch.detectors import find_detector

MODELS = ["raw", "dynamic", "nms", "obb", "end2end", "end2end-obb", "rtdetr"]


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    if not (python := os.environ.get("MSR_BATCH_ULTRALYTICS")):
        pytest.skip("MSR_BATCH_ULTRALYTICS does not name a Python that has Ultralytics")
    folder, here = tmp_path_factory.mktemp("exports"), Path(__file__).parents[1]
    env = {
        "YOLO_OFFLINE": "true",
        "YOLO_AUTOINSTALL": "false",
        "YOLO_CONFIG_DIR": str(folder),
        "PYTHONPATH": str(here.parent),
    }
    subprocess.run(
        [python, here / "support/export_ultralytics.py", *MODELS, "nms-dynamic"],
        cwd=folder,
        env=os.environ | env,
        check=True,
    )
    return folder


def shares_matched(ours, theirs):
    """Same class, score and corners."""
    ours, theirs = (
        np.c_[predictions.envelopes(predictions.from_rows(rows)), 100 * rows[:, 4:6]]
        for rows in (ours, theirs)
    )
    same = np.abs(ours[:, None] - theirs[None]).max(axis=2) < 0.5
    assert len(theirs) >= 5 and boxes.area(theirs[:, :4]).min() > 0
    return same.any(axis=1).mean(), same.any(axis=0).mean()


@pytest.mark.parametrize("name", MODELS)
def test_an_export_gives_the_boxes_that_ultralytics_predicts(exports, name):
    with np.load(exports / f"{name}.npz") as saved:
        image, theirs, threshold = saved["image"], saved["rows"], float(saved["threshold"])
    detector = find_detector(str(exports / f"{name}.onnx"), DetectorOptions()).load()
    [ours] = map(as_rows, detector.detect(image[None], threshold))
    if ours.shape[1] == 6 and name != "rtdetr":
        ours[:, :4] = ours[:, :4].clip(0, len(image))
    # Ultralytics suppresses turned boxes by another measure of overlap, which keeps fewer.
    ours_matched, theirs_matched = shares_matched(ours, theirs)
    assert theirs_matched >= (0.9 if name == "obb" else 1) and ours_matched >= (0.5 if name == "obb" else 1)
    assert detector.labels == {0: "car", 1: "boat"}


def test_an_export_with_suppression_answers_for_any_batch_and_any_score(exports):
    with np.load(exports / "nms.npz") as saved:
        image, theirs, threshold = saved["image"], saved["rows"], float(saved["threshold"])
    detector = find_detector(str(exports / "nms-dynamic.onnx"), DetectorOptions()).load()
    assert detector.min_score == 0.9 > threshold
    for _ in range(2):
        for ours in map(as_rows, detector.detect(np.stack([image] * 3), threshold)):
            ours[:, :4] = ours[:, :4].clip(0, len(image))
            assert shares_matched(ours, theirs) == (1, 1)


@pytest.mark.parametrize("name", ["raw", "obb"])
def test_a_pt_file_gives_them_too(exports, name):
    with np.load(exports / f"{name}.npz") as saved:
        assert shares_matched(as_rows(saved["through_pt"]), saved["rows"]) == (1, 1)
