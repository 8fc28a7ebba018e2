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
    rows = [
        (number, *square)
        for number in np.unique(scene)
        for square in octaves[octaves.first_of(number)].scene_bounds.split(_SQUARE, _SQUARE)
    ]
    table = np.array(rows, int).reshape(-1, 5)
    i, j = boxes.touching_pairs(table[:, 1:], cores, table[:, 0], scene)
    held = np.split(cores[j], np.searchsorted(i, np.arange(1, len(rows))))
    parts = (_in_square(own, Rect(*row[1:]), row[0]) for row, own in zip(rows, held, strict=False))
    return np.concatenate([np.empty(0, DETECTION), *parts])


def _in_square(cores: np.ndarray, square: Rect, scene: int) -> np.ndarray:
    rects = exact_rects(covered_cells(cores, square.scale(1 / _CELL), (_CELL, _CELL)))
    found = np.zeros(len(rects), DETECTION)
    found["scene"], found["turned"] = scene, np.nan
    found["box"] = boxes.intersection(rects * _CELL + np.tile(square[:2], 2), np.array(square))
    return found
