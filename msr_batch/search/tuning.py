"""Fit the tuned scorer: first to the pilot, then also to the windows that this first fit likes best."""

import dataclasses
from collections.abc import Callable
from math import ceil

import numpy as np

from msr_batch.engine.runner import Runner
from msr_batch.engine.task import Task
from msr_batch.request import Request
from msr_batch.scorers.profile import Fitted
from msr_batch.scorers.tuned.examples import Examples
from msr_batch.scorers.tuned.scorer import Inputs, TunedScorer, beta_for
from msr_batch.search import policy
from msr_batch.search.audit import GiveUp, Goal
from msr_batch.search.control import rank_audit
from msr_batch.search.pilot import object_sizes, try_croppings
from msr_batch.search.state import Search
from msr_batch.stages.fitting import fit
from msr_batch.stages.scoring import Batch


def tune(search: Search, goal: Goal | None) -> Fitted:
    """A fit takes one core, so the others get on with what a goal needs."""
    request, settings, cropping = search.request, search.settings, search.cropping
    inputs = Inputs(beta_for(object_sizes(search.findings)), settings.contrast)
    objects = len(search.findings.detections) / (1 - search.population / len(search.slices))
    search.mark_progress()
    fitting = _start_fit(search, inputs, None, policy.FIRST_STEPS)
    search.settle()
    if settings.margin is None and request.slicing.packs:
        cropping = try_croppings(
            search, TunedScorer(inputs, b"", request.slicing.lattice).lattice.stride_xy[0]
        )
    if goal:
        search.draw(
            min(goal.audit_size(search.population, np.inf), policy.FIRST_STEPS // policy.STEPS_PER_CANVAS)
        )
    draft = dataclasses.replace(fitting(), draft=True)
    search.use_draft(draft, _richest_batches(search, inputs.beta), cropping)
    mined = min(policy.MINED_CANVASES, policy.MINED_SHARE * len(search.slices))
    search.run("pilot", _likeliest(search, objects, mined))
    search.look_again()  # a cut object would teach the fit a wrong centre

    found = len(search.findings.detections)
    fitting = _start_fit(search, inputs, draft.weights, steps := steps_for(found, len(search.slices)))
    if goal:
        search.draw(audit := goal.likely_audit(search.population, max(objects, 1.4 * found)))
        if (spare := steps / policy.STEPS_PER_CANVAS - audit) >= 1:
            search.run(
                "detecting", _likeliest(search, policy.WINDOWS_PER_OBJECT * objects, spare, sure=False)
            )
    return Fitted(**vars(inputs), cropping=cropping, detector=request.detector, weights=fitting().weights)


def still_fits(search: Search, goal: Goal) -> bool | GiveUp:
    """Whether a profile's scorer ranks the audit's objects well. If not, that audit is spent."""
    if isinstance(known := rank_audit(search, goal), GiveUp):
        return known
    assert known.ranked is not None
    occupied = len(known.ranked.ranks) * known.population / known.check.size / known.windows
    low = known.ranked.ranks > max(policy.LOW_RANK, policy.LOW_FACTOR * occupied)
    if low.sum() <= policy.STRANGERS * len(low) or len(set(known.ranked.slices[low].tolist())) < 3:
        return True
    search.drop_fit(
        f"the profile's scorer ranked {low.sum()} of {len(low)} audited objects low, so it was not used"
    )
    search.spend_audit(known.check.size)
    return False


def steps_for(objects: int, slices: int) -> int:
    return min(
        round(policy.FEWEST_STEPS + policy.STEPS_PER_OBJECT * objects + policy.STEPS_PER_SLICE * slices),
        policy.MOST_STEPS,
    )


def _richest_batches(search: Search, beta: float) -> list[Batch]:
    """Those in which the pilot saw most."""
    every, pilot = search.scores.batches, search.findings
    held = search.scores.by_batch(every, *pilot.in_octave(pilot.candidates))
    richest = np.argsort([-len(each) for each in held], kind="stable")
    count = ceil(policy.MINED_PIXELS / (search.settings.tile_size * beta) ** 2)
    return [every[index] for index in sorted(richest[:count])]


def _likeliest(search: Search, windows: float, canvases: float, sure: bool = True) -> np.ndarray:
    """Crops of the job's best windows, as far as the draft has scored: objects, and what fools it."""
    share = windows * len(search.scored.batches) / len(search.scores.batches) / search.windows
    share = share if search.request.slicing.packs else policy.MINED_SHARE  # an object has many windows
    for _ in range(3):
        crops = search.crops_for(share, sure=0.7 * share * sure)
        if (excess := search.log.cost(crops) / max(canvases, 1)) < 1.1:
            break
        share /= excess ** (1 if sure else 0.5)
    return crops


def _start_fit(search: Search, inputs: Inputs, start: bytes | None, steps: int) -> Callable[[], TunedScorer]:
    findings = search.findings
    seen, min_score = findings.candidates, search.request.rules.min_score
    targets = np.where(seen["score"] < min_score, seen["score"] / (min_score or 1), 1) ** policy.SHORTFALL
    seed = search.request.settings.seed
    examples = Examples.choose(
        findings.crops_in_bounds, *findings.in_octave(seen), targets, inputs.beta, seed
    )
    return start_fit(search.request, search.runner, examples, inputs, start, steps)


def start_fit(
    request: Request, runner: Runner, examples: Examples, inputs: Inputs, start: bytes | None, steps: int
) -> Callable[[], TunedScorer]:
    kind, windows = request.slicing.tuned_scorer, request.slicing.lattice
    arguments = examples, inputs, start, steps, request.settings.seed, kind.upright
    wait = runner.start("fitting", Task(fit, arguments, request.job.pixels_digest()))
    return lambda: kind(inputs, wait()["weights"].tobytes(), windows)


def scoring_cost(sizes: np.ndarray) -> float:
    return 4.5 if np.median(sizes) < 40 else 1.5


def fitting_cost(sizes: np.ndarray, objects: int, slices: int) -> float:
    return 3 * (steps_for(objects, slices) + policy.FIRST_STEPS)
