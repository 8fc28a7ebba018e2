"""`--names`, and `--min-score` by class."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.detectors import squares
from support.scenes import ground, plant, planted_scene, same_boxes, scatter, write

from msr_batch.class_names import labels_of, names_from
from msr_batch.config import DetectorOptions
from msr_batch.errors import SettingsError
from msr_batch.jobfile import with_job_file
from msr_batch.min_scores import split_min_score

pytestmark = pytest.mark.usefixtures("unstored")


def named(value, **model):
    names = names_from(DetectorOptions.parse(names=value).names)
    return labels_of(
        SimpleNamespace(**{"labels": {}, "class_count": None, "counts_from_one": False} | model), names
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("classes.txt", b"oil tank\nno\n"),
        ("obj.names", b"\xef\xbb\xbfoil\xc2\xa0tank \r\nno\r\n\r\n"),
        ("data.yaml", b"nc: 2\nnames: ['oil tank', no]\n"),
        ("data.YML", b"path: x\nnames:\n  1: no\n  0: oil tank\n"),
    ],
)
def test_a_file_of_names_reads_as_the_list_does(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert named(tmp_path / name) == named("oil tank, no") == {0: "oil tank", 1: "no"}


def test_python_may_give_names_with_commas_or_gaps():
    assert named(["tench, a fish", "b"]) == {0: "tench, a fish", 1: "b"}
    assert named({2: "c", 0: "a"}) == {0: "a", 2: "c"}


def test_coco_follows_the_numbering_of_the_model():
    assert [named("COCO")[number] for number in (0, 4, 8, 79)] == ["person", "airplane", "boat", "toothbrush"]
    for labels in (named("coco91"), named("coco", class_count=91), named("coco", counts_from_one=True)):
        assert [labels[number] for number in (1, 5, 13, 90)] == [
            "person",
            "airplane",
            "stop sign",
            "toothbrush",
        ]


@pytest.mark.parametrize(
    ("value", "message"),
    [("a,b", "2 names, and the model has 3"), ("gone.txt", "no such file"), ("a.json", "give a .txt")],
)
def test_names_that_cannot_be_right_are_refused(value, message):
    with pytest.raises(SettingsError, match=message):
        named(value, class_count=3)


def test_a_run_and_its_profile_keep_the_names_of_a_file(run, tmp_path):
    scene, _ = planted_scene(tmp_path / "a.tif", 500, 3)
    (file := tmp_path / "classes.txt").write_text("hut\n")
    first = run(scene, names=file, classes="Hut")
    file.unlink()
    for result in (first, run(scene, profile=first.out)):
        assert result.detections["label"].to_pylist() == ["hut"] * 3


@pytest.mark.parametrize("value", ["0.3, oil tank = .5", ["oil tank=0.5", 0.3], {"*": 0.3, "oil tank": 0.5}])
def test_scores_by_class_read_alike_in_every_form(value):
    assert split_min_score(DetectorOptions.parse(min_score=value).min_score) == (0.3, {"oil tank": 0.5})


@pytest.mark.parametrize("value", ["0,5", "ship", "ship=nan", "a=1,a=2", ""])
def test_unclear_scores_are_refused(value):
    with pytest.raises(SettingsError, match="--min-score"):
        DetectorOptions.parse(min_score=value)


@pytest.mark.parametrize("way", [{"recall": 1}, {}], ids=["every slice", "default"])
def test_each_class_is_kept_from_its_own_score(run, tmp_path, way):
    def painted(rgb):
        rows = np.reshape(squares(rgb), (-1, 6))
        x, y = ((rows[:, :2] + rows[:, 2:4]) // 2).astype(int).T
        rows[:, 4], rows[:, 5] = rgb[y, x, 1] / 100, rgb[y, x, 2]
        return rows

    pixels, boxes = ground(3072, 3072), scatter(3072, 3072, 900)
    kinds = [(score, label) for score in (20, 40, 60) for label in (0, 1, 2)]
    for number, (score, label) in enumerate(kinds):
        plant(pixels, boxes[number::9], (250, score, label))
    scene = write(tmp_path / "a.tif", pixels)
    result = run(scene, detector=painted, names="a,b,c", min_score={"*": 0.3, "B": 0.5, 2: 0.1}, **way)
    kept = [boxes[n::9] for n, (score, label) in enumerate(kinds) if score > (30, 50, 10)[label]]
    assert same_boxes(result, np.concatenate(kept)) and result.report["exhaustive"] == bool(way)
    assert "0.3 (0.5 for b, 0.1 for c)" in Path(result.out, "report.html").read_text()
    with pytest.raises(SettingsError, match="no class d"):
        run(scene, names="a,b,c", min_score="d=0.5")


def test_a_job_file_may_give_a_score_for_each_class(tmp_path):
    (job := tmp_path / "job.yaml").write_text("min_score:\n  oil tank: 0.5\n  '*': 0.3\n")
    assert DetectorOptions.parse(**with_job_file(None, {"config": job})).min_score == "0.3,oil tank=0.5"
