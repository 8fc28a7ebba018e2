"""The area that a set of crops has searched."""

import numpy as np

from msr_batch.crops.cutting import covered_cells, exact_rects
from msr_batch.detections import boxes
from msr_batch.detections.sightings import DETECTION
from msr_batch.grid import Octaves, Rect

_CELL, _SQUARE = 16, 8192


def searched_rects(crops: np.ndarray, octaves: Octaves) -> np.ndarray:
    """Rectangles that do not overlap, in the scenes' pixels, sorted by scene."""
    scene = octaves.scenes[crops["octave"]]
    extent = octaves.extents[octaves.first_of(scene)]
    cores = np.rint(crops["core"] / octaves.scales[crops["octave"], None]).astype(int)
    cores[:, 2:] += _CELL * (cores[:, 2:] >= extent)  # so that a last, partial cell counts
    numbers = np.unique(scene)
    bounds = [octaves[first].scene_bounds for first in octaves.first_of(numbers)]
    squares = [
        (number, square)
        for number, whole in zip(numbers, bounds, strict=True)
        for square in whole.split(_SQUARE, _SQUARE)
    ]
    table = np.array([(number, *square) for number, square in squares], int).reshape(-1, 5)
    i, j = boxes.touching_pairs(table[:, 1:], cores, table[:, 0], scene)
    parts = [np.empty(0, DETECTION)]
    for (number, square), held in zip(
        squares, np.split(j, np.searchsorted(i, np.arange(1, len(squares)))), strict=False
    ):
        parts.append(_in_square(cores[held], square, number))
    return np.concatenate(parts)


def _in_square(cores: np.ndarray, square: Rect, scene: int) -> np.ndarray:
    rects = exact_rects(covered_cells(cores, square.scale(1 / _CELL), (_CELL, _CELL)))
    found = np.zeros(len(rects), DETECTION)
    found["scene"], found["turned"] = scene, np.nan
    found["box"] = boxes.intersection(rects * _CELL + np.tile(square[:2], 2), np.array(square))
    return found
