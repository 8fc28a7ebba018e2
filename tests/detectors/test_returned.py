"""A function may answer as the usual libraries' models do, and may ask for batches."""

import numpy as np
import pytest
import shapely
from support.rows import as_rows
from support.scenes import DETECTORS, ground, plant, same_boxes, scatter, write

import msr_batch
from msr_batch.config import DetectorOptions
from msr_batch.detections import predictions
from msr_batch.detectors import find_detector

ROWS = np.array([[10, 20, 40, 30, 0.9, 2], [5, 5, 9, 9, 0.1, 0], [50, 8, 60, 44, 0.6, 1]])
PARTS = {"boxes": ROWS[:, :4], "scores": ROWS[:, 4], "labels": ROWS[:, 5].astype(int)}
MASKS = np.zeros((3, 64, 96), bool)
for mask, (x0, y0, x1, y1) in zip(MASKS, ROWS[:, :4].astype(int), strict=True):
    mask[y0:y1, x0:x1] = True
    mask[y0 + 2 : y1 - 2, x0 + 2 : x1 - 2] = False
FRAMES = [box - box.buffer(-2) for box in shapely.box(*ROWS[::2, :4].T)]


def load(function, **options):
    return find_detector(function, DetectorOptions.parse(input_size=(96, 64), **options)).load()


def read(answer):
    return load(lambda rgb: answer).detect(np.zeros((1, 64, 96, 3), np.uint8), 0.5)[0]


@pytest.mark.parametrize(
    "answer",
    [
        PARTS | {"masks": MASKS},
        [PARTS | {"masks": np.where(MASKS, 0.7, 0.3)[:, None]}],
        {key: values.tolist() for key, values in PARTS.items()} | {"masks": list(MASKS * np.uint8(255))},
        PARTS | {"boxes": None, "masks": MASKS},
    ],
)
def test_a_dict_gives_boxes_and_outlines(answer):
    found = read(answer)
    np.testing.assert_array_equal(as_rows(found), ROWS[::2])
    assert shapely.equals(found["outline"], FRAMES).all()


def test_points_and_key_points():
    found = read({"points": ROWS[:, :2], "scores": ROWS[:, 4]})
    assert shapely.get_coordinates(found["outline"]).tolist() == ROWS[::2, :2].tolist()
    assert read({"points": [[3.5, 4]]})[["score", "label"]].tolist() == [(1, 0)]
    keypoints = np.arange(18.0).reshape(3, 2, 3)
    np.testing.assert_array_equal([*read(PARTS | {"keypoints": keypoints})["keypoints"]], keypoints[::2])


@pytest.mark.parametrize(
    "answer", [{"boxes": [], "scores": [], "labels": []}, {"points": []}, {"masks": MASKS * False}, []]
)
def test_nothing_found(answer):
    assert not len(read(answer))


def test_the_detections_of_supervision():
    sv = pytest.importorskip("supervision")
    found = read(sv.Detections(PARTS["boxes"], MASKS, PARTS["scores"], PARTS["labels"]))
    np.testing.assert_array_equal(as_rows(found), ROWS[::2])
    assert shapely.equals(found["outline"], FRAMES).all()
    assert not len(read(sv.Detections.empty())) and len(read(sv.Detections(PARTS["boxes"]))) == 3

    turned = predictions.from_rows(np.array([[20, 20, 50, 30, 1, 0, 0.4]]))
    data = {"xyxyxyxy": predictions.corners(turned)}
    found = read(sv.Detections(predictions.envelopes(turned), data=data))
    np.testing.assert_allclose(as_rows(found), as_rows(turned))


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        (None, "must return rows"),
        ({"bboxes": ROWS[:, :4]}, "must return rows"),
        ({"boxes": None}, "must return rows"),
        ({"boxes": 3}, "boxes of shape"),
        (ROWS[:, :4], "must return rows"),
        ([PARTS, PARTS], "must return rows"),
        (PARTS | {"boxes": ROWS}, r"boxes of shape \(3, 6\), and not \(3, 4\)"),
        (PARTS | {"scores": [0.9]}, "scores of shape"),
        (PARTS | {"scores": [0.9, np.nan, 1]}, "scores that are not finite"),
        (PARTS | {"labels": ["car", "bus", "van"]}, "labels that are not numbers"),
        (PARTS | {"labels": [0.5, 0, 0]}, "the class 0.5"),
        (PARTS | {"masks": MASKS[:2]}, "2 masks for 3 boxes"),
        (PARTS | {"masks": MASKS[:, :28, :28]}, r"a mask has the input's, \(64, 96\)"),
        (PARTS | {"keypoints": np.zeros((3, 6))}, "keypoints of shape"),
        (PARTS | {"boxes": ROWS[:, [2, 3, 0, 1]]}, "ends before it starts"),
        ({"points": [[0.2, 0.3], [0.9, 0.1], [0.5, 0.5]]}, "shares of the input"),
    ],
)
def test_an_answer_that_cannot_be_read_is_refused(answer, fault):
    with pytest.raises(msr_batch.MsrBatchError, match=fault):
        read(answer)


def test_a_function_that_asks_for_batches_gets_them(run, tmp_path):
    boxes, log = scatter(900, 700, 30), tmp_path / "sizes"
    (tmp_path / "mine.py").write_text(
        f"{DETECTORS.read_text()}\n"
        "def find(batch):\n"
        f"    print(len(batch), file=open({str(log)!r}, 'a'))\n"
        "    return map(squares, batch)\n"
        "find.batched = True\n"
    )
    scene = write(tmp_path / "scene.tif", plant(ground(900, 700), boxes))
    assert same_boxes(run(scene, detector=f"{tmp_path}/mine.py:find", recall=1), boxes)
    assert 1 < max(map(int, log.read_text().split())) <= 16


def test_a_batch_needs_an_answer_for_each_input():
    def find(batch):
        return [PARTS]

    find.batched = True
    with pytest.raises(msr_batch.MsrBatchError, match="1 answers for a batch of 3"):
        load(find, batch_size=3).detect(np.zeros((5, 64, 96, 3), np.uint8), 0.5)


def test_a_classifier_may_take_batches_too():
    def brightness(windows):
        return windows.mean(axis=(-1, -2, -3)) / 255

    pixels, wanted = np.random.default_rng(0).integers(0, 255, (160, 192, 3), np.uint8), np.ones((5, 5), bool)
    singly = load(brightness, stride=16).classify(pixels, wanted, 0)
    brightness.batched = True
    np.testing.assert_allclose(load(brightness, stride=16).classify(pixels, wanted, 0), singly)
