"""Fit the tuned scorer: first to the pilot, then also to the windows that this first fit likes best."""

import dataclasses
from collections.abc import Callable
from math import ceil

import numpy as np

from msr_batch.job.ground import JobGround
from msr_batch.job.pilot import object_sizes, try_croppings
from msr_batch.job.records import Record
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
    if settings.margin is None:
        ground.cropping, notes = try_croppings(ground, TunedScorer(inputs, b"").stride, rng)
    ground.draw(min(audit, 8))
    first = fitting()
    _mine(ground, dataclasses.replace(first, draft=True))

    objects, slices = len(ground.findings.detections), len(ground.slices)
    steps = _FEWEST_STEPS + _STEPS_PER_OBJECT * objects + _STEPS_PER_SLICE * slices
    fitting = _start_fit(ground, inputs, first.weights, min(round(steps), _MOST_STEPS))
    ground.draw(audit)
    return fitting(), notes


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
    search, findings = ground.search, ground.findings
    seen, seed, min_score = findings.candidates, search.request.settings.seed, search.rules.min_score
    targets = np.where(seen["score"] < min_score, seen["score"] / (min_score or 1), 1)
    examples = Examples.choose(
        findings.crops_in_bounds, *findings.in_octave(seen), targets, inputs.beta, seed
    )
    wait = search.runner.start("fitting", Task(fit, (examples, inputs, start, steps, seed), search.imagery))
    return lambda: TunedScorer(inputs, wait()["weights"].tobytes())


def fit(
    workspace: Workspace, examples: Examples, inputs: Inputs, start: bytes | None, steps: int, seed: int
) -> Record:
    chips, pixels = examples.chips, examples.blank_pixels()
    places = np.column_stack([chips["octave"], chips["corner"][:, ::-1] // _NEIGHBOURHOOD])
    neighbourhoods, which = np.unique(places, axis=0, return_inverse=True)
    for index, octave in enumerate(neighbourhoods[:, 0].tolist()):
        pixels[which == index] = cut_chips(workspace.octave(octave), inputs, chips["corner"][which == index])
    return {"weights": np.frombuffer(training.fit(examples, pixels, start, steps, seed), np.uint8)}
