"""What a run aims for, and what the audit's slices say of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import ceil

import numpy as np

from msr_batch.search import policy
from msr_batch.search.drift import Drift
from msr_batch.search.forecast import Step
from msr_batch.search.recall import LOWER_TAIL, AuditSample, audit_size

TOO_FEW = "there are too few objects to check a shortcut against"
TOO_SMALL = "the job is too small for a shortcut to pay"


@dataclass(frozen=True)
class Sample:
    """What the exact model found in slices that were drawn at random."""

    size: int
    slices: np.ndarray  # the place of each object's slice in the audit
    labels: np.ndarray
    octave: np.ndarray
    box: np.ndarray  # in that octave
    near_misses: int  # the boxes that fell a little short of the threshold

    def richest(self, count: int) -> np.ndarray:
        """The places of the slices with most objects."""
        counts = np.bincount(self.slices)
        return np.argsort(-counts, kind="stable")[: min(count, np.count_nonzero(counts))]


@dataclass(frozen=True)
class Ranked:
    """The audit's detections."""

    slices: np.ndarray  # the place of each one's slice in the audit
    ranks: np.ndarray  # the share of all windows that would select it


@dataclass(frozen=True)
class Audit:
    """The audit's detections, each against the search that was made without them."""

    slices: np.ndarray  # the place of each one's slice in the audit
    ranks: np.ndarray  # of those that were skipped
    labels: np.ndarray
    skipped: np.ndarray  # missed, because the search did not look there
    disturbed: np.ndarray  # missed, although it did, and not by a small drop in the score
    invented: int = 0  # boxes that only the search gave, if clearly more than it lost
    drift: Drift = field(default_factory=Drift)
    counts: Mapping[int, int] = field(default_factory=dict)  # of the search's detections of each class
    missed: np.ndarray = field(default_factory=lambda: np.empty(0))  # the boxes that `misses` counts

    def misses(self, size: int, label: int | None = None) -> np.ndarray:
        missed = (self.skipped | self.disturbed) & (True if label is None else self.labels == label)
        return np.bincount(self.slices[missed], minlength=size)


@dataclass(frozen=True)
class Verdict:
    share: float
    audit: Audit
    sample: AuditSample
    forecast_missing: float = 0
    notes: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()


@dataclass(frozen=True)
class Goal:
    recall: float
    confidence: float | None = None

    def allowance(self, found: float) -> float:
        """The objects that may be missed."""
        return found * (1 / self.recall - 1)

    @property
    def is_fine(self) -> bool:
        """Whether the audit must show more than the noise of a cheap search would let it."""
        return 1 - self.recall < policy.FINE_LOSS * (3 if self.confidence else 1)

    @property
    def tolerated(self) -> float:
        """The loss that the audit must rule out."""
        loss = 1 - self.recall
        return loss if self.confidence else max(min(2.5 * loss, (1 + loss) / 2), policy.TOLERATED)

    def tail(self, look: int) -> float:
        """Each look at an audit may use half of the risk that is left, so that stopping at any is valid."""
        return (1 - self.confidence) / 2 ** (look + 1) if self.confidence else LOWER_TAIL

    def audit_size(self, population: int, objects: float, cluster: float = 1, look: int = 0) -> int:
        size = audit_size(population, objects, self.tolerated, self.tail(look), cluster)
        return max(size, policy.FEWEST_AUDITED)

    def likely_audit(self, population: int, objects: float) -> int:
        """The slices that the audit is sure enough to need for them to be run ahead of the search."""
        needed = min(self.audit_size(population, objects), ceil(policy.LARGEST_BUDGET_AUDIT * population))
        return max(needed, self.audit_size(population, np.inf))


@dataclass(frozen=True)
class GiveUp:
    """Selection cannot pay, or cannot be trusted."""

    reason: str
    disturbed: bool = False  # what the crops found cannot be trusted either


def is_too_large(size: int, population: int) -> bool:
    return size > policy.LARGEST_AUDIT * population
