"""The measures against independent references, and `evaluate` as a whole."""

import csv
import json
from pathlib import Path

import cv2
import geopandas
import numpy as np
import pytest
import shapely
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from rasterio import Affine
from support.scenes import DETECTORS, SQUARES, TRANSFORM, camouflage, ground, plant, scatter, write

import msr_batch
from msr_batch.evaluation import measures
from msr_batch.evaluation.labels import LABEL
from msr_batch.evaluation.outcome import Evaluation
from msr_batch.evaluation.tables import Tables

pytestmark = pytest.mark.usefixtures("unstored")


def coco(images, names=("square",)):
    """From each image's name and its rows of box, class and whether it is a crowd."""
    rows = [(number, *row) for number, rows in enumerate(images.values()) for row in rows]
    return {
        "info": {},
        "images": [{"id": number, "file_name": name} for number, name in enumerate(images)],
        "categories": [{"id": number, "name": name} for number, name in enumerate(names)],
        "annotations": [
            {"id": n, "image_id": image, "category_id": int(kind), "iscrowd": int(crowd), "area": 1}
            | {"bbox": [float(each) for each in (x0, y0, x1 - x0, y1 - y0)]}
            for n, (image, x0, y0, x1, y1, kind, crowd) in enumerate(rows, 1)
        ],
    }


@pytest.fixture
def evaluate(client, tmp_path_factory):
    return lambda *sources, **settings: msr_batch.evaluate(
        *sources, client=client, **{"out": tmp_path_factory.mktemp("out"), "quiet": True} | settings
    )


@pytest.mark.parametrize(("seed", "iou"), [(0, 0.5), (1, 0.5), (2, 0.5), (3, 0.75), (4, 0.75)])
def test_average_precision_is_that_of_pycocotools(seed, iou):
    rng = np.random.default_rng(seed)
    corners, scene, kind = rng.uniform(0, 150, (60, 2)), rng.integers(3, size=60), rng.integers(2, size=60)
    box, crowd = np.hstack([corners, corners + rng.uniform(10, 50, (60, 2))]), rng.random(60) < 0.1
    picks, scores = rng.integers(60, size=120), rng.random(120)
    found = box[picks] + np.tile(rng.normal(0, 5, (120, 2)), 2)

    truth = COCO()
    truth.dataset = coco({str(n): np.column_stack([box, kind, crowd])[scene == n] for n in range(3)}, "ab")
    truth.createIndex()
    results = np.column_stack([scene[picks], found[:, :2], found[:, 2:] - found[:, :2], scores, kind[picks]])
    theirs = COCOeval(truth, truth.loadRes(results), "bbox")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()

    names = np.array(["a", "b"])
    tables = Tables(
        Evaluation("", [], matching=measures.Matching(iou)),
        np.array(list(zip(scene, box, names[kind], crowd, strict=True)), LABEL),
        3,
        {},
        False,
    )
    detections, labels = tables.objects(scene[picks], found, names[kind[picks]])
    tables.detection({}, 1, detections, scores, labels)
    assert tables.evaluation.tables["detection"][0]["ap"] == pytest.approx(
        theirs.stats[1 if iou == 0.5 else 2]
    )


@pytest.mark.parametrize("seed", range(5))
def test_no_threshold_beats_that_of_the_best_f1(seed):
    rng = np.random.default_rng(seed)
    scores = rng.random(80).round(2 + seed % 2 * 4)
    verdicts = np.where(rng.random(80) < 0.1, -1, rng.random(80) < scores)

    def f1(least):
        true, false = (((verdicts == kind) & (scores >= least)).sum() for kind in (1, 0))
        return 2 * true / (true + false + 60)

    best, threshold = measures.best_f1(verdicts, scores, 60)
    assert best == pytest.approx(f1(threshold)) == max(map(f1, scores))


def test_points_match_the_boxes_that_hold_them_and_the_points_nearby():
    found = np.array([[0, 0, 20, 20], [50, 50, 50, 50], [58, 50, 58, 50], [95, 95, 95, 95]], float)
    labels = np.array([[21, 5, 21, 5], [19, 5, 19, 5], [57, 50, 57, 50], [96, 90, 120, 120]], float)
    sides = (measures.GroupedBoxes(each, np.zeros(4, int)) for each in (found, labels))
    assert np.transpose(measures.Matching(distance=5).pairs(*sides)).tolist() == [[2, 2], [0, 1]]


