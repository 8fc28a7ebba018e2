"""The recall control's promises, over seeded replays. The limits allow for binomial error."""

from dataclasses import replace

import numpy as np
import pytest
from replay import EXACT, SYNTHETIC, replay, statistics, synthetic

from msr_batch.search.audit import Audit, GiveUp, Goal, Verdict
from msr_batch.search.decisions import Check, Known, Price, Rank, Widen, decide
from msr_batch.search.forecast import Forecast, Step
from msr_batch.search.recall import AuditSample, Recall

RUNS = 300
SLACK = 2 * (0.05 * 0.95 / RUNS) ** 0.5


@pytest.mark.parametrize("scene", ["clustered", "sparse"])
@pytest.mark.parametrize("target", [0.99, 0.95])
def test_the_target_is_met_and_the_interval_is_honest(scene, target):
    figures = statistics(lambda seed: synthetic(seed, **SYNTHETIC[scene]), Goal(target), RUNS)
    assert figures["mean recall"] >= target
    assert figures["met"] >= 0.75
    assert figures["over twice the allowance"] <= 0.05
    assert figures["interval holds"] >= 0.95 - SLACK
    assert figures["median share"] < 0.7


@pytest.mark.parametrize("hidden", [0, 0.012, 0.03])
def test_confidence_holds_even_where_the_forecast_is_blind(hidden):
    """Among the runs that did not give up, since scanning everything meets any target."""
    runs = [replay(synthetic(seed, 3000, 8000, 4, hidden), Goal(0.99, 0.95), seed) for seed in range(RUNS)]
    concluded = [truth for truth, reported, _, _ in runs if reported is not EXACT]
    assert len(concluded) >= (0.7 if hidden else 0.95) * RUNS
    assert np.mean(np.array(concluded) >= 0.99) >= 0.95 - SLACK


def test_a_twentieth_hidden_in_100_places_is_noticed(objects=4000):
    """With no slack, so over more runs: the smallest audit meets none of the places in 2.5% of them."""
    calm = statistics(lambda seed: synthetic(seed, 3000, objects, 4), Goal(0.99), 100)
    assert calm["widened"] <= 0.1  # an alarm that always sounds notices nothing
    runs = [replay(synthetic(seed, 3000, objects, 4, hidden=0.05), Goal(0.99), seed) for seed in range(2000)]
    assert np.mean([widened and truth > 0.98 for truth, _, _, widened in runs]) >= 0.95


def test_a_decision_needs_only_plain_values():
    goal, known = Goal(0.99), Known(windows=10**6, population=3000, slices_left=3000, found=500)
    assert decide(goal, known) == Rank(108)
    known = replace(known, steps=(Step(0, 0.01, 400, 1),), check=Check(108))
    assert decide(goal, known) == Price(0.02)
    assert decide(goal, replace(known, prices={0.02: 50})) == Widen(0.02)
    assert isinstance(decide(goal, replace(known, prices={0.02: 2900})), GiveUp)


def test_an_audit_of_everything_is_exact_and_one_of_nothing_found_promises_nothing():
    assert Recall.of(500, AuditSample(10, np.arange(10)).missing()) == Recall(1, 1, 1)
    assert Recall.of(0, AuditSample(1000, np.zeros(40)).missing()).lower == 0


def test_the_places_that_an_audit_would_notice():
    places, rng = AuditSample(1000, np.zeros(50)).places_caught(), np.random.default_rng(0)
    noticed = np.mean([(rng.choice(1000, places, replace=False) < 50).any() for _ in range(4000)])
    assert 0.945 < noticed < 0.97


@pytest.mark.parametrize(
    ("hidden", "grown", "action"), [(1, 1, Verdict), (7, 1, Check), (7, 4, GiveUp), (30, 1, GiveUp)]
)
def test_a_pass_over_everything_is_given_up_only_on_strong_evidence(hidden, grown, action):
    steps, none = (Step(0, 1, 11_000, 1),), np.zeros(100, bool)
    audit = Audit(np.arange(100), np.empty(0), none.astype(int), none, np.arange(100) < hidden)
    known = Known(10**6, 3000, 2000, 11_000, 108, steps, forecast=Forecast(steps), audit=audit)
    assert isinstance(decide(Goal(0.99), replace(known, check=Check(108, 0, grown, 11_000))), action)
