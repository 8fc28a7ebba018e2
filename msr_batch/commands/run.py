"""`msr-batch run`, from its checked request to its files."""

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from msr_batch.commands.starting import started
from msr_batch.commands.unreadable import without_unreadable
from msr_batch.engine.lease import Lease
from msr_batch.engine.records import Records
from msr_batch.engine.runner import Runner
from msr_batch.errors import Outdated, SourceError
from msr_batch.outputs.pictures import take_pictures
from msr_batch.outputs.publish import publish
from msr_batch.report.result import Result
from msr_batch.request import Request
from msr_batch.search import policy
from msr_batch.search.audit import TOO_SMALL, GiveUp, Goal, Verdict
from msr_batch.search.control import audit_share, reach_recall
from msr_batch.search.covering import cover_everything
from msr_batch.search.crop_log import forget_answers
from msr_batch.search.earlier_goals import GoalHistory
from msr_batch.search.outcome import Outcome, of_every_slice, of_selection
from msr_batch.search.pilot import run_pilot
from msr_batch.search.sampling import sample_and_plan
from msr_batch.search.state import Search
from msr_batch.search.tuning import still_fits, tune
from msr_batch.search.unfamiliar import follow_surprises, probe_unfamiliar
from msr_batch.sections.dividing import to_start_with
from msr_batch.sections.searching import Searched, search_sections

if TYPE_CHECKING:
    from msr_batch.engine.cluster import Client
    from msr_batch.report.pictures import Pictures


def run_job(request: Request, client: Client | None, submission: str | None = None) -> Result:
    with Lease(request.job.out, submission) as lease:
        with started(request, client, lease, to_start_with(request)) as runner:
            job, held, pictures = _until_it_holds(request, runner)
            lease.confirm()
            result = publish(job, held, pictures, runner)
        lease.status.message = str(result)
    return result


def _find_objects(search: Search) -> Outcome:
    """In one section, which in most jobs is all the scenes."""
    goals, settings = GoalHistory(search.request), search.settings
    if len(goals.chain) > 1 and settings.recall != 1:
        search.note(
            f"this went on from the run for a recall of {goals.chain[-2].recall:g}, and includes its work"
        )
    outcome = None
    if len(search.slices) and settings.budget != 1 and settings.recall != 1:
        outcome = _to_recall(search, goals.chain) if goals.chain else _to_share(search)
    if isinstance(outcome, GiveUp):
        search.note(*[f"no shortcut was used, because {outcome.reason}"] * (outcome.reason != TOO_SMALL))
    outcome = outcome if isinstance(outcome, Outcome) else of_every_slice(search)
    goals.finish()
    return outcome


def _to_recall(search: Search, goals: list[Goal]) -> Outcome | GiveUp:
    """The goals are those of earlier runs into this folder, and then this run's."""
    if len(search.slices) < policy.SMALLEST_JOB:
        return GiveUp(TOO_SMALL)
    if isinstance(plan := sample_and_plan(search, goals[0]), GiveUp):
        return plan
    search.use_plan(plan)
    verdict: Verdict | GiveUp = GiveUp("none would be quicker with this detector and these objects")
    if plan.selects:
        verdict = _choose_scorer(search, goals[0]) or reach_recall(search, goals[0])
    if isinstance(verdict, GiveUp) and plan.grids:
        search.note(*[f"nothing was skipped, because {verdict.reason}"] * plan.selects)
        search.forget_crops(slices_too=verdict.disturbed)
        verdict = cover_everything(search, goals[0])
    for goal in goals[1:]:
        if isinstance(verdict, Verdict):
            search.spend_audit(len(verdict.sample.misses))
            verdict = reach_recall(search, goal, verdict.steps)
    if isinstance(verdict, GiveUp):
        return verdict
    search.note(*(f"more places were searched, because {note}" for note in verdict.notes))
    return of_selection(search, verdict.share, verdict)


def _to_share(search: Search) -> Outcome:
    """For --budget and --threshold."""
    settings = search.settings
    _choose_scorer(search, None)
    share = settings.budget or float(search.scored.ranking.share(settings.threshold or 0))
    if settings.no_audit:
        search.widen(share)
    return of_selection(search, share, None if settings.no_audit else audit_share(search, share))


def _choose_scorer(search: Search, goal: Goal | None) -> GiveUp | None:
    """The survey's, a profile's, or one that is fitted to a pilot."""
    fits, probes = search.settings.fits_scorer, goal and search.request.slicing.packs
    if fits and search.fitted:
        search.use_fit(search.fitted)
        if goal and isinstance(refusal := still_fits(search, goal), GiveUp):
            return refusal
    if needs_fit := fits and not search.fitted:
        run_pilot(search)
    if probes:
        probe_unfamiliar(search)
    if needs_fit and len(search.findings.detections):
        search.use_fit(tune(search, goal))
    elif needs_fit:
        search.note(
            "the first slices held no objects to learn from, so the most salient places were searched"
        )
    if probes:
        follow_surprises(search)
    return None


def _until_it_holds(request: Request, runner: Runner) -> tuple[Searched, np.ndarray, Pictures]:
    """The search starts again, from its records, without what has proved unreadable or out of date.

    Also gives the detections, or a sample if they are too many to hold.
    """
    skipped, notes = dict[int, str](), tuple[str, ...]()
    while True:
        try:
            job = dataclasses.replace(search_sections(request, runner, skipped, _find_objects), notes=notes)
            held = job.shelf.sample if job.shelf.is_large else job.shelf.load(Records(request.job.out))
            return job, held, take_pictures(job, held, runner)
        except Outdated as change:
            forget_answers(request)
            notes = (f"{change} in this folder, so none of them was reused",)
        except SourceError as error:
            request, skipped = without_unreadable(request, runner.unreadable, skipped, error)