@pytest.mark.parametrize("labels", ["points.gpkg", "points.csv"])
def test_points_on_a_mosaic_give_misses_and_false_alarms_as_layers(evaluate, run, tmp_path, labels):
    pixels = plant(ground(400, 200), [(30, 30, 50, 50), (194, 100, 214, 120), (300, 40, 320, 60)])
    for x in (0, 200):
        write(tmp_path / f"{x}.tif", pixels[:, x : x + 200], transform=TRANSFORM * Affine.translation(x, 0))
    result, points = run(tmp_path), [(35, 45), (196, 110), (350, 150)]
    places = [shapely.Point(TRANSFORM * point) for point in points]
    geopandas.GeoSeries(places, crs=32631).to_crs(4326).to_file(tmp_path / "points.gpkg")
    rows = [f"{x // 200 * 200}.tif;{x % 200};{y}" for x, y in points]
    (tmp_path / "points.csv").write_text("\r\n".join(["\ufeffImage;X;Y", *rows, ";;"]), "utf-8")
    scored = evaluate(results=result.out, labels=tmp_path / labels)
    [row] = scored.tables["detection"]
    assert (row["found"], row["missed"], row["false_alarms"]) == (2, 1, 1)
    missed, false = (
        geopandas.read_parquet(f"{scored.out}/{name}.parquet") for name in ("missed", "false_alarms")
    )
    assert missed.geometry[0].distance(places[2]) < 0.01 and missed.crs == 32631
    assert (missed.source[0], missed.x_min[0]) == (str(tmp_path / "200.tif"), pytest.approx(150))
    assert false.x_min.tolist() == [100] and "false alarms" in str(scored)
    assert all(path.name in str(scored) for path in Path(scored.out).glob("[defm]*.*[tvg]"))
    strict = evaluate(results=result.out, labels=tmp_path / labels, min_score="0.1,0=0.99")
    assert strict.tables["detection"][0]["missed"] == 3


def test_sfnr_is_equations_4_1_to_4_5():
    rng = np.random.default_rng(0)
    scores, shown = rng.random(500), rng.integers(-300, 40, 500)  # the object that each window finds, if any
    shares = (scores[None] >= scores[:, None]).mean(axis=1)
    needed = measures.needed_shares(shares[shown >= 0], shown[shown >= 0], 40)
    for k in scores[:30]:
        found, findable = (set(shown[(scores >= each) & (shown >= 0)]) for each in (k, 0))
        assert measures.sfnr(needed, (scores >= k).mean()) == pytest.approx(1 - len(found) / len(findable))


def test_a_sweep_runs_the_detector_once_and_foretells_real_runs(evaluate, run, tmp_path):
    boxes, log = scatter(800, 600, 24, side=32), tmp_path / "calls"
    pixels = plant(ground(800, 600), boxes[:12])
    camouflage(pixels, boxes[12:])
    scene, rows = (
        write(tmp_path / "scene.tif", pixels),
        [(*box, index >= 12, 0) for index, box in enumerate(boxes)],
    )
    (tmp_path / "labels.json").write_text(json.dumps(coco({"scene.tif": rows}, ["Square", "camouflaged"])))

    def classify(window):
        with log.open("a") as file:
            file.write(".")
        return (window[..., 0] > 200).mean(), (window[..., 2] & 1).mean()

    classify.labels = ["square", "camouflaged"]
    settings = {"detector": classify, "input_size": 32, "stride": 8, "min_score": 0.7}
    sweep = {"scorer": "msr,random", "beta": "0.25,0.5", "contrast": ["none", "he"], "budget": "0.05,1"}
    evaluation = evaluate(scene, labels=tmp_path / "labels.json", out=tmp_path / "out", **settings, **sweep)
    assert log.stat().st_size == 97 * 72 == evaluation.tables["octaves"][0]["windows"]

    table = list(csv.DictReader((tmp_path / "out/tradeoff.csv").open()))
    lost = {row["class"]: float(row["sfnr"]) for row in table[:6] if row["wsr"] == "0.05"}
    assert len(table) == 5 * 3 * 2 and lost["Square"] < 0.1 and lost["camouflaged"] > 0.7
    assert all(float(row["sfnr"]) == 0 for row in table if float(row["wsr"]) == 1)
    real = run(scene, scorer="msr", budget=0.05, no_audit=True, **settings)
    scored = evaluate(results=real.out, labels=tmp_path / "labels.json").tables["detection"][0]
    foretold = next(row for row in evaluation.tables["detection"] if row["wsr"] == 0.05)
    assert 1 - lost["all"] == pytest.approx(scored["tpr"]) and scored["ap"] == foretold["ap"]
    assert {path.name for path in (tmp_path / "out").glob("*.png")} == {
        "tradeoff.png",
        "detection.png",
        "octaves.png",
    }


