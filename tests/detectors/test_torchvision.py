"""torchvision's real exports and dicts, against its own answers."""

import pickle

import numpy as np
import pytest
from support.peers import run_with_peers
from support.rows import same_outlines, twins

from msr_batch.config import DetectorOptions
from msr_batch.detectors import find_detector


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    run_with_peers("export_torchvision.py", folder := tmp_path_factory.mktemp("torchvision"))
    return folder


@pytest.mark.parametrize("name", ["retina", "mask", "keypoints"])
def test_an_export_and_a_function_give_what_the_model_gives(exports, name):
    noted = pickle.loads((exports / "noted.pickle").read_bytes())
    theirs, detector = noted[name], find_detector(str(exports / f"{name}.onnx"), DetectorOptions()).load()
    rows = np.column_stack([theirs[key] for key in ("boxes", "scores", "labels")])
    for found in (theirs["function"], *detector.detect(np.stack([noted["image"]] * 2), 0)):
        assert len(found) == len(rows) > 2
        found = twins(found, rows)
        if name == "mask":
            assert same_outlines(found, theirs["masks"][:, 0])
        if name == "keypoints":
            np.testing.assert_allclose(np.stack(found["keypoints"]), theirs["keypoints"], atol=0.01)
    assert detector.most_boxes == theirs["most_boxes"] == 100 and detector.counts_from_one
    assert not len(detector.detect(noted["image"][None], 1)[0])
