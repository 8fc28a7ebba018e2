"""Fit the tuned scorer: first to the pilot, then also to the windows that this first fit likes best."""

import dataclasses
from collections.abc import Callable
from math import ceil

import numpy as np

from msr_batch.grid import neighbourhoods
from msr_batch.job.ground import JobGround
from msr_batch.job.pilot import object_sizes, try_croppings
from msr_batch.job.records import Record
from msr_batch.job.search import Search
from msr_batch.job.task import Task
from msr_batch.job.workspace import Workspace
from msr_batch.selection.tuned import training
from msr_batch.selection.tuned.examples import Examples, cut_chips
from msr_batch.selection.tuned.scorer import Inputs, TunedScorer, beta_for

_FIRST_STEPS = 300
# A longer fit needs more objects to learn from, and more slices to repay it.
_FEWEST_STEPS, _STEPS_PER_OBJECT, _STEPS_PER_SLICE, _MOST_STEPS = 600, 0.15, 0.65, 3000
# The first fit scores this many pixels at its beta, and its best windows fill these many canvases.
_MINED_PIXELS, _MINED_CANVASES, _MINED_SHARE = 64e6, 90, 0.07
_NEIGHBOURHOOD = 1024  # chips this near each other, in the network's pixels, are read together


def tune(ground: JobGround, rng: np.random.Generator, audit: int) -> tuple[TunedScorer, list[str]]:
    """Also sets the ground's cropping. A fit takes one core, so the others get on with `audit` slices."""
    settings, notes = ground.search.request.settings, list[str]()
    inputs = Inputs(beta_for(object_sizes(ground.findings)), settings.contrast)
    fitting = _start_fit(ground, inputs, None, _FIRST_STEPS)
    ground.settle()
    if settings.margin is None and not ground.search.rules.sliding:
        ground.cropping, notes = try_croppings(ground, TunedScorer(inputs, b"").lattice.stride_xy[0], rng)
    ground.draw(min(audit, 8))
    first = fitting()
    _mine(ground, dataclasses.replace(first, draft=True))

    steps = steps_for(len(ground.findings.detections), len(ground.slices))
    fitting = _start_fit(ground, inputs, first.weights, steps)
    ground.draw(audit)
    return fitting(), notes


def steps_for(objects: int, slices: int) -> int:
    return min(round(_FEWEST_STEPS + _STEPS_PER_OBJECT * objects + _STEPS_PER_SLICE * slices), _MOST_STEPS)


def _mine(ground: JobGround, scorer: TunedScorer) -> None:
    """Run the windows that the first fit likes best: more objects, and the clutter that fools it."""
    search, pilot = ground.search, ground.findings
    octave, box = pilot.in_octave(pilot.candidates)
    richest = np.argsort([-len(held) for held in search.by_batch(search.batches, octave, box)], kind="stable")
    count = ceil(_MINED_PIXELS / (search.job.tile_size * scorer.inputs.beta) ** 2)
    ground.scored = search.score(scorer, [search.batches[index] for index in sorted(richest[:count])])

    canvases = min(_MINED_CANVASES, _MINED_SHARE * len(ground.slices))
    # The share of windows that hold an object, if the pilot is anything to go by.
    windows = ground.windows * len(search.batches) / len(ground.scored.batches)
    share = len(pilot.detections) / (1 - ground.population / len(ground.slices)) / windows
    share = _MINED_SHARE if search.rules.sliding else share  # there, an object has many windows
    for _ in range(3):
        crops = ground.plan(share, sure=0.7 * share)
        if (excess := search.cost(crops) / max(canvases, 1)) < 1.1:
            break
        share /= excess
    ground.run("pilot", crops)
    ground.look_again()  # a cut object would teach the fit a wrong centre


def _start_fit(
    ground: JobGround, inputs: Inputs, start: bytes | None, steps: int
) -> Callable[[], TunedScorer]:
    findings = ground.findings
    seen, min_score = findings.candidates, ground.search.rules.min_score
    targets = np.where(seen["score"] < min_score, seen["score"] / (min_score or 1), 1)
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


def fit(
    workspace: Workspace,
    examples: Examples,
    inputs: Inputs,
    start: bytes | None,
    steps: int,
    seed: int,
    upright: bool,
) -> Record:
    chips, pixels = examples.chips, examples.blank_pixels()
    for octave, members in neighbourhoods(chips["octave"], chips["corner"], _NEIGHBOURHOOD):
        pixels[members] = cut_chips(workspace.octave(octave), inputs, chips["corner"][members])
    return {"weights": np.frombuffer(training.fit(examples, pixels, start, steps, seed, upright), np.uint8)}
