import cv2
import numpy as np
import pytest
from support.rows import as_rows
from support.scenes import boxes_of, scene_of

import msr_batch
from msr_batch.config import DetectorOptions
from msr_batch.detections.boxes import match
from msr_batch.detectors import find_detector

pytestmark = pytest.mark.usefixtures("unstored")


def test_cfar_finds_most_ships_in_sar(run, data):
    result = run(data / "ships/images", detector="cfar", input_size=640, recall=1)
    found, sources = boxes_of(result), np.array(result.detections["source"])
    hits = ships = 0
    for image in (data / "ships/images").iterdir():
        rows = np.loadtxt(data / f"ships/labels/{image.stem}.txt", ndmin=2)[:, 1:5]
        rows *= np.tile(cv2.imread(str(image)).shape[1::-1], 2)
        labels = np.hstack([rows[:, :2] - rows[:, 2:] / 2, rows[:, :2] + rows[:, 2:] / 2])
        hits += match(labels, found[sources == str(image)])[0].sum()
        ships += len(labels)
    print(f"{hits} of {ships} ships, in {len(found)} boxes")
    assert hits / ships > 0.6 and hits / len(found) > 0.45


def test_every_odd_raster_runs(run, data):
    for path in sorted((data / "rasters").iterdir()):
        bands = "1" if path.name == "cog_scale.tif" else None  # it has two, and says nothing of them
        settings = {"input_size": 640, "bands": bands, "recall": 1}
        settings |= {"aoi": "3000,4000,4000,5000,px"} if path.name == "cog_cmap.tif" else {}  # of 62 Mpx
        result = run(path, detector=lambda rgb: [[0, 0, 640, 640, 1, 0]], **settings)
        assert result.report["detections"] and result.detections["geometry"].null_count == 0, path


def test_packing_keeps_the_reference_detectors_answers(run, data):
    image = sorted((data / "aircraft/images").iterdir())[0]
    model = {"detector": data.parent / "models/aircraft.onnx", "input_size": 640, "min_score": 0.5}
    everything = boxes_of(run(image, recall=1, **model))
    packed = run(image, scorer="msr", budget=0.3, no_audit=True, **model)
    kept, true = match(everything, boxes_of(packed))
    assert len(everything) > 10 and kept.mean() > 0.9 and true.mean() > 0.9
    assert packed.report["canvas_fill"]


def test_two_joined_models_get_an_interval_for_each_class(run, data):
    models = [str(data.parent / "models" / name) for name in ("aircraft.onnx", "tank.onnx")]
    loaded = []

    def both(rgb):
        loaded.extend(find_detector(model, DetectorOptions()).load() for model in models[len(loaded) :])
        rows = [as_rows(detector.detect(rgb[None], 0.1)[0]) for detector in loaded]
        rows[1][:, 5] = 1
        return np.concatenate(rows)

    both.labels = ["aircraft", "tank"]
    images = [sorted((data / kind / "images").iterdir())[0] for kind in ("aircraft", "tanks")]
    settings = {"detector": both, "input_size": 640, "min_score": 0.5, "aoi": "0,0,1100,1600,px"}
    everything = run(images, recall=1, **settings).report["classes"]
    selected = run(images, scorer="msr", budget=0.05, **settings).report["classes"]
    assert [entry["label"] for entry in selected] == both.labels
    for whole, part in zip(everything, selected, strict=True):
        assert part["recall"]["lower"] <= part["detections"] / whole["detections"]
    assert selected[0]["recall"] != selected[1]["recall"]


def test_hog_keeps_most_people_in_the_most_salient_windows(client, data, tmp_path):
    photos = sorted((data / "people/images").iterdir())[::4]
    tables = msr_batch.evaluate(
        photos, labels=data / "people/labels", detector="hog", out=tmp_path, client=client
    ).tables
    assert tables["detection"][0]["ap"] > 0.5 and tables["tradeoff"][1]["sfnr"] < 0.2


def test_a_radar_scene_is_placed_through_its_control_points(data):
    georeference = scene_of(data / "rasters/iw-vv.tiff").header.georeference
    x, y, *place = np.array(georeference.control_points).T
    np.testing.assert_allclose(georeference.to_map(x, y), place, atol=1e-6)
