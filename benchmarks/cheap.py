"""Detectors that cost next to nothing, or only wait. They say nothing of accuracy."""

import time

import numpy as np

_GRID = np.mgrid[4:640:8, 4:640:8].reshape(2, -1).T
_CROWD = np.column_stack([_GRID - 2, _GRID + 2, np.ones(len(_GRID)), np.zeros(len(_GRID))])


def white_spots(rgb):
    return [
        (x * 64 + 24, y * 64 + 24, x * 64 + 40, y * 64 + 40, 1, 0)
        for y, x in np.argwhere(rgb[32::64, 32::64, 2] > 253)
    ]


def crowd(rgb):
    """An object every 8 px."""
    return _CROWD


def sleeper(rgb):
    time.sleep(0.5)
    return []
