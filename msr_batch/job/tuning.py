"""Fit the tuned scorer: first to the pilot, then also to the windows that this first fit likes best."""

from collections.abc import Callable

import numpy as np

from msr_batch.grid import PHASE
from msr_batch.job.ground import JobGround
from msr_batch.job.pilot import object_sizes, try_margins
from msr_batch.job.records import Record
from msr_batch.job.task import Task
from msr_batch.job.workspace import Workspace
from msr_batch.selection.tuned import training
from msr_batch.selection.tuned.examples import Examples, cut_chips
from msr_batch.selection.tuned.scorer import Inputs, TunedScorer, beta_for

_FIRST_STEPS = 300
# A longer fit pays only where it has more slices to save on.
_STEPS_PER_SLICE, _FEWEST_STEPS, _MOST_STEPS = 0.75, 900, 4000
_MINED_CANVASES, _MINED_SHARE = 90, 0.08
_NEIGHBOURHOOD = 1024  # chips this near each other, in the network's pixels, are read together


def tune(ground: JobGround, rng: np.random.Generator, meanwhile: Callable[[], None]) -> tuple[TunedScorer, list[str]]:
    """Also sets the ground's margin. A fit takes one core, so the margin trial and `meanwhile` use the others."""
    search, settings = ground.search, ground.search.request.settings
    inputs = Inputs(beta_for(object_sizes(ground.findings)), settings.contrast)
    fitting = _start_fit(ground, inputs, None, _FIRST_STEPS)
    if settings.margin is None:
        ground.margin, notes = try_margins(ground, TunedScorer(inputs, b"").stride, rng)
    else:
        ground.margin, notes = settings.margin, []
    first = fitting()

    pilot = search.crops[ground.done]
    near = search.by_batch(search.batches, pilot["octave"], pilot["core"])
    ground.scored = search.score(first, [batch for batch, held in zip(search.batches, near, strict=True) if len(held)])
    ground.run("pilot", _best_crops(ground, min(_MINED_CANVASES, _MINED_SHARE * len(ground.slices))))

    steps = int(np.clip(_STEPS_PER_SLICE * len(ground.slices), _FEWEST_STEPS, _MOST_STEPS))
    fitting = _start_fit(ground, inputs, first.weights, steps)
    meanwhile()
    return fitting(), notes


def _best_crops(ground: JobGround, canvases: float) -> np.ndarray:
    """About this many canvases. Most of these windows hold objects, so a wider margin saves second looks."""
    margin, search = -(-ground.margin // PHASE) * PHASE, ground.search
    each = (ground.scored.scorer.stride + 2 * margin) ** 2 / np.prod(search.rules.grid.size_xy)
    share = 2 * canvases / each / ground.windows
    cost = search.cost(ground.plan(share, margin))
    return ground.plan(share * canvases / max(cost, canvases / 4), margin)


def _start_fit(ground: JobGround, inputs: Inputs, start: bytes | None, steps: int) -> Callable[[], TunedScorer]:
    search, findings = ground.search, ground.findings
    seen, seed, min_score = findings.candidates, search.request.settings.seed, search.rules.min_score
    targets = np.where(seen["score"] < min_score, seen["score"] / (min_score or 1), 1)
    examples = Examples.choose(findings.crops, *findings.in_octave(seen), targets, inputs.beta, seed)
    wait = search.runner.start("fitting", Task(fit, (examples, inputs, start, steps, seed), search.imagery))
    return lambda: TunedScorer(inputs, wait()["weights"].tobytes())


def fit(workspace: Workspace, examples: Examples, inputs: Inputs, start: bytes | None, steps: int, seed: int) -> Record:
    chips, pixels = examples.chips, examples.blank_pixels()
    places = np.column_stack([chips["octave"], chips["corner"][:, ::-1] // _NEIGHBOURHOOD])
    neighbourhoods, which = np.unique(places, axis=0, return_inverse=True)
    for index, octave in enumerate(neighbourhoods[:, 0].tolist()):
        pixels[which == index] = cut_chips(workspace.octave(octave), inputs, chips["corner"][which == index])
    return {"weights": np.frombuffer(training.fit(examples, pixels, start, steps, seed), np.uint8)}
