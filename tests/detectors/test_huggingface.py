"""The `hf:` back end, on tiny models, in an environment that has transformers."""

import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="module")
def noted(tmp_path_factory):
    if not (python := os.environ.get("MSR_BATCH_ULTRALYTICS")):
        pytest.skip("MSR_BATCH_ULTRALYTICS does not name a Python that has transformers")
    folder, here = tmp_path_factory.mktemp("hf"), Path(__file__).parents[1]
    env = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder), "HF_HUB_CACHE": str(folder / "hub")}
    subprocess.run(
        [python, here / "support/try_huggingface.py"],
        cwd=folder,
        env=os.environ | env | {"PYTHONPATH": str(here.parent)},
        check=True,
    )
    return pickle.loads((folder / "noted.pickle").read_bytes())


@pytest.mark.parametrize("name", ["yolos", "detr"])
def test_a_processor_that_pads_and_resizes_moves_no_box(noted, name):
    for ours in noted[name]["ours"]:
        np.testing.assert_allclose(ours, noted[name]["theirs"], atol=0.01)


@pytest.mark.parametrize("name", ["yolos", "detr"])
def test_the_cap_on_boxes_is_known(noted, name):
    assert noted[name]["most_boxes"] == 12


@pytest.mark.parametrize("kind", ["of a folder", "of a revision"])
def test_the_contents_change_with_the_model(noted, kind):
    first, same, changed = noted[kind]
    assert first == same != changed
