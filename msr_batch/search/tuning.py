"""Fit the tuned scorer: first to the pilot, then also to the windows that this first fit likes best."""

import dataclasses
from collections.abc import Callable
from math import ceil

import numpy as np

from msr_batch.engine.task import Task
from msr_batch.scorers.tuned.examples import Examples
from msr_batch.scorers.tuned.scorer import Inputs, TunedScorer, beta_for
from msr_batch.search.control import Goal, likely_audit
from msr_batch.search.crop_log import Search
from msr_batch.search.pilot import object_sizes, try_croppings
from msr_batch.search.state import JobGround
from msr_batch.stages.fitting import fit

_FIRST_STEPS = 300
# A longer fit needs more objects to learn from, and more slices to repay it.
_FEWEST_STEPS, _STEPS_PER_OBJECT, _STEPS_PER_SLICE, _MOST_STEPS = 500, 0.05, 0.55, 3000
# The first fit scores this many pixels at its beta, and its best windows fill these many canvases.
_MINED_PIXELS, _MINED_CANVASES, _MINED_SHARE = 128e6, 110, 0.07
_STEPS_PER_CANVAS = 24  # in the time that a usual detector takes for one
_BEYOND = 2  # any search takes this many windows for each object
_SHORTFALL = 1.5  # a box under `min_score` counts as this power of its share of it


def tune(ground: JobGround, rng: np.random.Generator, goal: Goal | None) -> tuple[TunedScorer, list[str]]:
    """Also sets the ground's cropping. A fit takes one core, so the others get on with what a goal needs."""
    settings, notes = ground.search.request.settings, list[str]()
    inputs = Inputs(beta_for(object_sizes(ground.findings)), settings.contrast)
    objects = len(ground.findings.detections) / (1 - ground.population / len(ground.slices))
    fitting = _start_fit(ground, inputs, None, _FIRST_STEPS)
    ground.settle()
    if settings.margin is None and not ground.search.rules.sliding:
        ground.cropping, notes = try_croppings(ground, TunedScorer(inputs, b"").lattice.stride_xy[0], rng)
    if goal:
        ground.draw(min(goal.audit_size(ground.population, np.inf), _FIRST_STEPS // _STEPS_PER_CANVAS))
    first = fitting()
    _score_draft(ground, dataclasses.replace(first, draft=True))
    ground.run("pilot", _likeliest(ground, objects, min(_MINED_CANVASES, _MINED_SHARE * len(ground.slices))))
    ground.look_again()  # a cut object would teach the fit a wrong centre

    found = len(ground.findings.detections)
    fitting = _start_fit(ground, inputs, first.weights, steps := steps_for(found, len(ground.slices)))
    if goal:
        audit = likely_audit(ground.population, goal, max(objects, 1.4 * found))
        ground.draw(audit)
        if (spare := steps / _STEPS_PER_CANVAS - audit) >= 1:
            ground.run("detecting", _likeliest(ground, _BEYOND * objects, spare, sure=False))
    return fitting(), notes


def steps_for(objects: int, slices: int) -> int:
    return min(round(_FEWEST_STEPS + _STEPS_PER_OBJECT * objects + _STEPS_PER_SLICE * slices), _MOST_STEPS)


def _score_draft(ground: JobGround, scorer: TunedScorer) -> None:
    """In the batches where the pilot saw most."""
    search, pilot = ground.search, ground.findings
    octave, box = pilot.in_octave(pilot.candidates)
    richest = np.argsort([-len(held) for held in search.by_batch(search.batches, octave, box)], kind="stable")
    count = ceil(_MINED_PIXELS / (search.job.tile_size * scorer.inputs.beta) ** 2)
    ground.scored = search.score(scorer, [search.batches[index] for index in sorted(richest[:count])])


def _likeliest(ground: JobGround, windows: float, canvases: float, sure: bool = True) -> np.ndarray:
    """Crops of the job's best windows, as far as the draft has scored: objects, and what fools it."""
    search = ground.search
    share = windows * len(ground.scored.batches) / len(search.batches) / ground.windows
    share = _MINED_SHARE if search.rules.sliding else share  # there, an object has many windows
    for _ in range(3):
        crops = ground.plan(share, sure=0.7 * share * sure)
        if (excess := search.cost(crops) / max(canvases, 1)) < 1.1:
            break
        share /= excess ** (1 if sure else 0.5)
    return crops


def _start_fit(
    ground: JobGround, inputs: Inputs, start: bytes | None, steps: int
) -> Callable[[], TunedScorer]:
    findings = ground.findings
    seen, min_score = findings.candidates, ground.search.rules.min_score
    targets = np.where(seen["score"] < min_score, seen["score"] / (min_score or 1), 1) ** _SHORTFALL
    seed = ground.search.request.settings.seed
    examples = Examples.choose(
        findings.crops_in_bounds, *findings.in_octave(seen), targets, inputs.beta, seed
    )
    return start_fit(ground.search, examples, inputs, start, steps)


def start_fit(
    search: Search, examples: Examples, inputs: Inputs, start: bytes | None, steps: int
) -> Callable[[], TunedScorer]:
    arguments = examples, inputs, start, steps, search.request.settings.seed, bool(search.rules.sliding)
    wait = search.runner.start("fitting", Task(fit, arguments, search.imagery))
    return lambda: TunedScorer(inputs, wait()["weights"].tobytes(), search.rules.sliding)
