"""Filters, verdicts and each format, read back by the programs that they are for."""

import csv
import json
import os
import shutil
import subprocess
from functools import partialmethod
from pathlib import Path

import cv2
import geopandas
import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely
import yaml
from click.testing import CliRunner
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from rasterio import Affine
from support.scenes import TRANSFORM, ground, plant, write

import msr_batch
from msr_batch import storage
from msr_batch.cli import commands
from msr_batch.exports import annotated
from msr_batch.output_folder.layer import Layer
from msr_batch.reviews.verdicts import Sitting, Verdict

pytestmark = pytest.mark.usefixtures("unstored")
# The red value of each says its score, and the green its class. The third lies across two files.
OBJECTS = {
    (20, 20, 40, 40): (190, 0, 0),
    (100, 150, 160, 170): (250, 0, 0),
    (190, 60, 220, 80): (220, 250, 0),
    (330, 200, 340, 210): (160, 250, 0),
}
BOXES = list(OBJECTS)


def detector(kind="boxes"):
    def find(rgb):
        count, patches, stats, centres = cv2.connectedComponentsWithStats((rgb[..., 0] > 150).view(np.uint8))
        masks = patches == np.arange(1, count)[:, None, None]
        colours, corners = np.reshape([rgb[mask].max(axis=0) for mask in masks], (-1, 3)), stats[1:, :2]
        found = {"scores": colours[:, 0] / 250, "labels": colours[:, 1] // 250}
        found["boxes"] = np.hstack([corners, corners + stats[1:, 2:4]])
        if kind == "keypoints":
            found["keypoints"] = np.stack(
                [np.c_[each, np.ones(count - 1)] for each in (centres[1:], corners)], 1
            )
        if kind == "points":
            del found["boxes"]
            found["points"] = centres[1:] + 0.5
        return found | {"masks": masks} if kind == "masks" else found

    find.labels = ["ship", "oil tank"]
    return find


@pytest.fixture(scope="module")
def results(client, tmp_path_factory):
    """Gives a copy of the run on a mosaic of two files, with a hole in the second object."""
    folder, pixels = tmp_path_factory.mktemp("mosaic"), ground(400, 260)
    for box, colour in OBJECTS.items():
        plant(pixels, [box], colour)
    plant(pixels, [(120, 155, 140, 165)], (0, 0, 90))
    files = [
        write(folder / f"{name}.tif", pixels[:, x : x + 200], transform=TRANSFORM * Affine.translation(x, 0))
        for name, x in (("west", 0), ("east", 200))
    ]

    def results(kind="boxes", out=None, **settings):
        usual = {"detector": detector(kind), "input_size": 512, "client": client, "quiet": True}
        if out:
            return msr_batch.run(files, out=out, **usual | settings)
        if not (folder / kind).exists():
            msr_batch.run(files, out=folder / kind, **usual)
        return Path(shutil.copytree(folder / kind, tmp_path_factory.mktemp("copy") / "out"))

    return results


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(Layer, "batches", partialmethod(Layer.batches, rows=3))


def table(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def tops(out, **settings):
    return sorted(float(row["y_min"]) for row in table(msr_batch.export(out, "csv", **settings)[0]))


def review(out):
    west, sitting = msr_batch.open_result(out).report["scenes"][0]["source"], Sitting(str(out))
    drawn = shapely.box(*TRANSFORM * (10, 240), *TRANSFORM * (30, 220)).wkt
    for key, details in enumerate(
        [
            {"kind": "relabelled", "box": BOXES[0], "new_label": "buoy"},
            {"kind": "wrong", "box": BOXES[1]},
            {"kind": "drawn", "box": (10, 220, 30, 240), "geometry": drawn, "crs": "EPSG:32631"},
        ]
    ):
        sitting.save(Verdict(key=str(key), source=west, label="ship", **details))


def yolo_labels(folder):
    """By the tile's corner."""
    return {
        tuple(map(int, path.stem.split("-")[1:])): [np.array(line.split(), float) for line in path.open()]
        for path in Path(folder).glob("labels/*/*.txt")
    }


def test_filters(results):
    out = results()
    assert tops(out, min_score=0.8) == [60, 150]
    assert tops(out, min_score="0.8,Oil Tank=0.5") == [60, 150, 200]
    assert tops(out, min_score={"ship": 0.9}, classes="0") == [150]
    assert tops(out, min_size="20px", max_size="16 m") == [20, 60]
    for wrong, advice in (({"classes": "shap"}, "did you mean ship"), ({"min_size": 20}, "20px or 7.5m")):
        with pytest.raises(msr_batch.MsrBatchError, match=advice):
            tops(out, **wrong)
    words = ["export", str(out), "--format=parquet", "--min-score=0.7", "--classes=oil tank"]
    assert "new.parquet" in CliRunner().invoke(commands, [*words, f"--out={out}/new.parquet"]).output
    assert geopandas.read_parquet(out / "new.parquet").y_min.tolist() == [60]


def test_a_threshold_under_the_runs_gets_a_note(results, tmp_path, caplog):
    results(out=tmp_path, min_score=0.7)
    assert len(tops(tmp_path, min_score=0.7)) == 3 and not caplog.text
    caplog.set_level("WARNING")  # the running cluster has silenced it
    assert len(tops(tmp_path, min_score=0.5)) == 3 and "nothing under 0.7" in caplog.text


def test_verdicts_and_filters_reach_every_format_and_outlive_a_rerun(results):
    review(out := results())
    assert tops(out, no_reviews=True, min_score=0.8) == [60, 150]
    names = "geojson,gpkg,csv,coco,coco-results,chips,yolo,annotated"
    msr_batch.export(out, names, min_score=0.8, input_size=128)
    for rerun in (False, True):
        summary = str(results(out=out)) if rerun else ""
        for name in ("detections.geojson", "detections.gpkg", "detections.csv", "chips/index.csv"):
            rows = geopandas.read_file(out / name)[["label", "review"]].fillna("").to_numpy().tolist()
            assert sorted(rows) == [["buoy", "relabelled"], ["oil tank", ""], ["ship", "drawn"]]
        assert sorted(each["category_id"] for each in COCO(out / "detections.coco.json").anns.values()) == [
            0,
            1,
            2,
        ]
        assert sorted(row["review"] for row in table(out / "yolo/index.csv")) == [
            "drawn",
            "model-labelled",
            "relabelled",
        ]
        assert yolo_labels(out / "yolo")[128, 128] == []  # where the false alarm was
    written = {path.name for path in out.iterdir()} - {"records", "msr-batch.json", "reviews"}
    assert all(name in summary for name in written) and "kept" not in summary


def test_an_export_that_a_new_detector_cannot_repeat_goes_with_a_note(results):
    msr_batch.export(out := results(), "csv", classes="ship")
    assert (
        "detections.csv is gone" in str(results(out=out, names="a,b"))
        and not (out / "detections.csv").exists()
    )


def test_a_folder_of_parts_reads_as_one_file(results):
    out = results()
    whole, before = pq.read_table(out / "detections.parquet"), tops(out)
    (out / "detections.parquet").unlink(), (out / "detections.parquet").mkdir()
    for number in (1, 0):
        pq.write_table(whole.slice(2 * number, 2), out / f"detections.parquet/{number}.parquet")
    assert msr_batch.open_result(out).detections == whole and tops(out) == before


@pytest.mark.parametrize("metadata", [None, {"pandas": "{}"}])
def test_a_plain_parquet_file_is_refused(results, metadata):
    file = (out := results()) / "detections.parquet"
    pq.write_table(pq.read_table(file).replace_schema_metadata(metadata), file)
    with pytest.raises(msr_batch.MsrBatchError, match="is not GeoParquet"):
        msr_batch.export(out, "gpkg")


def test_a_layer_with_no_parts_is_refused(tmp_path):
    with pytest.raises(msr_batch.MsrBatchError, match="no Parquet files"):
        Layer(str(tmp_path)).read()


def test_a_newer_layer_is_refused(results):
    rows = pq.read_table(path := results() / "detections.parquet")
    pq.write_table(
        rows.replace_schema_metadata(rows.schema.metadata | {b"msr_batch": '{"version": 99}'}), path
    )
    with pytest.raises(msr_batch.MsrBatchError, match="a newer msr-batch"):
        tops(path.parent)


def test_a_layer_that_fails_half_way_leaves_no_export(results, monkeypatch):
    out, batches = results(), Layer.batches

    def failing(layer):
        yield next(batches(layer))
        raise OSError("the disk is gone")

    monkeypatch.setattr(Layer, "batches", failing)
    with pytest.raises(msr_batch.MsrBatchError, match="the disk is gone"):
        msr_batch.export(out, "gpkg")
    assert not (out / "detections.gpkg").exists()


def test_coco_results_take_the_ids_of_the_labels_and_masks_keep_their_holes(results, tmp_path):
    out = results("masks")
    own, listed = msr_batch.export(out, "coco,coco-results")
    truth = COCO(own)
    assert len(truth.loadRes(listed).anns) == 4
    [ring] = (each for each in truth.anns.values() if each["bbox"][2] == 60)
    assert truth.annToMask(ring).sum() == pytest.approx(1000, rel=0.03) == ring["area"]

    labels = truth.dataset
    for each in labels["images"]:
        each.update(id=each["id"] + 70, file_name=Path(each["file_name"]).name)
    for each in labels["categories"]:
        each.update(id=5 - each["id"], name=each["name"].title())
    for each in labels["annotations"]:
        each.update(image_id=each["image_id"] + 70, category_id=5 - each["category_id"])
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    truth, [listed] = (
        COCO(tmp_path / "labels.json"),
        msr_batch.export(out, "coco-results", labels=tmp_path / "labels.json"),
    )
    for kind in ("bbox", "segm"):
        scores = COCOeval(truth, truth.loadRes(listed), kind)
        scores.evaluate(), scores.accumulate(), scores.summarize()
        assert scores.stats[1] == pytest.approx(1)


@pytest.mark.parametrize("kind", ["masks", "points", "keypoints"])
def test_every_shape_reaches_the_map_formats(results, kind):
    out = results(kind)
    layer = msr_batch.open_result(out).to_geodataframe()
    assert set(layer.geom_type) == {"Point" if kind == "points" else "Polygon"}
    for path in msr_batch.export(out, "geojson,gpkg,annotated,chips")[:2]:
        read = geopandas.read_file(path).to_crs(layer.crs)
        assert read.hausdorff_distance(layer).max() < 0.01 and np.allclose(read.area, layer.area, atol=0.1)
        assert read["id"].tolist() == layer["id"].tolist() and ("keypoints" in read) == (kind == "keypoints")


@pytest.mark.parametrize(("kind", "zoom"), [("boxes", 1), ("masks", 1), ("keypoints", 1), ("masks", 2)])
def test_yolo_labels_lie_on_their_objects(results, tmp_path, kind, zoom):
    out = results(kind) if zoom == 1 else results(kind, tmp_path, zoom=zoom, input_size=1024).out
    folder, side = Path(msr_batch.export(out, "yolo", input_size=128 * zoom)[0]), 128 * zoom
    assert yaml.safe_load((folder / "data.yaml").read_text())["names"] == {0: "ship", 1: "oil tank"}
    assert (
        len(yolo_labels(folder)) == 5
        and "5 of these 5 labels are model-labelled" in (folder / "data.yaml").read_text()
    )
    for (x, y), [(label, *place)] in yolo_labels(folder).items():
        [path] = folder.glob(f"images/*/west-{x}-{y}.jpg")
        _, green, red = cv2.split(cv2.imread(str(path)))
        drawn = np.zeros((side, side), np.uint8)
        if kind == "masks":
            rows, columns = np.indices(drawn.shape) + 0.5
            drawn[shapely.contains_xy(shapely.Polygon(np.reshape(place, (-1, 2)) * side), columns, rows)] = 1
        else:
            centre, size = np.reshape(place[:4], (2, 2)) * side
            plant(drawn, [np.rint([*centre - size / 2, *centre + size / 2]).astype(int)], 1)
        assert drawn[red > 140].mean() > 0.85 and (red > 140)[drawn > 0].mean() > (
            0.9 if kind == "masks" else 0.8
        )
        assert label == (green[red > 140].mean() > 125)
        if kind == "keypoints" and (x, y) == (0, 0):
            assert np.allclose(place[4:], np.divide([29.5, 29.5, 2, 20, 20, 2], [128, 128, 1] * 2), atol=1e-3)


@pytest.mark.parametrize("place", ["disk", "s3"])
def test_an_edited_label_is_kept_and_ultralytics_cache_goes(results, tmp_path, place):
    storage.filesystem("s3://").mkdirs("training", exist_ok=True)
    out = results(out="s3://training/out" if place == "s3" else tmp_path, format="yolo").out
    for name in ("labels/train/west-0-0.txt", "labels/train.cache", "runs/best.pt"):
        storage.write_bytes(f"{out}/yolo/{name}", b"mine")
    msr_batch.export(out, "yolo", input_size=256, classes="ship", min_score=2)
    left = (path.rpartition("/yolo")[2] for path in storage.filesystem(out).find(out) if "/yolo" in path)
    assert sorted(left) == [".kept-1/labels/train/west-0-0.txt", "/data.yaml", "/index.csv", "/runs/best.pt"]


def test_annotated_scenes_are_whole_or_in_pieces(results, monkeypatch):
    folder = Path(msr_batch.export(out := results(), "annotated")[0])
    whole = cv2.imread(str(folder / "west.jpg")).astype(int)
    assert whole.shape == (260, 400, 3) and whole[170, 130, 1] > 180 and whole[172, 130, 1] < 110
    monkeypatch.setattr(annotated, "_LARGEST", 1000), monkeypatch.setattr(annotated, "_PIECE", 128)
    msr_batch.export(out, "annotated")
    assert len(list(folder.glob("*.jpg"))) == len(table(folder / "index.csv")) == 5
    assert np.abs(cv2.imread(str(folder / "west-128-128.jpg"))[30:] - whole[158:256, 128:256]).mean() < 1


def test_chips_and_scores_of_a_band_stack(run, tmp_path):
    pixels = plant(ground(200, 200), [(50, 60, 70, 80)])
    for number, name in enumerate(("red", "green", "blue")):
        write(tmp_path / f"scene_{name}.tif", pixels[..., number])
    result = run(tmp_path, format="chips")
    for folder in (f"{result.out}/chips", *msr_batch.export(result.out, "chips", tmp_path / "again")):
        np.testing.assert_array_equal(cv2.imread(f"{folder}/0000000.png")[..., ::-1], pixels[48:92, 38:82])
    label = shapely.box(*TRANSFORM * (50, 80), *TRANSFORM * (70, 60))
    geopandas.GeoSeries([label], crs=32631).to_file(tmp_path / "labels.gpkg")
    scored = msr_batch.evaluate(results=result.out, labels=tmp_path / "labels.gpkg", out=tmp_path / "scored")
    assert scored.tables["detection"][0]["f1"] == 1


def test_to_supervision(results):
    result = msr_batch.open_result(results("masks"))
    whole, east = result.to_supervision(), result.to_supervision(result.report["scenes"][1]["source"])
    assert sorted(map(tuple, whole.xyxy.tolist())) == BOXES and whole.mask.shape == (4, 260, 400)
    assert np.allclose(sorted(whole.area), [100, 400, 600, 1000], rtol=0.06)
    assert sorted(east.xyxy[:, 0]) == [-10, 130] and set(east["class_name"]) == {"oil tank"}
    with pytest.raises(msr_batch.MsrBatchError, match="one of the run's sources"):
        result.to_supervision("north.tif")


LOAD = """
import sys
from ultralytics.data import YOLODataset, utils
utils.check_font = lambda name: None  # which would be downloaded
data = utils.check_det_dataset(sys.argv[1])
folders = data["train"], data["val"]
sets = [YOLODataset(folder, data=data, task="segment", imgsz=64, augment=False) for folder in folders]
print("masks:", sum(int((item["masks"].unique() > 0).sum()) for each in sets for item in each))
"""


@pytest.mark.skipif("MSR_BATCH_ULTRALYTICS" not in os.environ, reason="needs a Python with Ultralytics")
def test_ultralytics_loads_every_label_of_the_export_as_it_is(results, tmp_path):
    review(out := results("masks"))
    [folder] = msr_batch.export(out, "yolo", input_size=64)
    command = [os.environ["MSR_BATCH_ULTRALYTICS"], "-c", LOAD, f"{folder}/data.yaml"]
    offline = os.environ | {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": str(tmp_path), "PYTHONWARNINGS": ""}
    said = subprocess.run(command, cwd=tmp_path, env=offline, capture_output=True, text=True)
    assert f"masks: {len(table(f'{folder}/index.csv'))}\n" in said.stdout, said.stderr
