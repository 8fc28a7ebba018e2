"""The decoders against Ultralytics' own predictions, on models that it exports in its own environment."""

import pickle

import numpy as np
import pytest
from support.peers import run_with_peers
from support.rows import as_rows, same_outlines, twins

from msr_batch.config import DetectorOptions
from msr_batch.detections import boxes, predictions
from msr_batch.detectors import find_detector

BOXES = ["raw", "dynamic", "nms", "obb", "end2end", "end2end-obb", "rtdetr"]
MASKS = ["seg", "seg-nms", "seg-end2end"]


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    run_with_peers("export_ultralytics.py", folder, *BOXES, *MASKS, "pose", "nms-dynamic")
    return folder


def noted(exports, name):
    return pickle.loads((exports / f"{name}.pickle").read_bytes())


def load(exports, name):
    return find_detector(str(exports / f"{name}.onnx"), DetectorOptions()).load()


def shares_matched(ours, theirs):
    """Same class, score and corners."""
    ours, theirs = (
        np.c_[predictions.envelopes(predictions.from_rows(rows)), 100 * rows[:, 4:6]]
        for rows in (ours, theirs)
    )
    same = np.abs(ours[:, None] - theirs[None]).max(axis=2) < 0.5
    assert len(theirs) >= 5 and boxes.area(theirs[:, :4]).min() > 0
    return same.any(axis=1).mean(), same.any(axis=0).mean()


@pytest.mark.parametrize("name", BOXES)
def test_an_export_gives_the_boxes_that_ultralytics_predicts(exports, name):
    saved, detector = noted(exports, name), load(exports, name)
    image, theirs = saved["image"], saved["rows"]
    [ours] = map(as_rows, detector.detect(image[None], saved["threshold"]))
    if ours.shape[1] == 6 and name != "rtdetr":
        ours[:, :4] = ours[:, :4].clip(0, len(image))
    # Ultralytics suppresses turned boxes by another measure of overlap, which keeps fewer.
    ours_matched, theirs_matched = shares_matched(ours, theirs)
    assert theirs_matched >= (0.9 if name == "obb" else 1) and ours_matched >= (0.5 if name == "obb" else 1)
    assert detector.labels == {0: "car", 1: "boat"}


def test_an_export_with_suppression_answers_for_any_batch_and_any_score(exports):
    saved, detector = noted(exports, "nms"), load(exports, "nms-dynamic")
    image, theirs, threshold = saved["image"], saved["rows"], saved["threshold"]
    assert detector.min_score == 0.9 > threshold
    for _ in range(2):
        for ours in map(as_rows, detector.detect(np.stack([image] * 3), threshold)):
            ours[:, :4] = ours[:, :4].clip(0, len(image))
            assert shares_matched(ours, theirs) == (1, 1)


@pytest.mark.parametrize("name", MASKS)
def test_an_export_gives_the_masks_that_ultralytics_predicts(exports, name):
    saved = noted(exports, name)
    [ours] = load(exports, name).detect(saved["image"][None], saved["threshold"])
    assert same_outlines(twins(ours, saved["rows"]), saved["masks"])


def test_an_export_gives_the_key_points_that_ultralytics_predicts(exports):
    saved = noted(exports, "pose")
    [ours] = load(exports, "pose").detect(saved["image"][None], saved["threshold"])
    keypoints = np.stack(twins(ours, saved["rows"])["keypoints"]).clip(0, len(saved["image"]))
    np.testing.assert_allclose(keypoints, saved["keypoints"], atol=0.01)


@pytest.mark.parametrize("way", ["file", "copy", "object", "function", "function that passes RGB on"])
def test_the_weights_give_them_too(exports, way):
    for name in ("raw", "obb"):
        assert shares_matched(as_rows(noted(exports, name)[way]), noted(exports, name)["rows"]) == (1, 1)
    saved = noted(exports, "seg")
    assert same_outlines(twins(saved[way], saved["rows"]), saved["masks"])
    saved = noted(exports, "pose")
    keypoints = np.stack(twins(saved[way], saved["rows"])["keypoints"])
    np.testing.assert_allclose(keypoints, saved["keypoints"], atol=0.01)
