"""What a random sample of judged detections says of them all."""

from typing import NamedTuple

import numpy as np

FEWEST_FOR_PRECISION, FEWEST_FOR_THRESHOLD = 10, 30
_TAIL = 0.025


class Precision(NamedTuple):
    estimate: float
    lower: float
    upper: float


class Threshold(NamedTuple):
    score: float
    precision: float  # of the sample's detections that reach it
    kept: float  # the share of the sample's right ones that do


def precision_of(is_right: np.ndarray, population: int) -> Precision | None:
    """With the 95% interval of Clopper and Pearson, less what the sample itself rules out."""
    from scipy.special import betaincinv  # slow to import

    size, right = len(is_right), int(is_right.sum())
    if size < max(min(FEWEST_FOR_PRECISION, population), 1):
        return None
    lower = float(betaincinv(right, size - right + 1, _TAIL)) if right else 0
    upper = float(betaincinv(right + 1, size - right, 1 - _TAIL)) if right < size else 1
    least, most = right / population, (right + population - size) / population
    return Precision(right / size, max(lower, least), min(upper, most))


def best_threshold(scores: np.ndarray, is_right: np.ndarray) -> Threshold | None:
    """The lowest, in hundredths, of those with the best F1. Objects that were never detected don't count."""
    if len(scores) < FEWEST_FOR_THRESHOLD or not is_right.any():
        return None
    rounded = np.floor(scores * 100 + 1e-9) / 100
    candidates, which = np.unique(rounded, return_inverse=True)
    kept, right = (np.bincount(which, weights)[::-1].cumsum()[::-1] for weights in (None, is_right))
    best = int(np.argmax(right / (kept + right[0])))
    return Threshold(float(candidates[best]), float(right[best] / kept[best]), float(right[best] / right[0]))
