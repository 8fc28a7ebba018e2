"""Weak boxes that a cheaper search loses on balance, because it scores them a little lower.

Few boxes cross the threshold in an audit, but every box near it shows how far the scores have moved. The
search has seen all the boxes that lie that far under the threshold, so it can count them.
"""

from dataclasses import dataclass, field, replace
from math import log
from statistics import NormalDist

import numpy as np

from msr_batch.crops.rules import FLICKER, MinScore
from msr_batch.detections import boxes
from msr_batch.detections.sightings import kinds
from msr_batch.search import policy

_SPREAD = np.array([NormalDist().inv_cdf(share) for share in np.arange(0.05, 1, 0.1)])


def log_odds(found: np.ndarray, min_score: MinScore) -> np.ndarray:
    """Over those of the threshold. Scores that are no probabilities are never weak."""
    least = min_score.of(found)
    scores, chances = (each.clip(1e-6, 1 - 1e-6) for each in (found["score"], least))
    odds = np.log(scores / (1 - scores) * (1 - chances) / chances)
    return np.where((least > 0) & (least < 1), odds, np.inf)


def paired(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    classes = np.union1d(first["label"], second["label"])
    i, j = boxes.matching_pairs(first["box"], second["box"], kinds(first, classes), kinds(second, classes))
    chosen = boxes.first_come(i, len(first) + j)
    return i[chosen], j[chosen]


def drops(exact: np.ndarray, other: np.ndarray, min_score: MinScore) -> np.ndarray:
    """For pairs of boxes near the threshold, by how much the second's log odds are lower."""
    high, low = log_odds(exact, min_score), log_odds(other, min_score)
    near = np.abs(high + low) / 2 < log(FLICKER)
    return high[near] - low[near]


@dataclass(frozen=True)
class Drift:
    drops: np.ndarray = field(default_factory=lambda: np.empty(0))  # in the audit
    # Of the search's boxes elsewhere that no exact slice has settled:
    odds: np.ndarray = field(default_factory=lambda: np.empty(0))
    labels: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    slices: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    @property
    def mean(self) -> float:
        return float(self.drops.mean()) if len(self.drops) else 0.0

    @property
    def error(self) -> float:
        """Of the mean. A few pairs that agree prove little."""
        squares = np.square(self.drops - self.mean).sum() + policy.USUAL_DROP**2
        return float(np.sqrt(squares)) / max(len(self.drops), 1)

    def lost(self, errors: float = 0) -> int:
        """If the scores have dropped by the mean and this many errors. Negative for a gain."""
        return int((self.odds >= -self.mean - errors * self.error).sum() - (self.odds >= 0).sum())

    def likely(self) -> float:
        return max(float(np.mean([self.lost(errors) for errors in _SPREAD])), 0)

    def at(self, level: float) -> int:
        return max(self.lost(NormalDist().inv_cdf(level)), 0)

    def correction(self, worth: float) -> float:
        """The log odds to add to the search's scores, if a small shift would mend this many boxes.

        It leans towards gaining boxes, which the audit allows more of than losing them.
        """
        if self.lost(errors := policy.LEAN) <= worth and self.lost(errors := policy.CLEARLY) >= -worth:
            return 0
        lift = self.mean + errors * self.error
        is_small = 0 < abs(self.mean) < policy.LARGEST_LIFT
        return float(np.clip(lift, -policy.LARGEST_LIFT, policy.LARGEST_LIFT)) if is_small else 0

    def of_class(self, label: int | None) -> Drift:
        return self if label is None else replace(self, odds=self.odds[self.labels == label])

    def slices_to_settle(self, spared: float) -> np.ndarray:
        """The fewest whose exact answers would leave no more than this many boxes lost."""
        lost = (self.odds < 0) & (self.odds >= -self.mean - self.error)
        slices, counts = np.unique(self.slices[lost], return_counts=True)
        order = np.argsort(-counts, kind="stable")
        return slices[order[: np.searchsorted(counts[order].cumsum(), lost.sum() - spared) + 1]]
