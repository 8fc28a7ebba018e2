"""Fit the tuned scorer: first to the pilot, then also to the windows that this first fit likes best."""

from collections.abc import Callable
from dataclasses import replace
from math import ceil

import numpy as np

from msr_batch.detections import boxes
from msr_batch.engine.task import Task
from msr_batch.scorers.profile import Fitted
from msr_batch.scorers.tuned.examples import Examples, Objects
from msr_batch.scorers.tuned.gradients import LAYERS
from msr_batch.scorers.tuned.network import Network
from msr_batch.scorers.tuned.scales import betas_for, taught_to, turns_for
from msr_batch.scorers.tuned.scorer import stride_for
from msr_batch.search import policy
from msr_batch.search.audit import GiveUp, Goal
from msr_batch.search.control import rank_audit
from msr_batch.search.pilot import object_sizes, try_croppings
from msr_batch.search.state import Search
from msr_batch.search.window_scores import WindowScores
from msr_batch.stages.fitting import fit, sample_scores
from msr_batch.stages.scoring import Batch

Networks = tuple[Network, ...]


def tune(search: Search, goal: Goal | None) -> Fitted:
    """A fit takes one core, so the others get on with what a goal needs."""
    request, settings, cropping = search.request, search.settings, search.cropping
    betas = betas_for(object_sizes(search.findings))
    objects = len(search.findings.detections) / (1 - search.population / len(search.slices))
    search.mark_progress()
    fitting = _start_fits(search, betas, None, policy.FIRST_STEPS)
    search.settle()
    if settings.margin is None and request.slicing.packs:
        cropping = try_croppings(search, stride_for(betas[0]))
    if goal:
        _audit_meanwhile(search, goal, objects, policy.FIRST_STEPS)
    draft = request.slicing.tuned_scorer(fitting(), request.slicing.lattice, draft=True)
    search.use_draft(draft, _richest_batches(search, betas[0]), cropping)
    mined = min(policy.MINED_CANVASES, policy.MINED_SHARE * len(search.slices))
    search.run("pilot", _likeliest(search, objects, mined))
    search.look_again()  # a cut object would teach the fit a wrong centre

    found = len(search.findings.detections)
    steps = steps_for(found, len(search.slices), search.plan.canvas_ms)
    fitting = _start_fits(search, betas, draft.networks, steps)
    if goal and (spare := _audit_meanwhile(search, goal, max(objects, 1.4 * found), steps)) >= 1:
        search.run("detecting", _likeliest(search, policy.WINDOWS_PER_OBJECT * objects, spare, sure=False))
    return Fitted(networks=fitting(), cropping=cropping, detector=request.detector)


def _audit_meanwhile(search: Search, goal: Goal, objects: float, steps: int) -> float:
    """Run what the audit will probably need while a fit lasts. Gives the canvases that fill the rest."""
    plan, spare = search.plan, steps * policy.STEP_MS
    wanted = goal.likely_audit(search.population, objects / policy.LIKELY_CLUSTER) - search.drawn
    more = int(np.clip(wanted, 0, spare / plan.exact_ms))
    search.draw(search.drawn + more)
    return (spare - more * plan.exact_ms) / plan.canvas_ms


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
        f"the profile does not suit this imagery: {low.sum()} of {len(low)} objects in a check of random "
        "slices lay in places that looked empty to it, so only its settings were used"
    )
    search.spend_audit(known.check.size)
    return False


def steps_for(objects: int, slices: int, canvas_ms: float = policy.USUAL_MS) -> int:
    repaid = policy.STEPS_PER_SLICE * slices * min(canvas_ms / policy.USUAL_MS, 1)
    return min(round(policy.FEWEST_STEPS + policy.STEPS_PER_OBJECT * objects + repaid), policy.MOST_STEPS)


def scoring_cost(sizes: np.ndarray) -> float:
    """Milliseconds of one core, to read and score 512 x 512 px for objects of these sizes."""
    return sum(beta**2 * (policy.READING_MS + policy.TURN_MS * turns_for(beta)) for beta in betas_for(sizes))


def fitting_cost(sizes: np.ndarray, objects: int, slices: int, canvas_ms: float) -> float:
    """Milliseconds of one core for both fits, and for the scoring between them. `objects` is of the job."""
    betas, steps = betas_for(sizes), policy.FIRST_STEPS + steps_for(objects, slices, canvas_ms)
    drafted = min(slices, policy.MINED_PIXELS / (512 * betas[0]) ** 2)
    drafting = drafted * sum(beta**2 for beta in betas) * (policy.READING_MS + policy.TURN_MS)
    return len(betas) * steps * policy.STEP_MS + drafting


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


def _start_fits(
    search: Search, betas: tuple[float, ...], starts: Networks | None, steps: int
) -> Callable[[], Networks]:
    findings = search.findings
    seen, least = findings.candidates, search.request.rules.min_score.of(findings.candidates)
    shares = np.divide(seen["score"], least, out=np.ones(len(seen)), where=seen["score"] < least)
    targets = shares**policy.SHORTFALL
    objects = Objects(*findings.in_octave(seen), targets, seen["label"])
    examples = examples_for(betas, findings.crops_in_bounds, objects, search.settings.seed)
    return start_fits(search.scores, examples, search.slices.everything, starts, steps)


def examples_for(
    betas: tuple[float, ...], searched: np.ndarray, objects: Objects, seed: int
) -> list[Examples]:
    sizes = np.sqrt(boxes.area(objects.box))
    return [Examples.choose(searched, objects, taught_to(beta, betas, sizes), beta, seed) for beta in betas]


def start_fits(
    scores: WindowScores, examples: list[Examples], slices: np.ndarray, starts: Networks | None, steps: int
) -> Callable[[], Networks]:
    """One for each network, side by side. Gives a function that waits for them."""
    request, waits = scores.request, {}
    for own, start in zip(examples, starts or (None,) * len(examples), strict=True):
        arguments = own, start, steps, request.settings.seed, request.slicing.tuned_scorer.upright
        waits[own.beta] = scores.runner.start("fitting", Task(fit, arguments, request.job.pixels_digest()))

    def fitted() -> Networks:
        networks = tuple(
            Network(beta, LAYERS, turns_for(beta), wait()["weights"].tobytes())
            for beta, wait in waits.items()
        )
        return _on_one_scale(scores, networks, slices) if len(networks) > 1 else networks

    return fitted


def _on_one_scale(scores: WindowScores, networks: Networks, slices: np.ndarray) -> Networks:
    """A network that is unsure scores much of the ground high, and would crowd out the others' objects."""
    request = scores.request
    sample = np.random.default_rng(request.settings.seed).permutation(slices)[: policy.LEVEL_SLICES]
    scorer, pixels = (
        request.slicing.tuned_scorer(networks, request.slicing.lattice),
        request.job.pixels_digest(),
    )
    tasks = [
        Task(sample_scores, (scorer, sample[first : first + 16]), pixels)
        for first in range(0, len(sample), 16)
    ]
    finest, *others = np.hstack([record["scores"] for record in scores.runner.run("fitting", tasks)]).astype(
        float
    )
    offsets = np.nanquantile(finest, 1 - policy.FINEST_LEVEL) - np.nanquantile(
        others, 1 - policy.COARSER_LEVEL, axis=1
    )
    pairs = zip(networks, [0.0, *offsets.tolist()], strict=True)
    return tuple(replace(network, offset=offset) for network, offset in pairs)
