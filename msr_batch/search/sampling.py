"""The first slices: drawn at random and run by the exact model. They choose the plan, and later audit it.

They are slices of the exhaustive run too, so a job that gains from no shortcut has lost nothing by them.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np

from msr_batch import storage
from msr_batch.engine.records import Record
from msr_batch.engine.task import Task
from msr_batch.search import policy
from msr_batch.search.audit import TOO_FEW, GiveUp, Goal, Sample, is_too_large
from msr_batch.search.plan import Plan, choose_plan
from msr_batch.search.state import Search
from msr_batch.search.tuning import fitting_cost, scoring_cost
from msr_batch.stages.copying import make_copy, measure_cost
from msr_batch.stages.workspace import FastCopy


def sample_and_plan(search: Search, goal: Goal) -> Plan | GiveUp:
    population, smallest = search.population, goal.audit_size(search.population, np.inf)
    costing = _start_costing(search)
    sample, copying = search.sample(max(smallest // 2, policy.FEWEST_AUDITED)), None
    ms = costing()
    precisions = _precisions(search, goal, ms)
    while True:
        if precisions and not copying and len(sample.box) >= policy.CALIBRATION_OBJECTS:
            copying = _start_copy(search, sample, precisions[0])
        objects, luck = len(sample.box), 2 * np.sqrt(len(sample.box)) + 3
        needed, fewest = (
            goal.audit_size(population, each * population / sample.size) for each in (objects, objects + luck)
        )
        if len(set(sample.slices.tolist())) < policy.SAMPLED_PLACES:  # one harbour may be all there is
            needed = max(needed, ceil(1.5 * sample.size))
        if needed <= sample.size:
            break
        size = min(max(needed, ceil(1.15 * sample.size)), max(2 * sample.size, fewest))
        if is_too_large(size, population):
            search.use_plan(Plan(ms))
            return GiveUp(TOO_FEW)
        sample = search.sample(size)
    plan = Plan(ms, _checked_copy(search, sample, precisions, copying))
    return choose_plan(
        search.request, goal, sample, len(search.slices), plan, _preparing_ms(search, sample, plan)
    )


def _start_costing(search: Search) -> Callable[[], float]:
    """Its record gives a job that continues the same plan."""
    if given := search.settings.detector_ms:
        return lambda: given
    request, size = search.request, search.request.call.batch_size
    slices = search.slices.whole(search.order[:size])
    _, canvases, function, work = next(request.slicing.assignments(slices, 1, size))
    arguments, place = (function, work, request.call, canvases), partial(search.log.place_of, slices)
    task = Task(measure_cost, arguments, search.log.answers, detects=True, place=place)
    wait = search.runner.start("planning", task)
    return lambda: float(wait()["ms"])


def _preparing_ms(search: Search, sample: Sample, plan: Plan) -> float:
    slices, sizes = len(search.slices), np.sqrt((sample.box[:, 2:] - sample.box[:, :2]).prod(axis=1))
    if not search.settings.fits_scorer:
        return 0
    fitting = policy.FIRST_WAVE * plan.canvas_ms
    fitting += fitting_cost(sizes, round(len(sizes) * slices / sample.size), slices, plan.canvas_ms)
    return slices * scoring_cost(sizes) + (0 if search.fitted else fitting)


def _precisions(search: Search, goal: Goal, ms: float) -> list[str]:
    """Those to try, in order."""
    settings, possible = search.settings, search.request.precisions
    if settings.precision != "auto":
        return list(possible)
    exports = settings.device == "cpu" and storage.suffix(str(settings.detector)) != ".onnx"
    making = policy.COPYING + policy.EXPORTING * exports
    saved = {name: search.population * ms * (1 - 1 / policy.COPY_GAINS[name]) for name in possible}
    return [name for name in saved if saved[name] > 2 * making and not (name == "int8" and goal.is_fine)]


def _start_copy(search: Search, sample: Sample, precision: str) -> Callable[[], FastCopy | None]:
    request, log = search.request, search.log
    places = dict.fromkeys([*sample.richest(policy.CALIBRATION_SLICES - 1).tolist(), *range(sample.size)])
    slices = search.slices.whole(search.order[list(places)[: policy.CALIBRATION_SLICES]])
    saved = (request.profile and request.profile.calibration) or {}
    known = saved.get("ranges") if saved.get("detector") == request.detector else None
    task = Task(
        make_copy, (slices, request.call, precision, known), log.answers + request.job.pixels_digest()
    )
    wait = search.runner.start("quicker copy", task)

    def finish() -> FastCopy | None:
        record: Record = wait()
        if record["gain"] <= (policy.LEAST_COPY_GAIN if search.settings.precision == "auto" else 0):
            return None
        return FastCopy(precision, tuple(map(tuple, record["ranges"].tolist())) or None, task.key)

    return finish


def _checked_copy(
    search: Search, sample: Sample, precisions: list[str], first: Callable[[], FastCopy | None] | None
) -> FastCopy | None:
    """The quickest that answers as the exact model does, on the slices with most objects."""
    places, log = sample.richest(policy.TRIAL_SLICES), search.log
    for number, precision in enumerate(precisions):
        if not (copy := (first if first and not number else _start_copy(search, sample, precision))()):
            continue
        search.use_plan(replace(search.plan, copy=copy))
        exact, copied = (
            log.findings(log.run("quicker copy", search.slices.whole(search.order[places], exact)))
            for exact in (True, False)
        )
        if not search.compared(exact, copied, places).is_harmful:
            return copy
        search.note(f"a quicker copy of the model in {precision} gave other answers, so it was not used")
    return None
