"""The job-wide order of windows, from histograms that each tile adds to."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


def histogram(scores: np.ndarray) -> np.ndarray:
    """Rows of score and count. Scores are float16, so this is exact and has few rows."""
    counts = np.bincount(scores[~np.isnan(scores)].view(np.uint16))
    codes = np.flatnonzero(counts)
    return np.column_stack([codes.astype(np.uint16).view(np.float16).astype(float), counts[codes]])


@dataclass(frozen=True)
class Ranking:
    scores: np.ndarray  # each distinct score, from the highest down
    shares: np.ndarray  # the share of all windows that score at least as much
    windows: int

    @classmethod
    def of(cls, histograms: Iterable[np.ndarray]) -> "Ranking":
        rows = np.concatenate([np.empty((0, 2)), *histograms])
        negated, which = np.unique(-rows[:, 0], return_inverse=True)
        counts = np.bincount(which, rows[:, 1])
        return cls(-negated, counts.cumsum() / max(counts.sum(), 1), int(counts.sum()))

    def threshold(self, share: float) -> float:
        """The lowest threshold that selects no more than this share of the windows."""
        count = int(np.searchsorted(self.shares, share + 1e-12, side="right"))
        return float(self.scores[count - 1]) if count else np.inf

    def share(self, scores: np.ndarray | float) -> np.ndarray:
        """The share of windows that each score would select as a threshold."""
        return np.append(0, self.shares)[np.searchsorted(-self.scores, -np.asarray(scores), side="right")]
