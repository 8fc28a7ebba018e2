"""The job-wide order of windows, from histograms that each tile adds to."""

from dataclasses import dataclass

import numpy as np


def histogram(scores: np.ndarray) -> np.ndarray:
    """The count of each float16, by its bits. So it is exact, and those of tiles add up."""
    return np.bincount(scores[~np.isnan(scores)].view(np.uint16), minlength=2**16)


@dataclass(frozen=True)
class Ranking:
    scores: np.ndarray  # each distinct score, from the highest down
    shares: np.ndarray  # the share of all windows that score at least as much
    windows: int

    @classmethod
    def of(cls, histogram: np.ndarray) -> Ranking:
        codes = np.flatnonzero(histogram)
        negated, which = np.unique(
            -codes.astype(np.uint16).view(np.float16).astype(float), return_inverse=True
        )
        counts = np.bincount(which, histogram[codes])
        return cls(-negated, counts.cumsum() / max(counts.sum(), 1), int(counts.sum()))

    def threshold(self, share: float) -> float:
        """The lowest threshold that selects no more than this share of the windows."""
        count = int(np.searchsorted(self.shares, share + 1e-12, side="right"))
        return float(self.scores[count - 1]) if count else np.inf

    def share(self, scores: np.ndarray | float) -> np.ndarray:
        """The share of windows that each score would select as a threshold."""
        return np.append(0, self.shares)[np.searchsorted(-self.scores, -np.asarray(scores), side="right")]
