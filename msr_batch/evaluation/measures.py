"""The thesis's measures of selection and of detection, and Boudissa's of saliency maps."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from msr_batch.detections import boxes

_F_BETA_SQUARED = 0.3


class Objects(NamedTuple):
    """Labels or detections. Only those of one group, which is a scene and a class, can match."""

    box: np.ndarray
    group: np.ndarray


def needed_shares(window_shares: np.ndarray, matched: np.ndarray, objects: int) -> np.ndarray:
    """For each object, the least WSR that selects a window in which it is found; NaN if it never is."""
    needed = np.full(objects, np.nan)
    np.fmin.at(needed, matched, window_shares)
    return needed


def sfnr(needed: np.ndarray, wsr: np.ndarray | float) -> np.ndarray:
    """Equation 4.5: of the objects that all windows find, the share that these rates lose."""
    findable = np.sort(needed[~np.isnan(needed)])
    return 1 - np.searchsorted(findable, np.asarray(wsr) + 1e-12, side="right") / len(findable)


def wilson(share: float, count: int) -> tuple[float, float]:
    """A 95% interval."""
    z = 1.96**2 / count
    middle, reach = (share + z / 2) / (1 + z), sqrt(z * share * (1 - share) + z**2 / 4) / (1 + z)
    return max(middle - reach, 0), min(middle + reach, 1)


def judge(found: Objects, scores: np.ndarray, labels: Objects, ignored: np.ndarray) -> np.ndarray:
    """As COCO does, the surest first: 1 for a true detection, 0 for a false one, -1 for an ignored one."""
    counted, crowds = (Objects(labels.box[chosen], labels.group[chosen]) for chosen in (~ignored, ignored))
    verdicts = np.zeros(len(scores), int)
    i, j = boxes.touching_pairs(found.box, crowds.box, found.group, crowds.group)
    in_crowd = boxes.area(boxes.intersection(found.box[i], crowds.box[j]))
    verdicts[i[in_crowd >= boxes.MATCH * boxes.area(found.box[i])]] = -1
    i, j = boxes.matching_pairs(found.box, counted.box, found.group, counted.group)
    order = np.lexsort((i, -scores[i]))
    verdicts[i[order][boxes.first_come(i[order], len(scores) + j[order])]] = 1
    return verdicts


def running_counts(verdicts: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """True and false detections, as the threshold falls."""
    ordered = verdicts[np.argsort(-scores, kind="stable")]
    ordered = ordered[ordered >= 0]
    return np.cumsum(ordered == 1), np.cumsum(ordered == 0)


def average_precision(true: np.ndarray, false: np.ndarray, objects: int) -> float:
    """COCO's: the mean, over 101 recalls, of the best precision at or beyond each."""
    best = np.maximum.accumulate((true / (true + false))[::-1])[::-1]
    return float(np.append(best, 0)[np.searchsorted(true / objects, np.linspace(0, 1, 101))].mean())


def precision_and_recall(inside: np.ndarray, outside: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of one map at 256 thresholds over its own range, from each value's pixels in the mask and out."""
    levels = np.rint((values - values.min()) / (np.ptp(values) or 1) * 255).astype(int)
    hits, others = (np.bincount(levels, counts, 256)[::-1].cumsum()[::-1] for counts in (inside, outside))
    return np.array([hits / np.maximum(hits + others, 1), hits / max(inside.sum(), 1)])


def f_measure(precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    weighted = _F_BETA_SQUARED * precision + recall
    return (1 + _F_BETA_SQUARED) * precision * recall / np.maximum(weighted, 1e-12)
