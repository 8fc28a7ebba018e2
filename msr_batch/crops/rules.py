"""What counts as a detection, and how much a crop's lack of context may change that."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from msr_batch.crops.cutting import HALF_PHASE, Cropping
from msr_batch.detections.merge import Merging
from msr_batch.grid import PHASE, SliceGrid

# A crop's edge that touches an object can lower, or raise, its score's odds by these factors.
HIDING, INVENTING = 4.7, 27.0
FLICKER = 3.0


class MinScore(NamedTuple):
    usual: float
    by_class: tuple[tuple[int, float], ...] = ()

    def of(self, found: np.ndarray) -> np.ndarray:
        scores = np.full(len(found), self.usual, float)
        for label, score in self.by_class:
            scores[found["label"] == label] = score
        return scores

    @property
    def all(self) -> np.ndarray:
        return np.array([self.usual, *dict(self.by_class).values()], float)


@dataclass(frozen=True)
class Rules:
    grid: SliceGrid
    min_score: MinScore
    merging: Merging

    @property
    def context(self) -> int:
        """The room around an object that the exhaustive run can be counted on to give."""
        return max(int(self.grid.margin_xy.min()), PHASE)

    @property
    def enough_room(self) -> int:
        """With this much around its centre, an object scores about as it does in a slice."""
        return 7 * self.context // 8

    def usual_cropping(self, margin: int | None = None) -> Cropping:
        """Where no pilot has chosen one."""
        margin = self.context if margin is None else margin
        return Cropping(margin, HALF_PHASE if margin % PHASE else PHASE)

    def score_at(self, odds: Any, scores: np.ndarray) -> np.ndarray:
        """The scores whose odds are these times theirs. One that is no probability stays."""
        chances = np.where((scores > 0) & (scores < 1), scores, 0.5)
        return np.where(chances == scores, chances / (chances + (1 - chances) / odds), scores)

    @property
    def lowest_score(self) -> float:
        """Weaker boxes could not become detections with any amount of context."""
        return float(self.score_at(1 / HIDING, self.min_score.all).min())

    def is_weak(self, found: np.ndarray) -> np.ndarray:
        """So near its threshold that any change of context may take it across."""
        return found["score"] < self.score_at(FLICKER, self.min_score.of(found))
