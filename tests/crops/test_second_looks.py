import numpy as np
import pytest

from msr_batch.crops.canvas import map_back
from msr_batch.crops.cutting import Look, make_crops
from msr_batch.crops.findings import Findings
from msr_batch.crops.packing import pack
from msr_batch.crops.rules import MinScore, Rules
from msr_batch.crops.second_looks import second_looks
from msr_batch.detections import boxes
from msr_batch.detections.merge import Merging
from msr_batch.detections.predictions import from_rows
from msr_batch.grid import Octave, Octaves, Rect, SliceGrid

OCTAVES = Octaves([Octave(0, 1, Rect(0, 0, 2000, 2000))])
RULES = Rules(SliceGrid((640, 640), 128), MinScore(0.5), Merging(0.5))
BOX = np.array([990, 990, 1010, 1010])


def glance(room, score):
    return Look.GLANCE, 1000 + room * boxes.OUTWARD, 16, score


def close_beside(score):
    """A second look at a neighbour, with the object in its margin."""
    return Look.CLOSE, np.array([960, 928, 1104, 1072]), 55, score


def findings_of(*seen):
    crops, sightings = [], []
    for number, (look, rect, margin, score) in enumerate(seen):
        crops.append(make_crops(0, [rect], [rect - margin * boxes.OUTWARD], look))
        [placed] = pack(crops[-1], (640, 640))
        rows = np.array([[*BOX - np.tile(rect[:2], 2), score, 0]])
        sightings.append(map_back(from_rows(rows[rows[:, 4] > 0]), placed, number, OCTAVES, [None]))
    return Findings(RULES, OCTAVES, np.concatenate(crops), np.arange(len(crops)), np.concatenate(sightings))


def due(*seen, follow_hints=True):
    return second_looks(findings_of(*seen), 16, follow_hints)


@pytest.mark.parametrize(
    "seen",
    [[glance(24, 0.35)], [glance(24, 0.6)], [close_beside(0.8)], [glance(24, 0.2), close_beside(0.8)]],
)
def test_what_more_room_could_change_gets_one_look_with_it(seen):
    [look] = due(*seen)
    assert look["look"] == Look.CLOSE and boxes.room(BOX, look["rect"]).min() >= 46


@pytest.mark.parametrize(
    "seen",
    [[glance(24, 0.2)], [glance(24, 0.95)], [glance(64, 0.51)], [glance(64, 0.8), close_beside(0.8)]],
)
def test_what_is_settled_gets_none(seen):
    assert not len(due(*seen))


def test_a_fixed_budget_follows_no_hint():
    assert not len(due(close_beside(0.8), follow_hints=False))


SLICE_BESIDE = Look.SLICE, np.array([384, 640, 1024, 1280]), 64, 0.99


@pytest.mark.parametrize(
    ("seen", "count"),
    [
        ([SLICE_BESIDE, (Look.SLICE, np.array([896, 640, 1536, 1280]), 64, 0)], 1),
        ([SLICE_BESIDE, glance(64, 0)], 1),
        ([SLICE_BESIDE], 0),
        ([close_beside(0.99), glance(64, 0)], 0),
    ],
    ids=["a slice missed it", "a glance missed it", "not searched", "in a packed crop's margin"],
)
def test_a_sure_box_in_a_margin_counts_only_from_a_slice_and_in_a_searched_place(seen, count):
    assert len(findings_of(*seen).detections) == count
