"""The default run: pilot, tuned scorer, audit and profile, and what keeps them safe."""

import zipfile
from dataclasses import replace

import numpy as np
import pytest
from support.scenes import (
    DETECTORS,
    SQUARES,
    camouflage,
    ground,
    plant,
    planted_scene,
    same_boxes,
    scatter,
    share_found,
    write,
)

import msr_batch
from msr_batch.detections.boxes import touching_pairs
from msr_batch.scorers.profile import Profile
from msr_batch.scorers.tuned.network import to_bytes

SIDE = 5760  # 900 slices


def cluttered(path, seed):
    """700 objects, among as many decoys that MSR likes as much."""
    objects, decoys = np.split(scatter(SIDE, SIDE, 1400, spacing=48, seed=seed), 2)
    return write(path, plant(plant(ground(SIDE, SIDE, seed), decoys, (150, 255, 255)), objects)), objects


def notes(result):
    return " ".join(result.report["notes"])


@pytest.fixture(scope="module")
def first(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    scene, boxes = cluttered(folder / "scene.tif", seed=0)
    result = msr_batch.run(
        scene, detector=SQUARES, input_size=256, detector_ms=500, out=folder / "out", client=client
    )
    return scene, boxes, result


def test_the_default_finds_the_objects_with_a_fraction_of_the_work(first):
    _, boxes, result = first
    recall = result.report["recall"]
    assert share_found(result, boxes) == result.report["detections"] / len(boxes) >= 0.99
    assert 0.95 < recall["lower"] <= share_found(result, boxes) <= recall["upper"]
    assert result.report["scorer"] == "tuned" and result.report["detector_share"] < 0.4
    assert result.report["audit"]["packing"]["checked"] > 50


def test_another_cluster_gives_the_same_detections_and_scorer(first, tmp_path):
    scene, _, result = first
    again = msr_batch.run(scene, detector=SQUARES, input_size=256, detector_ms=500, out=tmp_path, workers=1)
    assert again.detections.equals(result.detections)
    assert again.report["canvases"] == result.report["canvases"]
    assert Profile.read(tmp_path) == Profile.read(result.out)


def test_a_profile_skips_the_fit_but_not_the_audit(first, client, tmp_path):
    scene, boxes = cluttered(tmp_path / "other.tif", seed=1)
    result = msr_batch.run(
        scene, detector=SQUARES, profile=first[2].out, detector_ms=500, out=tmp_path / "out", client=client
    )
    assert share_found(result, boxes) >= 0.99
    assert "pilot" not in result.report["canvases"] and result.report["audit"]["slices"] > 30
    assert result.report["settings"]["input_size"] == 256 and result.report["detector_share"] < 0.4


def test_confidence_goes_on_until_the_lower_bound_meets_the_target(first, run):
    scene, _, result = first
    report = run(scene, profile=result.out, recall=0.98, confidence=0.95).report
    assert not report["exhaustive"] and report["recall"]["lower"] >= 0.98 > result.report["recall"]["lower"]


def test_a_profile_that_does_not_see_the_objects_is_fitted_again(first, run, tmp_path):
    """Its scorer is turned upside down, as if it came from imagery in which squares were the clutter."""
    scene, boxes, earlier = first
    profile = Profile.read(earlier.out)
    (network,) = profile.fitted.networks
    *layers, last = network.matrices()
    blind = profile.fitted.model_copy(
        update={"networks": (replace(network, weights=to_bytes([*layers, -last])),)}
    )
    (tmp_path / "profile").write_bytes(profile.model_copy(update={"fitted": blind}).to_bytes())
    result = run(scene, profile=tmp_path / "profile")
    assert share_found(result, boxes) >= 0.99
    assert "the profile does not suit" in notes(result) and not result.report["exhaustive"]


def test_objects_of_two_sizes_each_get_a_network_and_room(run, tmp_path):
    large = scatter(SIDE, SIDE, 150, side=112, spacing=384)
    small = scatter(SIDE, SIDE, 900, side=12, spacing=48, seed=1)
    small = np.delete(small, touching_pairs(small, large + np.array([-8, -8, 8, 8]))[0], axis=0)
    result = run(write(tmp_path / "scene.tif", plant(plant(ground(SIDE, SIDE), large), small)), budget=0.03)
    fine, coarse = Profile.read(result.out).fitted.networks
    assert (fine.beta, coarse.beta) == (0.5, 0.25) and coarse.offset != 0
    assert share_found(result, large) >= 0.95 and share_found(result, small) >= 0.95


def test_a_class_that_the_scorer_cannot_see_is_noticed_and_found(run, tmp_path):
    hidden, plain = scatter(SIDE - 1024, SIDE, 100), scatter(1024, SIDE, 1900, side=8, spacing=32)
    boxes = np.concatenate([hidden + np.array([1024, 0, 1024, 0]), plain])
    pixels = plant(ground(SIDE, SIDE), boxes[100:])
    camouflage(pixels, boxes[:100])
    scene = write(tmp_path / "scene.tif", pixels)
    result = run(scene, detector=f"{DETECTORS}:squares_and_camouflage", scorer="tuned")
    assert share_found(result, boxes) >= 0.99
    assert "in places that had been skipped" in notes(result)


def test_each_class_has_its_own_recall(run, tmp_path):
    boxes = scatter(SIDE, SIDE, 1000)
    pixels = plant(ground(SIDE, SIDE), boxes[500:])
    camouflage(pixels, boxes[:500])
    scene, detector = write(tmp_path / "scene.tif", pixels), f"{DETECTORS}:squares_and_camouflage"
    classes = run(scene, detector=detector, scorer="msr", budget=0.08).report["classes"]
    assert [entry["label"] for entry in classes] == ["square", "camouflaged"]
    for entry in classes:
        assert entry["recall"]["lower"] <= entry["detections"] / 500 <= entry["recall"]["upper"]
    assert classes[0]["recall"]["lower"] > classes[1]["recall"]["upper"]


@pytest.mark.parametrize(
    ("side", "count", "spacing", "reason"),
    [
        (SIDE, 3, 96, "too few objects"),
        (1500, 40, 96, "too few objects"),
        (3400, 6000, 40, "none would be quicker"),
    ],
)
def test_where_selection_cannot_pay_each_slice_is_run_just_once(run, tmp_path, side, count, spacing, reason):
    scene, boxes = planted_scene(tmp_path / "scene.tif", side, count, spacing=spacing)
    result = run(scene, overlap=51)  # given, so that it is not made thinner
    assert same_boxes(result, boxes)
    assert reason in notes(result)
    assert result.report["detector_share"] == 1 and "fitting" not in result.report["stage_seconds"]


@pytest.mark.parametrize(("detector", "remedy"), [("loners", "needs room"), ("fussy", "whole slices")])
def test_a_detector_that_packing_disturbs_gets_wider_margins_or_none(run, tmp_path, detector, remedy):
    scene, _ = planted_scene(tmp_path / "scene.tif", SIDE, 500, spacing=160)
    result, everything = (
        run(scene, detector=f"{DETECTORS}:{detector}", recall=recall) for recall in (0.99, 1)
    )
    assert result.report["detections"] >= 0.99 * everything.report["detections"] > 400
    assert remedy in notes(result)


def test_the_audit_notices_packing_losses_where_there_was_no_trial(run, tmp_path):
    scene, boxes = planted_scene(tmp_path / "scene.tif", SIDE, 500, spacing=160)
    result = run(scene, detector=f"{DETECTORS}:loners", scorer="msr", overlap=51, margin=16)
    assert same_boxes(result, boxes) and "a shortcut hid" in notes(result)


def test_the_audit_notices_boxes_that_packing_makes_up(run, tmp_path):
    scene, boxes = planted_scene(tmp_path / "scene.tif", SIDE, 500, spacing=160)
    result = run(scene, detector=f"{DETECTORS}:fanciful", scorer="msr", overlap=51, margin=16, window=32)
    assert same_boxes(result, boxes) and "made the detector add" in notes(result)


def test_many_scenes_share_one_pilot(run, tmp_path):
    planted = [planted_scene(tmp_path / f"{seed}.tif", 1024, 20, seed) for seed in range(30)]
    report = run([scene for scene, _ in planted], tile_size=2048).report
    assert report["detections"] >= 0.99 * 600
    assert report["canvases"]["pilot"] < report["slices"] / 4 and report["detector_share"] < 0.5


def test_flags_override_a_profile_and_a_goal_replaces_its_goal(run, tmp_path):
    scene = write(tmp_path / "scene.tif", ground(300, 300))
    saved = run(scene, scorer="msr", budget=0.2, no_audit=True, min_score=0.3, window=32).out
    settings = run(scene, profile=saved, recall=0.9, window=48).report["settings"]
    expected = {
        "scorer": "msr",
        "budget": None,
        "recall": 0.9,
        "no_audit": False,
        "min_score": 0.3,
        "window": 48,
    }
    assert {name: settings[name] for name in expected} == expected
    assert run(scene, profile=saved, no_audit=True).report["settings"]["budget"] == 0.2


def test_a_scorer_fitted_to_another_detector_is_not_used(first, run, tmp_path):
    scene = write(tmp_path / "scene.tif", ground(300, 300))
    assert "another detector" in notes(run(scene, detector=f"{DETECTORS}:loners", profile=first[2].out))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 3}', "newer msr-batch"),
        ('{"version": 1, "settings": {"beta": 7}, "fitted": null}', "--beta"),
        ('{"version": 1, "settings": {}, "fitted": {"beta": 0.5, "weights": "AAAA"}}', "damaged"),
        (None, "not a profile"),
    ],
)
def test_a_bad_profile_is_refused(run, tmp_path, text, message):
    with zipfile.ZipFile(tmp_path / "profile", "w") as archive:
        archive.writestr("profile.json", text or np.random.default_rng(0).bytes(99))
    with pytest.raises(msr_batch.MsrBatchError, match=message):
        run("scene.tif", profile=tmp_path / "profile")
