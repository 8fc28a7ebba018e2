"""Verdicts are stored, and find their detections again."""

import json

import numpy as np
import pyarrow as pa
import pyproj
import pytest
import shapely

from msr_batch import storage
from msr_batch.errors import OutputError
from msr_batch.reviews.applying import reviewed
from msr_batch.reviews.verdicts import Sitting, Verdict, read_verdicts

SCENES = [
    {"source": "a.tif", "files": ["/data/a.tif"], "mosaic": "m", "offset": [0, 0], "georeferenced": True},
    {"source": "b.tif", "files": ["/data/b.tif"], "mosaic": "m", "offset": [500, 0], "georeferenced": True},
    {"source": "c.tif", "files": ["/data/c.tif"], "georeferenced": True},
    {"source": "broken.tif", "status": "unreadable"},
]
REPORT = {"scenes": [{"status": "searched"} | each for each in SCENES], "labels": {"0": "car", "1": "bus"}}


def verdict(kind, box, label="car", source="a.tif", **more):
    return Verdict(
        **{"key": f"{source}{box}", "kind": kind, "source": source, "box": box, "label": label} | more
    )


def table(*rows, **columns):
    names = ("source", "label", "x_min", "y_min", "x_max", "y_max")
    own = dict(zip(names, zip(*rows, strict=True), strict=True))
    ids = [int(label == "bus") for label in own["label"]]
    geo = {"columns": {"geometry": {"crs": pyproj.CRS(4326).to_json_dict()}}}
    more = {"class_id": ids, "score": [0.5] * len(rows), "geometry": pa.nulls(len(rows), pa.binary())}
    return pa.table(own | more | columns, metadata={"geo": json.dumps(geo)})


def apply(found, verdicts, size=1):
    return pa.concat_tables(reviewed(lambda: found.to_batches(size), verdicts, REPORT)).to_pydict()


@pytest.mark.parametrize("on_s3", [False, True])
def test_two_sittings_lose_nothing_and_the_latest_word_holds(tmp_path, on_s3):
    out = "s3://verdicts/out" if on_s3 else str(tmp_path)
    if on_s3:
        storage.filesystem(out).mkdir("verdicts")
    assert read_verdicts(out) == []
    one, other = Sitting(out), Sitting(out)
    one.save(verdict("right", (0, 0, 9, 9)))
    other.save(verdict("right", (20, 0, 29, 9)))
    other.save(verdict("wrong", (0, 0, 9, 9)))
    one.save(verdict("drawn", (40, 0, 49, 9), "a\u2028\nb"))
    one.save(verdict("withdrawn", (20, 0, 29, 9)))
    assert [(each.kind, each.label) for each in read_verdicts(out)] == [
        ("drawn", "a\u2028\nb"),
        ("wrong", "car"),
    ]


@pytest.mark.parametrize(("content", "words"), [('{"version": 2}', "newer"), ('{"version": 1}\n{"k', "read")])
def test_a_file_that_cannot_be_read_is_never_taken_for_no_verdicts(tmp_path, content, words):
    storage.write_bytes(f"{tmp_path}/reviews/x.verdicts.jsonl", content.encode())
    with pytest.raises(OutputError, match=words):
        read_verdicts(str(tmp_path))


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_verdicts_follow_boxes_that_moved_and_changed_order(size):
    rng = np.random.default_rng(0)
    box = np.arange(60)[:, None] * [40, 0, 40, 0] + np.array([0, 0, 30, 30])
    kinds, order = rng.choice(["right", "wrong", "relabelled", ""], 60).tolist(), rng.permutation(60)
    given = [verdict(k, tuple(b), new_label="bus") for k, b in zip(kinds, box.tolist(), strict=True) if k]
    moved = (box + rng.uniform(-2, 2, box.shape))[order]
    result = apply(table(*(("a.tif", "car", *each) for each in moved), was=order), given, size)
    assert result["was"] == [n for n in order if kinds[n] != "wrong"]
    assert result["review"] == [kinds[n] or None for n in result["was"]]
    assert result["class_id"] == [int(kinds[n] == "relabelled") for n in result["was"]]
    assert result["label"] == [REPORT["labels"][str(number)] for number in result["class_id"]]


def test_a_verdict_takes_one_row_of_its_own_class_and_scene():
    rows = [("a.tif", "car", 2, 0, 32, 30), ("a.tif", "bus", 0, 0, 30, 30), ("c.tif", "car", 0, 0, 30, 30)]
    found = table(*rows, ("a.tif", "car", 0, 0, 30, 30), was=range(4))
    assert apply(found, [verdict("wrong", (0, 0, 30, 30))])["was"] == [0, 1, 2]


def test_a_verdict_follows_a_point_a_renamed_source_and_a_box_into_the_next_tile():
    found = table(("a.tif", "car", 8, 8, 8, 8), ("c.tif", "car", 0, 0, 9, 9), ("b.tif", "car", -9, 0, 11, 20))
    renamed = verdict("right", (0, 0, 9, 9), source="./c.tif", file="/data/c.tif")
    given = [verdict("right", (7, 7, 7, 7)), renamed, verdict("right", (489, 0, 509, 20))]
    assert apply(found, given)["review"] == ["right"] * 3


def test_a_turned_box_does_not_hand_its_verdict_to_one_that_crosses_it():
    found = table(("a.tif", "car", 0, 0, 50, 50), corners=[[0, 5, 5, 0, 50, 45, 45, 50]])
    crossing, same = (45, 0, 50, 5, 5, 50, 0, 45), (0, 6, 5, 1, 50, 45, 45, 50)
    assert apply(found, [verdict("right", (0, 0, 50, 50), corners=crossing)])["review"] == [None]
    assert apply(found, [verdict("right", (0, 0, 50, 50), corners=same)])["review"] == ["right"]


def test_a_drawn_object_is_added_once_in_the_layers_crs():
    place = {"geometry": shapely.box(500_000, 0, 500_030, 30).wkt, "crs": "EPSG:32633"}
    given = [verdict("drawn", (0, 0, 30, 30), "bus", source, **place) for source in ("a.tif", "gone.tif")]
    result = apply(table(("a.tif", "bus", 1.0, 1, 31, 31), ("a.tif", "car", 1, 1, 31, 31)), given)
    assert (result["review"], result["class_id"], result["x_min"]) == ([None, "drawn"], [0, 1], [1, 0])
    assert shapely.from_wkb(result["geometry"][1]).bounds[:2] == pytest.approx((15, 0))
