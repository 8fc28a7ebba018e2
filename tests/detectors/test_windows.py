"""Per-window detectors: HOG, cascades and the user's own classifier."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.scenes import boxes_of, ground, plant, scatter, share_found, write

import msr_batch
from msr_batch.crops.cutting import exact_rects

pytestmark = pytest.mark.usefixtures("unstored")
UNMERGED = {"merge_iou": 1, "octaves": 1}


def always(window):
    return 1


@given(st.integers(0, 999), st.floats(0, 1))
def test_rectangles_share_out_the_selected_cells(seed, share):
    selected, counts = np.random.default_rng(seed).random((9, 13)) < share, np.zeros((9, 13))
    for x0, y0, x1, y1 in exact_rects(selected):
        counts[y0:y1, x0:x1] += 1
    assert (counts == selected).all()


@pytest.mark.parametrize(("size", "stride"), [((64, 128), (8, 16)), ((30, 21), (12, 20))])
def test_every_window_that_fits_is_judged_once_on_its_own_pixels(run, tmp_path, size, stride):
    pixels = ground(700, 590)
    settings = {"input_size": size, "stride": stride, "tile_size": 1024, "recall": 1, **UNMERGED}
    result = run(write(tmp_path / "scene.tif", pixels), detector=lambda window: window.sum(), **settings)
    corners = [(x, y) for y in range(0, 591 - size[1], stride[1]) for x in range(0, 701 - size[0], stride[0])]
    expected = {
        (x, y, x + size[0], y + size[1]): pixels[y : y + size[1], x : x + size[0]].sum() for x, y in corners
    }
    found = zip(map(tuple, boxes_of(result).tolist()), result.detections["score"].to_pylist(), strict=True)
    assert dict(found) == expected and result.report["detections"] == len(expected)


def test_only_the_selected_windows_are_judged(run, tmp_path):
    scene = write(tmp_path / "scene.tif", plant(ground(900, 700), [(400, 300, 440, 340)]))
    settings = {
        "detector": always,
        "input_size": 48,
        "stride": 12,
        "merge_iou": 1,
        "octaves": 3,
        "octave_step": 0.8,
    }
    everything, some = (
        run(scene, recall=1, **settings),
        run(scene, scorer="msr", budget=0.01, no_audit=True, **settings),
    )
    share = some.report["detections"] / everything.report["detections"]
    assert 0.009 < share <= 0.01
    assert some.report["window_share"] == pytest.approx(share) == pytest.approx(some.report["detector_share"])
    assert np.abs(boxes_of(some).reshape(-1, 2, 2).mean(axis=1) - (420, 320)).max() < 70


@pytest.mark.parametrize(("scorer", "side"), [("msr", 3584), ("tuned", 2048)])
def test_objects_of_several_sizes_are_found_to_a_recall(run, tmp_path, scorer, side):
    boxes = scatter(side, side, side**2 // 60_000, side=32, spacing=160)
    boxes[::2, 2:] += 18
    scene = write(tmp_path / "scene.tif", plant(ground(side, side), boxes))
    settings = {"input_size": 32, "stride": 8, "octaves": 3, "octave_step": 0.8, "min_score": 0.7}
    goal = {"recall": 0.95} if scorer == "msr" else {"budget": 0.05}
    result = run(
        scene, detector=lambda window: window[::4, ::4, 0].sum() / 64 / 250, scorer=scorer, **settings | goal
    )
    assert result.report["scorer"] == scorer and result.report["detector_share"] < 0.7
    assert (
        np.abs(boxes_of(result)[None, :, :2] - boxes[:, None, :2]).max(axis=2).min(axis=1) < 25
    ).mean() >= 0.95


def dense_hog(pixels, weights, least):
    hog = cv2.HOGDescriptor()
    hog.setSVMDetector(weights)
    corners, scores = hog.detect(pixels, least, (8, 16), (0, 0))
    return dict(zip(map(tuple, corners.tolist()), np.ravel(scores), strict=True))


def scores_by_corner(result):
    corners = (boxes_of(result)[:, :2] - (12, 16)).astype(int).tolist()
    return dict(zip(map(tuple, corners), result.detections["score"].to_pylist(), strict=True))


def test_hog_scores_each_window_as_opencv_does_whatever_is_selected(run, tmp_path):
    pixels = plant(ground(700, 600), scatter(700, 600, 9, side=40))
    scene, expected = (
        write(tmp_path / "scene.tif", pixels),
        dense_hog(pixels, cv2.HOGDescriptor.getDefaultPeopleDetector(), -99),
    )
    settings = {"detector": "hog", "input_size": None, "min_score": -99, **UNMERGED}
    assert scores_by_corner(run(scene, **settings)) == pytest.approx(expected, abs=1e-3)
    some = run(scene, scorer="msr", budget=0.2, no_audit=True, **settings)
    assert some.report["detections"] == pytest.approx(0.2 * len(expected), rel=0.02)
    assert scores_by_corner(some) == pytest.approx(
        {corner: expected[corner] for corner in scores_by_corner(some)}, abs=1e-3
    )
    assert [some.report["settings"][name] for name in ("octave_step", "contrast")] == [0.96, "clahe+he"]


@pytest.mark.parametrize("suffix", ["npy", "txt", "xml"])
def test_a_users_own_svm_fires_on_its_positive_class(run, tmp_path, suffix):
    pixels, hog = plant(ground(256, 256), [(80, 80, 112, 176)]), cv2.HOGDescriptor()
    windows = [
        pixels[y : y + 128, x : x + 64]
        for x, y in [(64, 64), (0, 0), (160, 96), (96, 64), (64, 16), (32, 112)]
    ]
    svm = cv2.ml.SVM_create()
    svm.setKernel(cv2.ml.SVM_LINEAR)
    svm.train(
        np.array([hog.compute(each.copy()).ravel() for each in windows]),
        cv2.ml.ROW_SAMPLE,
        np.int32([1, 0, 0, 0, 0, 0]),
    )
    weights, path = (
        np.append(-svm.getSupportVectors(), svm.getDecisionFunction(0)[0]),
        tmp_path / f"svm.{suffix}",
    )
    {"npy": np.save, "txt": np.savetxt, "xml": lambda path, _: svm.save(str(path))}[suffix](path, weights)
    result = run(
        write(tmp_path / "scene.tif", pixels),
        detector=f"hog:{path}",
        input_size=None,
        octaves=1,
        min_score=0.8,
    )
    assert boxes_of(result).tolist() == [[76, 80, 116, 176]]


def test_hog_says_how_to_mend_an_opencv_without_it(run, monkeypatch):
    monkeypatch.delattr(cv2, "HOGDescriptor")
    with pytest.raises(msr_batch.MsrBatchError, match="force-reinstall --no-deps opencv-contrib"):
        run("scene.tif", detector="hog")


def test_a_users_own_cascade_finds_what_opencv_finds_with_it(run, tmp_path):
    """One Haar feature: brighter in the middle than around it."""
    stage = """<_><stageThreshold>0.</stageThreshold><weakClassifiers><_>
        <internalNodes>0 -1 0 1.7</internalNodes><leafValues>-1. 1.</leafValues></_></weakClassifiers></_>"""
    (tmp_path / "spot.xml").write_text(
        f"""<?xml version="1.0"?><opencv_storage><cascade>
        <stageType>BOOST</stageType><featureType>HAAR</featureType><height>24</height><width>24</width>
        <featureParams><maxCatCount>0</maxCatCount></featureParams><stages>{2 * stage}</stages>
        <features><_><rects><_>0 0 24 24 -1.</_><_>6 6 12 12 4.</_></rects></_></features>
        </cascade></opencv_storage>"""
    )
    pixels = plant(
        np.full((300, 400, 3), 70, np.uint8), [(x, y, x + 12, y + 12) for x, y in [(46, 70), (302, 206)]]
    )
    theirs = cv2.CascadeClassifier(str(tmp_path / "spot.xml")).detectMultiScale(
        pixels, minNeighbors=0, maxSize=(24, 24)
    )
    result = run(
        write(tmp_path / "scene.tif", pixels), detector=tmp_path / "spot.xml", input_size=None, octaves=1
    )
    assert (
        share_found(result, [(x, y, x + 24, y + 24) for x, y in np.unique(theirs[:, :2] // 8 * 8, axis=0)])
        == 1
    )
    assert result.detections["label"].to_pylist() == ["spot", "spot"]
