"""The rules of the recall control, as a pure function: from what is known to what to do next.

Widen the search until little is forecast to be left. An audit has the last word.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import ceil, sqrt

import numpy as np

from msr_batch.search import policy
from msr_batch.search.audit import TOO_FEW, Audit, GiveUp, Goal, Ranked, Verdict, is_too_large
from msr_batch.search.forecast import Forecast, Step
from msr_batch.search.recall import AuditSample

_NO_GAIN = "too much of the imagery looks as if it may hold objects"


@dataclass(frozen=True)
class Rank:
    """Run this many of the audit's slices, to see where their objects rank."""

    size: int


@dataclass(frozen=True)
class Price:
    """Work out what widening to this share of the windows would cost."""

    share: float


@dataclass(frozen=True)
class Widen:
    share: float
    sure: float = 0  # the share of the windows that will mostly hold an object
    complaint: str = ""  # if the audit called for it, which is then spent


@dataclass(frozen=True)
class Check:
    """Compare the search with this many of the audit's slices."""

    size: int
    look: int = 0  # how many audits were unclear or failed before
    grown: float = 1
    found: int = 0  # by the search until then


@dataclass(frozen=True)
class Settle:
    """Give these slices to the exact model, since the search scores their weak boxes too low."""

    slices: np.ndarray


@dataclass(frozen=True)
class Lift:
    """Add this to the log odds of the search's scores, so that weak boxes come as often as they go."""

    by: float


Action = Lift | Settle | Rank | Price | Widen | Check | Verdict | GiveUp


@dataclass(frozen=True)
class Known:
    windows: int
    population: int  # the slices that the audit draws from
    slices_left: float  # that have not been run whole
    found: int  # by the search
    drawn: int = 0  # of the audit's slices, those that have been run
    steps: tuple[Step, ...] = ()
    prices: Mapping[float, float] = field(default_factory=dict)  # since the last step, in slices
    ranked: Ranked | None = None  # until the next step
    forecast: Forecast | None = None  # once it has called for an audit
    check: Check = Check(0)
    audit: Audit | None = None  # until the next step
    notes: tuple[str, ...] = ()
    lifted: bool = False


def decide(goal: Goal, known: Known) -> Action:
    if known.audit and known.forecast:
        return _judge(goal, known, known.audit, known.forecast)
    if known.forecast:
        return _check(goal, known, known.forecast, known.check)
    if (known.ranked or not known.check.size) and (more := more_to_rank(goal, known)):
        return more
    return (
        _first_step(goal, known, known.ranked) if known.ranked and not known.steps else _follow(goal, known)
    )


def more_to_rank(goal: Goal, known: Known) -> Rank | GiveUp | None:
    """Until the audit holds enough objects to show where they rank."""
    size, population = known.check.size, known.population
    # Generous, since the search will count the objects better.
    objects = known.found + 3 * (len(known.ranked.ranks) + 1) * population / size if known.ranked else np.inf
    if is_too_large(needed := goal.audit_size(population, objects), population):
        return GiveUp(TOO_FEW)
    return Rank(2 * size or max(needed, known.drawn)) if needed > size else None


def _first_step(goal: Goal, known: Known, ranked: Ranked) -> Action:
    least = _least_share(ranked, goal)
    objects = max(len(ranked.ranks) * known.population / known.check.size, known.found, 1)
    # Up to here the pilot may have found everything already, and a step that finds nothing would mislead.
    occupied = min(objects / known.windows, policy.WIDE)
    why = (
        "a check of random slices found objects in places that looked empty"
        if least > policy.DEEP
        else _NO_GAIN
    )
    # Few steps, since the crops of one cannot share margins with those of another.
    step = Widen(max(least / 2.5, occupied), sure=occupied)
    return _if_it_pays(known, min(max(least, occupied) * policy.GROWTH[0], 1), step, why)


def _least_share(ranked: Ranked, goal: Goal) -> float:
    """A share that the search will surely need. Whole slices are left out, for luck, from the worst."""
    worst = np.zeros(ranked.slices.max(initial=0) + 1)
    np.maximum.at(worst, ranked.slices, ranked.ranks)
    spare = (1 - goal.recall) * len(ranked.ranks)
    left_out = ceil(spare + sqrt(spare)) + 1
    return float(np.sort(worst)[-1 - left_out]) if left_out < len(worst) else 0.0


def _follow(goal: Goal, known: Known) -> Action:
    share, growth = known.steps[-1].stop, policy.GROWTH[-1]
    if len(known.steps) > 1 or share == 1:
        forecast = Forecast(known.steps)
        # A bound can only close on the target if well under the allowance is missing.
        allowance = goal.allowance(known.found) / (4 if goal.confidence else 1)
        if share == 1 or (len(known.steps) > 2 and forecast.missing(share, policy.CAUTION) <= allowance):
            return _check(goal, known, forecast, known.check)
        # The curve tends to steepen, so aim a little short, and look again.
        enough = (by for by in policy.GROWTH if forecast.missing(min(share * by, 1)) <= 1.3 * allowance)
        growth = next(enough, growth)
    # Crops of a wide search cover most of the scene already, and its forecast has proved wrong.
    wider = 1 if share * growth > policy.WIDE else share * growth
    return _if_it_pays(known, wider, Widen(wider), _NO_GAIN)


