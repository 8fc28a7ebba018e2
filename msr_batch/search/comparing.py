"""Compare a search with the slices of the audit, which the exact model has seen."""

from collections.abc import Callable
from math import sqrt

import numpy as np

from msr_batch.crops.findings import Findings, compare
from msr_batch.search import policy
from msr_batch.search.drift import Drift, drops, paired


class Comparison:
    """Of the `exact` findings and `other` ones, in the slices that `chosen` marks for each's boxes."""

    def __init__(
        self, exact: Findings, other: Findings, chosen: Callable[[Findings, np.ndarray], np.ndarray]
    ) -> None:
        rules, (matched, kept) = exact.rules, compare(exact, other)
        here, there = chosen(exact, exact.detections), chosen(other, other.detections)
        self.found, missed, added = exact.detections[here], ~matched[here], other.detections[there & ~kept]
        self.searched = other.searched(*exact.in_octave(self.found))
        self.skipped, lost = missed & ~self.searched, missed & self.searched
        self.counts = {"checked": int(self.searched.sum()), "lost": int(lost.sum()), "gained": len(added)}

        first, second = (each.candidates[chosen(each, each.candidates)] for each in (exact, other))
        i, j = paired(first, second)
        twice = first["crop"][i] != second["crop"][j]
        self.drops = drops(first[i[twice]], second[j[twice]], rules.min_score)
        # A weak box that has only crossed the threshold is counted by the drops. One that has vanished is a
        # miss, unless another has appeared.
        weak = lost & rules.is_weak(self.found)
        vanished = np.flatnonzero(weak & ~_among(self.found, first[i]))
        appeared = (rules.is_weak(added) & ~_among(added, second[j])).sum()
        self.disturbed = lost & ~weak
        self.disturbed[vanished[appeared:]] = True

    @property
    def invented(self) -> int:
        """The excess of boxes gained, if it is clear."""
        checked, lost, gained = self.counts.values()
        allowed = policy.GAINS_ALLOWED * checked + policy.CLEARLY * sqrt(gained + lost)
        return gained - lost if gained - lost > allowed else 0

    @property
    def is_harmful(self) -> bool:
        """Going by a small trial. The audit has the last word."""
        drift = Drift(self.drops)
        shifted = abs(drift.mean) > policy.TRIAL_DROP + policy.CLEARLY * drift.error
        return (
            shifted
            or bool(self.invented)
            or self.disturbed.sum() > 1 + policy.TRIAL_LOSS * self.counts["checked"]
        )


def _among(found: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.isin(np.arange(len(found)), paired(found, others)[0])
