"""`--names`, and `--min-score` by class."""

from types import SimpleNamespace

import pytest
from support.scenes import planted_scene

from msr_batch.class_names import labels_of, names_from
from msr_batch.config import DetectorOptions
from msr_batch.errors import SettingsError
from msr_batch.min_scores import split_min_score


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