def _check(goal: Goal, known: Known, forecast: Forecast, least: Check) -> Action:
    needed = goal.audit_size(known.population, known.found, forecast.cluster, least.look)
    if is_too_large(needed, known.population):
        return GiveUp(TOO_FEW)
    return Check(max(least.size, needed, known.drawn), least.look, least.grown, known.found)


def _judge(goal: Goal, known: Known, audit: Audit, forecast: Forecast) -> Action:
    share, size, look, grown = known.steps[-1].stop, known.check.size, known.check.look, known.check.grown
    sample = AuditSample(known.population, audit.misses(size), forecast.cluster, audit.drift)
    found = known.check.found + int(sample.misses.sum())
    allowance, most = goal.allowance(found), sample.most_missing(goal.tail(look))
    worst = float(audit.ranks.max(initial=0))
    too_many = sample.still_missing > allowance
    clearly = too_many and (grown >= policy.PATIENCE or sample.fewest_missing(0.2) > allowance)
    # A deep miss may be the first of many, so a first look must leave more room for them.
    suspect = worst > policy.DEEP and sample.still_missing > allowance * min(grown / 2, 1)
    if too_many and audit.skipped.sum() * sample.weight < sample.still_missing / 2:
        # No widening mends these. What does is dear, so the audit first grows, unless it leaves no doubt.
        likely, patient = sample.fewest_missing(0.2) > allowance, grown < policy.PATIENCE
        clearly = sample.fewest_missing(0.01) > allowance if patient else likely
        suspect |= likely

    if not known.lifted and (lift := audit.drift.correction(policy.WORTH_LIFTING * allowance)):
        return Lift(lift)
    if audit.invented:
        return GiveUp(
            f"a shortcut made the detector add {audit.invented} boxes in a check of random slices", True
        )
    if audit.drift.at(0.05) > allowance or (clearly and audit.drift.likely() > sample.still_missing / 2):
        return Settle(audit.drift.slices_to_settle(policy.SPARED * allowance / 2))
    if _neglects_a_class(audit, sample.weight, goal) and share < 1:
        return _widen_past(known, audit, 0)
    if most <= goal.tolerated * (found + most) and not (suspect or clearly):
        return Verdict(share, audit, sample, forecast.missing(share), known.notes, known.steps)
    # What ranks below a sample's worst is bounded as if it held no miss, so this needs no fresh audit.
    if share < worst < policy.DEEP and known.prices.get(worst, 0) < 2 * size:
        return Widen(worst) if worst in known.prices else Price(worst)
    if clearly:
        return _widen_past(
            known, audit, 0 if goal.confidence else int(policy.SPARED * allowance / sample.weight)
        )
    # To what the bound needs if no more misses come. But under a confidence, each look has a price.
    short = most * (1 - goal.tolerated) / (goal.tolerated * found) if found else 2
    growth = 2 if goal.confidence or suspect else float(np.clip(1.05 * short, 1.25, 2))
    if is_too_large(ceil(growth * size), known.population):
        return GiveUp("a check of random slices could not rule out too many missed objects", True)
    return _check(goal, known, forecast, Check(ceil(growth * size), look + 1, growth * grown))


def _neglects_a_class(audit: Audit, weight: float, goal: Goal) -> bool:
    """A rare class could be lost whole within the misses that are allowed for all together."""
    labels, misses = np.unique(audit.labels[audit.skipped], return_counts=True)
    found, missing = (
        np.array([audit.counts.get(label, 0) for label in labels.tolist()]),
        (weight + 1) * misses,
    )
    lost = missing / (missing + found)
    neglected = np.where(misses > 1, lost > max(policy.CLASS_LOSS, 1 - goal.recall), lost > 1 / 3)
    return len({*audit.counts, *labels.tolist()}) > 1 and bool(neglected.any())


def _widen_past(known: Known, audit: Audit, spared: int) -> Action:
    """Past the worst miss but for `spared`, by as much as a sample of that size is likely to fall short."""
    ranks = np.sort(audit.ranks)[::-1]
    if (disturbed := int(audit.disturbed.sum())) > len(ranks) or not len(ranks):
        return GiveUp(
            f"a shortcut hid {disturbed} objects from the detector in a check of random slices", True
        )
    why = f"{known.check.size} random slices held {len(ranks)} objects in places that had been skipped"
    past = float(ranks[min(spared, len(ranks) - 1)]) * (1 + 1 / len(ranks))
    wider = min(max(1.5 * known.steps[-1].stop, past), 1)
    return _if_it_pays(known, wider, Widen(wider, complaint=why), why)


def _if_it_pays(known: Known, share: float, step: Widen, otherwise: str) -> Action:
    if share not in known.prices:
        return Price(share)
    return step if known.prices[share] < policy.WORTH_PACKING * known.slices_left else GiveUp(otherwise)
