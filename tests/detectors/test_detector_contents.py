"""A change to what a function loads changes its contents, and is seen by a process that has run it."""

import importlib
import sys

import numpy as np
import pytest
from support.models import write_fixed

from msr_batch.config import DetectorOptions
from msr_batch.detectors import dependencies, find_detector

ANSWER = "def find(rgb):\n    return [[10, 10, 20, 20, 1, {}]]\n"
READ = "LABEL = int(open('label.txt').read())\n"
# The files, of which one holds the class in the place of @.
PROJECTS = {
    "import": {"mine.py": "from aid import LABEL\n" + ANSWER.format("LABEL"), "aid.py": "LABEL = @"},
    "import of an import": {
        "mine.py": "from kit import LABEL\n" + ANSWER.format("LABEL"),
        "kit/__init__.py": "from . import deep\nLABEL = deep.LABEL",
        "kit/deep.py": "LABEL = @",
    },
    "import at the first call": {
        "mine.py": "def label():\n    import aid\n    return aid.LABEL\n" + ANSWER.format("label()"),
        "aid.py": "LABEL = @",
    },
    "import by name": {
        "mine.py": "aid = __import__('aid')\n" + ANSWER.format("aid.LABEL"),
        "aid.py": "LABEL = @",
    },
    "weights": {"mine.py": READ + ANSWER.format("LABEL"), "label.txt": "@"},
    "weights of an import": {
        "mine.py": "import aid\n" + ANSWER.format("aid.LABEL"),
        "aid.py": READ,
        "label.txt": "@",
    },
    "weights at the first call": {"mine.py": ANSWER.format("int(open('w.bin').read())"), "w.bin": "@"},
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each not in dependencies._FOLDERS])
    monkeypatch.setattr(dependencies, "_FOLDERS", [])
    monkeypatch.setattr(dependencies, "_IMPORTED", {})
    yield
    for name in ("mine", "aid", "kit", "kit.deep", "theirs"):
        sys.modules.pop(name, None)


def write(folder, files, label=0):
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if not path.exists() or "@" in text:
            path.write_text(text.replace("@", str(label)))


def load(spec):
    """The class that it gives, its contents and its fingerprint."""
    recipe = find_detector(spec, DetectorOptions())
    recipe = recipe.with_contents(detector := recipe.load())
    [[row]] = detector.detect(np.zeros((1, 640, 640, 3), np.uint8), 0)
    return row["label"], recipe.contents, recipe.fingerprint


@pytest.mark.parametrize("spec", ["mine.py:find", "mine:find"])
@pytest.mark.parametrize("name", PROJECTS)
def test_an_edit_is_seen_and_nothing_else_is_taken_for_one(tmp_path, name, spec):
    write(tmp_path, PROJECTS[name], 3)
    first = load(spec)
    assert first[0] == 3 and load(spec) == first
    write(tmp_path, PROJECTS[name], 4)
    second = load(spec)
    assert second[0] == 4 and second[1] != first[1] and second[2] == first[2]
    write(tmp_path, PROJECTS[name], 3)
    assert load(spec) == first


def test_two_projects_may_give_a_module_one_name(tmp_path):
    for label in (3, 4, 3):
        write(folder := tmp_path / str(label), {**PROJECTS["import"], "aid.py": f"LABEL = {label}"})
        assert load(f"{folder}/mine.py:find")[0] == label


def test_a_log_that_it_writes_is_not_among_its_contents(tmp_path):
    code = "open('log.txt', 'a').write('loaded')\nopen('log.txt').read()\n"
    write(tmp_path, {"mine.py": code + ANSWER.format(3)})
    assert load("mine.py:find") == load("mine.py:find")


def test_a_callable_depends_on_its_closure_and_on_the_modules_that_it_names(tmp_path):
    write(tmp_path, {"aid.py": "LABEL = @"}, 3)
    sys.path.append(str(tmp_path))

    def adding(more):
        aid = importlib.import_module("aid")
        return lambda rgb: [[10, 10, 20, 20, 1, aid.LABEL + more]]

    found = [load(adding(0)), load(adding(10))]
    write(tmp_path, {"aid.py": "LABEL = @"}, 4)
    labels, contents, _ = zip(*found, load(adding(0)), strict=True)
    assert labels == (3, 13, 4) and len(set(contents)) == 3


def test_installed_packages_count_by_their_version(tmp_path):
    files = {"theirs.py": "", "Other-1.dist-info/RECORD": "theirs.py,,"}
    files["Other-1.dist-info/METADATA"] = "Name: Other\nVersion: @"
    write(tmp_path, {"mine.py": "import theirs\n" + ANSWER.format(3)})
    sys.path.append(str(tmp_path / "site-packages"))
    contents = []
    for version in (1, 1, 2):
        write(tmp_path / "site-packages", files, version)
        contents.append(load("mine.py:find")[1])
    assert contents[0] == contents[1] != contents[2]


def test_a_model_depends_on_its_runtime(tmp_path, monkeypatch):
    output = np.float32([[[10, 10, 20, 20, 1, 3]]])
    recipe = find_detector(
        str(write_fixed(tmp_path / "m.onnx", {"y": output}, end2end="True")), DetectorOptions()
    )
    before = recipe.with_contents(recipe.load())
    monkeypatch.setattr("onnxruntime.__version__", "0")
    assert recipe.with_contents(recipe.load()).contents != before.contents
