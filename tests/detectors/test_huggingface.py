"""The `hf:` back end, on tiny models, in an environment that has transformers."""

import pickle

import numpy as np
import pytest
from support.peers import run_with_peers
from support.rows import same_outlines, twins


@pytest.fixture(scope="module")
def noted(tmp_path_factory):
    run_with_peers("try_huggingface.py", folder := tmp_path_factory.mktemp("hf"))
    return pickle.loads((folder / "noted.pickle").read_bytes())


@pytest.mark.parametrize("name", ["yolos", "detr"])
def test_a_processor_that_pads_and_resizes_moves_no_box(noted, name):
    for ours in noted[name]["ours"]:
        np.testing.assert_allclose(ours, noted[name]["theirs"], atol=0.01)


@pytest.mark.parametrize("name", ["yolos", "detr"])
def test_the_cap_on_boxes_is_known(noted, name):
    assert noted[name]["most_boxes"] == 12


@pytest.mark.parametrize("name", ["owlvit", "owlv2", "grounding_dino"])
def test_a_zero_shot_model_finds_what_is_named(noted, name):
    for ours, theirs in zip(noted[name]["ours"], noted[name]["theirs"], strict=True):
        assert len(twins(ours, theirs)) == len(ours)
    assert set(np.concatenate(noted[name]["ours"])["label"]) == {0, 1}
    assert noted[name]["labels"] == {0: "ship", 1: "Oil tank"} and noted[name]["follows its names"]
    assert "give --names" in noted[name]["without names"] and "--names: " in noted[name]["too long"]


@pytest.mark.parametrize("name", ["detr_masks", "rf_detr_masks", "mask2former", "maskformer"])
def test_an_instance_model_gives_its_masks(noted, name):
    for ours, (scores, labels, masks) in zip(noted[name]["ours"], noted[name]["theirs"], strict=True):
        np.testing.assert_allclose(ours["score"], scores, atol=1e-4)
        assert ours["label"].tolist() == labels.tolist() and same_outlines(ours, masks)


@pytest.mark.parametrize("kind", ["of a folder", "of a revision"])
def test_the_contents_change_with_the_model(noted, kind):
    first, same, changed = noted[kind]
    assert first == same != changed
