"""The thesis's measures of selection and of detection, and Boudissa's of saliency maps."""

from math import floor, sqrt
from typing import NamedTuple

import numpy as np

from msr_batch.detections import boxes

_F_BETA_SQUARED = 0.3


class GroupedBoxes(NamedTuple):
    """Labels or detections. Only those of one group, which is a scene and a class, can match."""

    box: np.ndarray
    group: np.ndarray


class Matching(NamedTuple):
    """When a detection finds a label. A point and a box match if the box holds the point."""

    iou: float = boxes.MATCH
    distance: float = 10  # px, between two points

    def pairs(self, found: GroupedBoxes, labels: GroupedBoxes) -> boxes.Pairs:
        """All that match, the best first."""
        found_point, label_point = boxes.area(found.box) == 0, boxes.area(labels.box) == 0
        reach = found.box + found_point[:, None] * self.distance * boxes.OUTWARD
        i, j = boxes.touching_pairs(reach, labels.box, found.group, labels.group)
        a, b, points = found.box[i], labels.box[j], found_point[i].astype(int) + label_point[j]
        overlap, apart = boxes.iou(a, b), np.hypot(*(boxes.centres(a) - boxes.centres(b)).T)
        shared = boxes.intersection(a, b)
        tests = overlap >= self.iou, (shared[:, :2] <= shared[:, 2:]).all(axis=1), apart <= self.distance
        kept = np.flatnonzero(np.choose(points, tests))
        kept = kept[np.argsort(np.where(points, apart, -overlap)[kept], kind="stable")]
        return i[kept], j[kept]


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


def judge(
    found: GroupedBoxes, scores: np.ndarray, labels: GroupedBoxes, ignored: np.ndarray, matching: Matching
) -> tuple[np.ndarray, np.ndarray]:
    """As COCO does, the surest first: 1 for a true detection, 0 for a false one, -1 for an ignored one.

    Also marks the labels that were missed.
    """
    counted, crowds = (
        GroupedBoxes(labels.box[chosen], labels.group[chosen]) for chosen in (~ignored, ignored)
    )
    verdicts, missed = np.zeros(len(scores), int), ~ignored
    i, j = boxes.touching_pairs(found.box, crowds.box, found.group, crowds.group)
    in_crowd = boxes.area(boxes.intersection(found.box[i], crowds.box[j]))
    verdicts[i[in_crowd >= matching.iou * boxes.area(found.box[i])]] = -1
    i, j = matching.pairs(found, counted)
    order = np.lexsort((i, -scores[i]))
    taken = order[boxes.first_come(i[order], len(scores) + j[order])]
    verdicts[i[taken]], missed[np.flatnonzero(~ignored)[j[taken]]] = 1, False
    return verdicts, missed


def best_f1(verdicts: np.ndarray, scores: np.ndarray, objects: int) -> tuple[float, float | None]:
    """The best F1 of any threshold, and the roundest threshold that gives it."""
    true, false = running_counts(verdicts, scores)
    if not true.any():
        return 0.0, None
    falling = np.sort(scores[verdicts >= 0])[::-1]
    is_cut = np.append(np.diff(falling) < 0, True)  # no threshold parts equal scores
    best = int(np.argmax(f1 := is_cut * 2 * true / (true + false + objects)))
    score = float(falling[best])
    below = falling[best + 1] if best + 1 < len(falling) else score - 0.01
    rounded = (floor(score * 10**digits) / 10**digits for digits in range(1, 10))
    return float(f1[best]), next((each for each in rounded if below < each <= score), score)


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