def test_the_flawless_detector_and_a_real_one_agree_where_that_is_flawless(evaluate, tmp_path):
    images = {f"{seed}.tif": scatter(640, 640, 10, seed=seed) for seed in range(3)}
    for name, boxes in images.items():
        write(tmp_path / name, plant(ground(640, 640), boxes))
    labels = {name: [(*box, 0, 0) for box in boxes] for name, boxes in images.items()} | {"gone.tif": []}
    (tmp_path / "labels.json").write_text(json.dumps(coco(labels)))
    settings = {
        "labels": tmp_path / "labels.json",
        "scorer": ["msr", "random"],
        "budget": 0.3,
        "input_size": 256,
    }
    flawless, real = evaluate(tmp_path, **settings), evaluate(tmp_path, detector=SQUARES, **settings)
    assert flawless.tables["tradeoff"] == real.tables["tradeoff"]
    assert [row["sfnr"] > 0.5 for row in real.tables["tradeoff"]] == [False, True]
    assert real.tables["detection"][0]["ap"] == 1 and len(real.tables["time"]) == 2
    assert "gone.tif, which is not among the images" in str(real)

    coarse = evaluate(
        tmp_path,
        **settings | {"input_size": 12, "stride": 4, "octaves": 3, "octave_step": 0.8, "resolution": "1,0.7"},
    )
    assert max(row["scale"] for row in coarse.tables["octaves"] if row["resolution"] == 0.7) == pytest.approx(
        0.64
    )
    assert all(row["objects"] == 30 for row in coarse.tables["tradeoff"])
    with pytest.raises(msr_batch.MsrBatchError, match="not the detector's"):
        (tmp_path / "labels.json").write_text(json.dumps(coco(labels, ["boat"])))
        evaluate(tmp_path, detector=f"{DETECTORS}:squares_and_camouflage", **settings)


def test_maps_are_compared_with_masks_threshold_by_threshold(evaluate, tmp_path):
    pixels, mask = (
        plant(ground(200, 160), [(60, 40, 120, 100)], (200, 30, 30)),
        np.zeros((160, 200), np.uint8),
    )
    mask[50:110, 60:120] = 255
    (tmp_path / "masks").mkdir()
    cv2.imwrite(str(tmp_path / "masks/photo.png"), mask)
    [row] = evaluate(
        write(tmp_path / "photo.tif", pixels), labels=tmp_path / "masks", scorer="ft", beta=1
    ).tables["saliency"]
    levels = cv2.normalize(
        msr_batch.saliency_map(pixels, "ft", beta=1), None, 0, 255, cv2.NORM_MINMAX
    ).round()
    pairs = [((mask > 0)[levels >= level].mean(), (levels >= level)[mask > 0].mean()) for level in range(256)]
    assert row["max_f"] == pytest.approx(max(1.3 * p * r / (0.3 * p + r) for p, r in pairs), abs=0.005)
    objects = evaluate(
        tmp_path / "photo.tif", labels=tmp_path / "masks", detector=lambda rgb: [(60, 50, 120, 110, 1, 0)]
    )
    assert objects.tables["detection"][0]["ap"] == 1


@pytest.mark.parametrize(
    ("labelled", "found", "known", "note"),
    [
        (["Oil tank", "ship"], ["oil\u00a0tank", "SHIP"], {}, None),
        (
            ["0", "1"],
            ["car", "ship"],
            {0: "car", 1: "ship"},
            "by number, for want of names: the labels' 0 is",
        ),
        (["0", "1"], ["0", "1"], {}, "by number"),
        (["ship", "ship"], ["0", "0"], {}, "only one: the labels' ship is the detector's 0"),
    ],
)
def test_classes_that_match_other_than_by_name_are_noted_once(labelled, found, known, note):
    box, evaluation = np.array([[0, 0, 9, 9], [20, 20, 29, 29]], float), Evaluation("", [])
    labels = np.array([(0, each, name, False) for each, name in zip(box, labelled, strict=True)], LABEL)
    tables = Tables(evaluation, labels, 1, known, False)
    for count in (2, 1):
        detections, truth = tables.objects(np.zeros(count, int), box[:count], found[:count])
        assert detections.group.tolist() == truth.group[:count].tolist()
    assert [note in problem for problem in evaluation.problems] == [True] * bool(note)
