"""What a run aims for, and what the audit's slices say of it."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from msr_batch.search import policy
from msr_batch.search.forecast import Step
from msr_batch.search.recall import LOWER_TAIL, AuditSample, audit_size

TOO_FEW = "there are too few objects for an audit to vouch for a selection"
TOO_SMALL = "the job is too small for selection to pay"


@dataclass(frozen=True)
class Ranked:
    """The audit's detections."""

    slices: np.ndarray  # the place of each one's slice in the audit
    ranks: np.ndarray  # the share of all windows that would select it


@dataclass(frozen=True)
class Audit(Ranked):
    """Each against the search that was made without them."""

    labels: np.ndarray
    skipped: np.ndarray  # missed, because the search did not look there
    disturbed: np.ndarray  # missed, although it did
    invented: int = 0  # boxes that only packing gave, if clearly more than it lost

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


def is_too_large(size: int, population: int) -> bool:
    return size > policy.LARGEST_AUDIT * population
