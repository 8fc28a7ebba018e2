"""Recall control: widen the search until little is forecast to be left. An audit has the last word."""

from dataclasses import dataclass
from math import ceil, sqrt
from typing import Protocol

import numpy as np

from msr_batch.search.forecast import Forecast, Step
from msr_batch.search.recall import LOWER_TAIL, AuditSample, audit_size, cluster_size

LARGEST_AUDIT = 0.5  # of the slices; past this, scanning everything is about as quick, and exact
_WORTH_PACKING = 0.8  # of the cost of whole slices: packing wastes some canvas, and calls for second looks
_LARGEST_BUDGET_AUDIT = 0.1
_FEWEST_AUDITED = 4
# Without --confidence, an audit must rule out this loss, or 2.5 allowances if that is more.
_TOLERATED = 0.045
_CAUTION = 0.25  # standard deviations by which the forecast must meet the target
_WIDE = 0.4  # of the windows; a search that needs more takes them all
_GROWTH = np.array([1.3, 1.5, 1.75, 2.0])
_PATIENCE = 4  # an audit that has grown this much is believed, however unclear
_SPARED = 0.6  # of the allowance, which a widening after an audit aims to leave
_DEEP = 0.25  # of the windows; a miss that ranks below these is no ordinary tail of the scorer
TOO_FEW = "there are too few objects for an audit to vouch for a selection"
TOO_SMALL = "the job is too small for selection to pay"
_NO_GAIN = "the windows that the recall needs would cost about as much"


class ScanEverything(Exception):
    """Selection cannot pay, or cannot be trusted. The message says why."""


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


class Ground(Protocol):
    """What the control steers: a real job, or a replay of one."""

    @property
    def windows(self) -> int: ...

    @property
    def population(self) -> int:
        """The number of slices that the audit draws from."""

    def counts(self) -> np.ndarray:
        """The search's detections in each slice."""

    def widen(self, share: float, sure: float = 0) -> None:
        """Search the best `share` of all windows. Most of the best `sure` of them will hold an object."""

    @property
    def slices_left(self) -> float:
        """Those that have not been run whole."""

    def cost(self, share: float) -> float:
        """Of widening that far, in slices."""

    def ranked(self, size: int) -> Ranked:
        """Of the first `size` slices of the population, which is in random order."""

    def audit(self, size: int) -> Audit:
        """Of the same slices. The search must first take every second look that is due."""

    def spend_audit(self, size: int) -> None:
        """Make these slices part of the search, so that the next audit is fresh."""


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
        return found * (1 / self.recall - 1)

    @property
    def tolerated(self) -> float:
        """The loss that the audit must rule out."""
        loss = 1 - self.recall
        return loss if self.confidence else max(min(2.5 * loss, (1 + loss) / 2), _TOLERATED)

    def tail(self, look: int) -> float:
        """Each look at an audit may use half of the risk that is left, so that stopping at any is valid."""
        return (1 - self.confidence) / 2 ** (look + 1) if self.confidence else LOWER_TAIL

    def audit_size(self, population: int, objects: float, cluster: float = 1, look: int = 0) -> int:
        size = max(audit_size(population, objects, self.tolerated, self.tail(look), cluster), _FEWEST_AUDITED)
        if size > LARGEST_AUDIT * population:
            raise ScanEverything(TOO_FEW)
        return size


def likely_audit(population: int, goal: Goal, objects: float) -> int:
    """The slices that the audit is sure enough to need for them to be run ahead of the search."""
    needed = audit_size(population, objects, goal.tolerated, goal.tail(0))
    return max(min(needed, ceil(_LARGEST_BUDGET_AUDIT * population)), goal.audit_size(population, np.inf))


def first_audit(ground: Ground, goal: Goal) -> tuple[Ranked, int]:
    """The smallest audit that holds enough objects to show where they rank."""
    size = goal.audit_size(ground.population, np.inf)
    while True:
        audit = ground.ranked(size)
        # Generous, since the search will count the objects better.
        objects = ground.counts().sum() + 3 * (len(audit.ranks) + 1) * ground.population / size
        if goal.audit_size(ground.population, objects) <= size:
            return audit, size
        size *= 2


