"""Each format of labels, as people save it, gives the same boxes."""

import json

import geopandas
import numpy as np
import pytest
import shapely
from support.scenes import ground, scene_of, write

from msr_batch import MsrBatchError
from msr_batch.evaluation.labels import read_labels

BOX = [40, 30, 120, 90]
TEXTS = {
    "labels.json": json.dumps(
        {
            "images": [{"id": 7, "file_name": "data\\Café [1].JPG"}],
            "categories": [{"id": 3, "name": "boat"}],
            "annotations": [{"image_id": 7, "category_id": 3, "bbox": [40, 30, 80, 60]}],
        },
        indent=1,
    ),
    "café [1].txt": "0 0.2 0.2 0.2 0.2\n",
    "CAFÉ [1].TXT": "0\t0.1 0.1  0.3 0.1 0.3 0.3 0.1 0.3",
    "other.xml": "<annotation>\n<filename>café [1].tif</filename><object><name>boat</name>\n"
    "<bndbox><xmin>41</xmin><ymin>31.0</ymin><xmax>120</xmax><ymax> 90 </ymax></bndbox>"
    "</object></annotation>",
}
SAVED = {"plain": str, "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n")}


@pytest.fixture
def read(tmp_path):
    scenes = [scene_of(write(tmp_path / name, ground(400, 300))) for name in ("first.tif", "café [1].tif")]
    scenes[0] = scene_of(write(tmp_path / "first.tif", ground(9, 9)))
    (tmp_path / "labels").mkdir()
    (tmp_path / "classes.txt").write_text("\ufeffboat\r\n")
    return lambda: read_labels(str(tmp_path / "labels"), scenes, boxes_of_masks=True)


def check(labels):
    [(scene, box, name, _)] = labels.objects
    assert (scene, name, labels.problems) == (1, "boat", [])
    np.testing.assert_allclose(box, BOX, atol=0.5)


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", TEXTS)
def test_text_formats(read, tmp_path, name, saved):
    (tmp_path / "labels" / name).write_bytes(SAVED[saved](TEXTS[name]).encode())
    check(read())


@pytest.mark.parametrize(("name", "crs"), [("a.geojson", 4326), ("a.json", 32631), ("a.gpkg", 3857)])
def test_vector_layers_in_any_crs(read, tmp_path, name, crs):
    layer = geopandas.GeoDataFrame(
        {"Class": ["boat"]}, geometry=[shapely.box(500_020, 4_999_955, 500_060, 4_999_985)], crs=32631
    )
    layer.to_crs(crs).to_file(tmp_path / "labels" / name)
    check(read())


def test_labels_with_no_image_or_outside_it_are_reported(read, tmp_path):
    (tmp_path / "labels/café [1].txt").write_text("0 0.2 0.2 0.2 0.2\n0 1.3 0.5 0.1 0.1\n0 1 0.5 0.2 0.2")
    (tmp_path / "labels/gone.txt").write_text("0 0.2 0.2 0.2 0.2")
    labels = read()
    assert labels.objects["box"].round().tolist() == [BOX, [360, 120, 400, 180]]
    for problem, words in zip(
        labels.problems, ["lies outside", "partly outside", "not among the images"], strict=True
    ):
        assert words in problem


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"0 0,2 0,2 0,2 0,2", "line 1 is"),
        (b"\n0 80 60 80 60", "line 2 seems to be in pixels"),
        ("0 1 1 1 1".encode("utf-16"), "UTF-8"),
    ],
)
def test_an_unclear_file_is_refused_with_the_cause(read, tmp_path, content, message):
    (tmp_path / "labels/first.txt").write_bytes(content)
    with pytest.raises(MsrBatchError, match=message):
        read()


@pytest.mark.parametrize(("name", "text"), [("CLASSES.TXT", "boat"), ("Data.yml", "names: [boat]")])
def test_a_file_of_names_is_found_in_any_letter_case(read, tmp_path, name, text):
    (tmp_path / "classes.txt").unlink()
    (tmp_path / name).write_text(text)
    (tmp_path / "labels/café [1].txt").write_text(TEXTS["café [1].txt"])
    check(read())


def voc(*names, difficult=0):
    box = "<bndbox><xmin>{}</xmin><ymin>31</ymin><xmax>{}</xmax><ymax>90</ymax></bndbox>"
    objects = (
        f"<object><name>{name}</name><difficult>{difficult}</difficult>"
        f"{box.format(50 * n + 1, 50 * n + 40)}</object>"
        for n, name in enumerate(names)
    )
    return f"<annotation><filename>cafe\u0301 [1].tif</filename>{''.join(objects)}</annotation>"


def test_spellings_that_look_alike_are_one_class(read, tmp_path):
    spellings = ["Île boat", "île\u00a0boat", " I\u0302LE \t boat\u200b", "\ufeffîle\u3000\uff42oat"]
    (tmp_path / "labels/a.xml").write_text(voc(*spellings, "ile boat"))
    assert read().objects["name"].tolist() == ["Île boat"] * 4 + ["ile boat"]


def test_labels_that_all_count_neither_way_are_refused(read, tmp_path):
    (tmp_path / "labels/a.xml").write_text(voc("boat", "boat", difficult=1))
    with pytest.raises(MsrBatchError, match=r"every label .* crowd or as difficult"):
        read()


def test_duplicates_are_pointed_out(read, tmp_path):
    lines = [
        "0 0.2 0.2 0.2 0.2",
        "0 0.2 0.2 0.2 0.2",
        "0 0.201 0.2 0.2 0.2",
        "1 0.2 0.2 0.2 0.2",
        "0 0.25 0.2 0.2 0.2",
    ]
    (tmp_path / "labels/café [1].txt").write_text("\n".join(lines))
    count, first, _ = read().problems
    assert "duplicate labels: 2 of 5" in count and "boat at [40.0, 30.0, 120.0, 90.0]" in first


def test_an_id_that_means_two_images_is_refused(read, tmp_path):
    document = json.loads(TEXTS["labels.json"])
    document["images"].append({"id": 7, "file_name": "first.tif"})
    (tmp_path / "labels/a.json").write_text(json.dumps(document))
    with pytest.raises(MsrBatchError, match="two entries have one id"):
        read()


def test_a_vector_label_that_is_no_polygon_is_refused(read, tmp_path):
    shapes = [shapely.box(500_020, 4_999_955, 500_060, 4_999_985), shapely.Point(500_030, 4_999_960)]
    geopandas.GeoSeries(shapes, crs=32631).to_file(tmp_path / "labels/a.geojson")
    with pytest.raises(MsrBatchError, match="feature 2 is a Point"):
        read()
