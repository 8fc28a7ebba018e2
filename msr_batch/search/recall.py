"""What an audit says about recall. The sampled unit is the slice, because objects cluster."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import ceil, hypot, log

import numpy as np

from msr_batch.search import policy
from msr_batch.search.drift import Drift

# The interval's 5% is spent mostly on the lower side, which is the one that users rely on.
LOWER_TAIL, _UPPER_TAIL = 0.04, 0.01


@dataclass(frozen=True)
class Recall:
    estimate: float
    lower: float
    upper: float

    @classmethod
    def of(cls, found: int, missing: Iterable[float]) -> Recall:
        """`found` includes the audit's own finds."""
        return cls(*(found / (found + each) if each else 1.0 for each in missing))


@dataclass(frozen=True)
class AuditSample:
    """Slices drawn uniformly and run whole, and what the search had missed in each."""

    population: int  # the slices that they were drawn from
    misses: np.ndarray
    cluster: float = 1  # how many misses to expect together, going by the objects that were found last
    drift: Drift = field(default_factory=Drift)

    @property
    def weight(self) -> float:
        """How many slices outside the audit each of its own stands for."""
        return self.population / len(self.misses) - 1 if len(self.misses) else 0.0

    @property
    def _sampled_missing(self) -> float:
        return self.weight * float(self.misses.sum())

    @property
    def still_missing(self) -> float:
        return self._sampled_missing + self.drift.likely()

    def most_missing(self, tail: float) -> float:
        """A gamma bound that fails with chance `tail`. It allows for one more cluster than was met."""
        cluster = max(self.cluster, cluster_size(self.misses))
        sampled = self._quantile(np.append(self.misses, cluster), 1 - tail) - self._sampled_missing
        return self.still_missing + hypot(sampled, max(self.drift.at(1 - tail) - self.drift.likely(), 0))

    def fewest_missing(self, tail: float) -> float:
        return self._quantile(self.misses, tail) + self.drift.at(tail)

    def _quantile(self, misses: np.ndarray, level: float) -> float:
        from scipy.special import gammaincinv  # slow to import, and an exhaustive run needs none of it

        total = float(misses.sum())
        if not total or not self.weight:
            return 0.0
        scale = (self.weight + 1) * float(np.square(misses).sum()) / total
        return float(gammaincinv(self.weight * total / scale, level) * scale)

    def missing(self, expected: float = 0) -> tuple[float, ...]:
        """The likely number, the most and the fewest. An audit that met no miss defers to `expected`."""
        # The largest cluster met may have been the only one.
        fewest, most = self._quantile(np.sort(self.misses)[:-1], _UPPER_TAIL), self.most_missing(LOWER_TAIL)
        return min(max(self._sampled_missing, expected) + self.drift.likely(), most), most, fewest

    def places_caught(self, chance: float = 0.95) -> int:
        """Misses in this many slices would have shown in the audit, with this chance."""
        return ceil(log(1 - chance) / log(self.weight / (self.weight + 1))) if self.weight else 1


def cluster_size(counts: np.ndarray) -> float:
    """How many share a slice with the average object, itself included."""
    return float(np.square(counts).sum() / counts.sum()) if counts.any() else 1.0


def audit_size(population: int, objects: float, loss: float, tail: float, cluster: float = 1) -> int:
    """The slices to draw so that, if none holds a miss, a loss of `loss` is ruled out."""
    share = -log(tail) * cluster / max(objects * loss / (1 - loss), 1e-9)
    return ceil(population * min(max(share, policy.SMALLEST_AUDIT), 1))


def stands_out(scenes: np.ndarray, missed: np.ndarray, count: int) -> np.ndarray:
    """Mark the scenes with more audited slices with a miss than chance explains (Fisher's test)."""
    drawn, bad = np.bincount(scenes, minlength=count), np.bincount(scenes[missed], minlength=count)
    if bad.max() < 2 or count == 1:
        return np.zeros(count, bool)
    from scipy.stats import hypergeom  # slow to import

    level = 0.05 / max(int((drawn > 1).sum()), 1)
    return (bad > 1) & (hypergeom.sf(bad - 1, len(scenes), missed.sum(), drawn) < level)