def reach_recall(ground: Ground, goal: Goal, earlier: Verdict | None = None) -> Verdict:
    """Goes on from an `earlier` verdict for a lower goal, with a fresh audit."""
    if earlier:
        ground.spend_audit(len(earlier.sample.misses))
    ranked, size = first_audit(ground, goal)
    steps = list(earlier.steps) if earlier else [_first_step(ground, goal, ranked, size)]
    forecast = _follow_yield(ground, goal, steps)
    share, notes, grown, look = forecast.share, [], 1.0, 0
    if share > _WIDE:
        notes.append("objects kept turning up in windows that the scorer had ranked low")
    while True:
        searched = int(ground.counts().sum())
        size = max(size, goal.audit_size(ground.population, searched, forecast.cluster, look))
        audit = ground.audit(size)
        if audit.invented:
            raise ScanEverything(f"the audit found that packing made the detector add {audit.invented} boxes")
        sample = AuditSample(ground.population, audit.misses(size), forecast.cluster)
        found = searched + int(sample.misses.sum())
        most, worst = sample.most_missing(goal.tail(look)), float(audit.ranks[audit.skipped].max(initial=0))
        too_many = sample.still_missing > goal.allowance(found)
        clearly = too_many and (grown >= _PATIENCE or sample.fewest_missing(0.2) > goal.allowance(found))
        # A deep miss may be the first of many, so a first look must leave more room for them.
        suspect = worst > _DEEP and sample.still_missing > goal.allowance(found) * min(grown / 2, 1)
        if most <= goal.tolerated * (found + most) and not (suspect or clearly):
            return Verdict(share, audit, sample, forecast.missing(share), tuple(notes), tuple(steps))
        # What ranks below a sample's worst is bounded as if it held no miss, so this needs no fresh audit.
        if share < worst < _DEEP and ground.cost(worst) < 2 * size:
            steps.append(_step(ground, share, share := worst))
            continue
        look += 1
        if clearly:
            notes.append(_complaint(audit, size))
            wider = _past_worst(
                audit, share, 0 if goal.confidence else int(_SPARED * goal.allowance(found) / sample.weight)
            )
            _must_pay(ground, wider, notes[-1])
            steps += [_step(ground, share, share := wider)] if wider > share else []
            ground.spend_audit(size)
            size, grown = 0, 1
        else:
            # To what the bound needs if no more misses come. But under a confidence, each look has a price.
            short = most * (1 - goal.tolerated) / (goal.tolerated * found) if found else 2
            growth = 2 if goal.confidence or suspect else float(np.clip(1.05 * short, 1.25, 2))
            size, grown = ceil(growth * size), growth * grown
            if size > LARGEST_AUDIT * ground.population:
                raise ScanEverything("the audit could not rule out more misses than the recall allows")


def audit_share(ground: Ground, share: float) -> Verdict:
    """Search a fixed share of the windows, and measure what that missed."""
    _step(ground, 0, share / 2)
    last = _step(ground, share / 2, share)
    population = ground.population
    wanted = audit_size(population, ground.counts().sum(), _TOLERATED, LOWER_TAIL, last.cluster)
    size = min(max(min(wanted, ceil(_LARGEST_BUDGET_AUDIT * population)), _FEWEST_AUDITED), population)
    audit = ground.audit(size)
    return Verdict(share, audit, AuditSample(population, audit.misses(size), last.cluster))


def _first_step(ground: Ground, goal: Goal, audit: Ranked, size: int) -> Step:
    least = _least_share(audit, goal)
    objects = max(len(audit.ranks) * ground.population / size, ground.counts().sum(), 1)
    # Up to here the pilot may have found everything already, and a step that finds nothing would mislead.
    occupied = min(objects / ground.windows, _WIDE)
    why = "the audit found objects that the scorer had ranked low" if least > _DEEP else _NO_GAIN
    _must_pay(ground, min(max(least, occupied) * _GROWTH[0], 1), why)
    # Few steps, since the crops of one cannot share margins with those of another.
    return _step(ground, 0, max(least / 2.5, occupied), sure=occupied)


def _step(ground: Ground, start: float, stop: float, sure: float = 0) -> Step:
    before = ground.counts()
    ground.widen(stop, sure)
    gained = ground.counts() - before
    return Step(start, stop, max(int(gained.sum()), 0), cluster_size(np.maximum(gained, 0)))


def _follow_yield(ground: Ground, goal: Goal, steps: list[Step]) -> Forecast:
    while True:
        share, growth = steps[-1].stop, _GROWTH[-1]
        if len(steps) > 1:
            forecast = Forecast(steps)
            # A bound can only close on the target if well under the allowance is missing.
            allowance = goal.allowance(ground.counts().sum()) / (4 if goal.confidence else 1)
            if share == 1 or (len(steps) > 2 and forecast.missing(share, _CAUTION) <= allowance):
                return forecast
            # The curve tends to steepen, so aim a little short, and look again.
            growth = next(
                (by for by in _GROWTH if forecast.missing(min(share * by, 1)) <= 1.3 * allowance), growth
            )
        # Crops of a wide search cover most of the scene already, and its forecast has proved wrong.
        wider = 1 if share * growth > _WIDE else share * growth
        _must_pay(ground, wider)
        steps.append(_step(ground, share, wider))


def _least_share(audit: Ranked, goal: Goal) -> float:
    """A share that the search will surely need. Whole slices are left out, for luck, from the worst."""
    worst = np.zeros(audit.slices.max(initial=0) + 1)
    np.maximum.at(worst, audit.slices, audit.ranks)
    spare = (1 - goal.recall) * len(audit.ranks)
    left_out = ceil(spare + sqrt(spare)) + 1
    return float(np.sort(worst)[-1 - left_out]) if left_out < len(worst) else 0.0


def _must_pay(ground: Ground, share: float, why: str = _NO_GAIN) -> None:
    if ground.cost(share) >= _WORTH_PACKING * ground.slices_left:
        raise ScanEverything(why)


def _complaint(audit: Audit, size: int) -> str:
    skipped, disturbed = int(audit.skipped.sum()), int(audit.disturbed.sum())
    if disturbed > skipped:
        raise ScanEverything(f"the audit found that packing hid {disturbed} objects from the detector")
    return f"the audit found {skipped} objects in {size} slices that the scorer had ranked too low"


def _past_worst(audit: Audit, share: float, spared: int) -> float:
    """Past the worst miss but for `spared`, by as much as a sample of that size is likely to fall short."""
    ranks = np.sort(audit.ranks[audit.skipped])[::-1]
    return min(max(1.5 * share, float(ranks[min(spared, len(ranks) - 1)]) * (1 + 1 / len(ranks))), 1)
