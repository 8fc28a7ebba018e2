"""The recall control: measure, decide, act. It steers a `Search`, or a replay of one."""

from dataclasses import replace
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from msr_batch.search import policy
from msr_batch.search.audit import GiveUp, Goal, Verdict
from msr_batch.search.decisions import Check, Known, Lift, Price, Rank, Settle, Widen, decide, more_to_rank
from msr_batch.search.forecast import Forecast, Step
from msr_batch.search.recall import LOWER_TAIL, AuditSample, audit_size, cluster_size

if TYPE_CHECKING:
    from msr_batch.search.state import Search


def reach_recall(search: Search, goal: Goal, steps: tuple[Step, ...] = ()) -> Verdict | GiveUp:
    """Goes on from the `steps` that the search has taken."""
    known = replace(_measure(search), steps=steps)
    while not isinstance(action := decide(goal, known), Verdict | GiveUp):
        known = _act(search, known, action)
    return action


def rank_audit(search: Search, goal: Goal) -> Known | GiveUp:
    """The control's first moves alone."""
    known = _measure(search)
    while isinstance(action := more_to_rank(goal, known), Rank):
        known = _act(search, known, action)
    return action or known


def audit_share(search: Search, share: float) -> Verdict:
    """Search a fixed share of the windows, and measure what that missed."""
    _step(search, 0, Widen(share / 2))
    cluster, population = _step(search, share / 2, Widen(share)).cluster, search.population
    wanted = audit_size(population, search.counts().sum(), policy.TOLERATED, LOWER_TAIL, cluster)
    wanted = min(wanted, ceil(policy.LARGEST_BUDGET_AUDIT * population))
    audit = search.audit(size := min(max(wanted, policy.FEWEST_AUDITED), population))
    return Verdict(share, audit, AuditSample(population, audit.misses(size), cluster, audit.drift))


def _measure(search: Search, known: Known = Known(0, 0, 0, 0)) -> Known:  # noqa: B008
    found, left = int(search.counts().sum()), search.slices_left
    return replace(
        known,
        windows=search.windows,
        population=search.population,
        slices_left=left,
        found=found,
        drawn=search.drawn,
    )


def _act(search: Search, known: Known, action: Lift | Settle | Rank | Price | Widen | Check) -> Known:
    share = known.steps[-1].stop if known.steps else 0
    match action:
        case Rank(size):
            return _measure(search, replace(known, ranked=search.ranked(size), check=Check(size)))
        case Lift(by):
            search.lift_scores(by)
            return _measure(search, replace(known, lifted=True, audit=None, prices={}))
        case Settle(slices):
            search.settle_exactly(slices)
            return _measure(search, replace(known, audit=None, prices={}))
        case Price(wider):
            return replace(known, prices={**known.prices, wider: search.price(wider)})
        case Check(size):
            if not known.forecast:
                note = "objects kept turning up in places that looked empty"
                known = replace(
                    known,
                    forecast=Forecast(known.steps),
                    notes=(note,) * (bool(share > policy.WIDE and len(known.steps) > 1)),
                )
            return _measure(search, replace(known, check=action, audit=search.audit(size), prices={}))
    if action.share > share:
        known = replace(known, steps=(*known.steps, _step(search, share, action)))
    if action.complaint:
        search.spend_audit(known.check.size)
        known = replace(known, check=Check(0, known.check.look + 1), notes=(*known.notes, action.complaint))
    return _measure(search, replace(known, ranked=None, audit=None, prices={}))


def _step(search: Search, start: float, to: Widen) -> Step:
    before = search.counts()
    search.widen(to.share, to.sure)
    gained = search.counts() - before
    return Step(start, to.share, max(int(gained.sum()), 0), cluster_size(np.maximum(gained, 0)))
