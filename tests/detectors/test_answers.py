"""Boxes that a function cannot mean are refused, and the quirks of real models are not."""

import numpy as np
import pytest
from support.rows import as_rows

import msr_batch
from msr_batch.config import DetectorOptions
from msr_batch.detectors import find_detector

CORNERS = np.random.default_rng(0).uniform(0, 610, (40, 2))
GOOD = np.column_stack([CORNERS, CORNERS + 24, np.full(40, 0.9), np.zeros(40)])


def answers(*each):
    """For one input after another."""
    detector = find_detector(lambda rgb: each[rgb[0, 0, 0]], DetectorOptions()).load()
    return [detector.detect(np.full((1, 640, 640, 3), n, np.uint8), 0)[0] for n in range(len(each))]


def scaled(factor):
    return GOOD * [*[factor] * 4, 1, 1]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (scaled(1 / 640), "shares of the input"),
        (scaled(2), "another scale"),
        (scaled(1000 / 640), "another scale"),
        (scaled(2).clip(0, 640), "another scale"),
        (np.add(GOOD, [5000, 0, 5000, 0, 0, 0]), "off its input of 640 x 640 px"),
        (np.add(GOOD, [-320, -320, -320, -320, 0, 0]), "another origin"),
        (GOOD[:, [0, 1, 0, 1, 4, 5]], "no area"),
        (GOOD[:, [0, 1, 2, 1, 4, 5]], "no area"),
        (np.add(GOOD, [0, 0, 0, 0, 0, 2**31 + 5]), "the class 2147483653"),
        (np.add(GOOD, [0, 0, 0, 0, 0, -1]), "the class -1"),
    ],
)
def test_impossible_boxes_are_refused_whether_together_or_one_at_a_time(rows, cause):
    for each in ([rows], rows[:, None]):
        with pytest.raises(msr_batch.MsrBatchError, match=cause):
            answers(*each)


@pytest.mark.parametrize(
    ("copies", "limit"), [(2500, "100,000 boxes .* limit is 50,000"), (600, "limit is 5,000,000 overlaps")]
)
def test_too_many_boxes_are_refused(copies, limit):
    with pytest.raises(msr_batch.MsrBatchError, match=limit):
        answers(np.tile(GOOD, (copies, 1)))


@pytest.mark.parametrize(
    "rows",
    [
        [[-12, 600, 20, 655, 0.9, 0]],
        [[625, 100, 700, 140, 0.9, 0]],  # the whole of an object that is mostly beyond the edge
        [[-100, 300, 140, 320, 0.9, 0, np.pi / 2]],
        [[0, 0, 1, 1, 0.9, 2**31 - 1]],
        [[x, y, x + 4, y + 4, 0.9, 0] for x in range(0, 635, 5) for y in range(0, 635, 5)],
    ],
)
def test_odd_but_possible_boxes_are_kept(rows):
    np.testing.assert_array_equal(as_rows(answers(rows)[0]), rows)


def test_a_stray_box_without_area_is_dropped():
    clipped, point, padding = [640, 10, 640, 30, 0.9, 0], [50, 50, 50, 51, 0.9, 0], [[0] * 6] * 300
    found = answers([clipped], [*GOOD, clipped, point, *padding], [point])
    assert list(map(len, found)) == [0, len(GOOD), 0]
