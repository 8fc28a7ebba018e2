"""`msr-batch run`, from its checked request to its files."""

import dataclasses
from typing import TYPE_CHECKING

from msr_batch.digest import digest
from msr_batch.engine.lease import Lease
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

if TYPE_CHECKING:
    from msr_batch.engine.cluster import Client
    from msr_batch.report.pictures import Pictures
from msr_batch.commands.starting import started


class _TilesLost(Exception):
    """A mosaic has changed, so the workers must be given the job again."""


def run_job(request: Request, client: "Client | None", submission: str | None = None) -> Result:
    with Lease(request.job.out, submission) as lease:
        while True:
            try:
                with started(request, client, lease) as runner:
                    search, outcome, pictures = _until_it_holds(request, runner)
                    lease.confirm()
                    result = publish(search, outcome, pictures)  # the workers cut the exports' images
                break
            except _TilesLost:
                request = _without_tiles(request, runner.unreadable)
        lease.status.message = str(result)
    return result


def _find_objects(search: Search) -> Outcome:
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
    if settings.merge_scenes:
        from msr_batch.detections.across_scenes import without_repeats

        outcome.detections = without_repeats(
            outcome.detections, search.request.job.scenes, search.request.rules.merging
        )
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


def _until_it_holds(request: Request, runner: Runner) -> tuple[Search, Outcome, "Pictures"]:
    """A search starts again, from its records, without what has proved unreadable or out of date."""
    skipped, notes = dict[int, str](), list[str]()
    while True:
        try:
            search = Search(request, runner, skipped)
            search.note(*notes)
            outcome = _find_objects(search)
            return search, outcome, take_pictures(search, outcome)
        except Outdated as change:
            forget_answers(request)
            notes = [f"{change} in this folder, so none of them was reused"]
        except SourceError as error:
            skipped = _with_unreadable(request, runner, skipped, error)


def _with_unreadable(
    request: Request, runner: Runner, skipped: dict[int, str], error: SourceError
) -> dict[int, str]:
    """The scenes to go on without."""
    scenes = request.job.scenes
    failed = {
        number: why[0]
        for number, scene in enumerate(scenes)
        if all(why := [runner.unreadable.get(file.source.location, "") for file in scene.files])
    }
    if any(scene.without(runner.unreadable) is not scene for scene in scenes):
        if request.settings.skip_unreadable:
            raise _TilesLost
        raise SourceError(f"{error} (--skip-unreadable finishes without that tile)") from None
    wanted = (number for number, scene in enumerate(scenes) if scene.wanted(scene.bounds).area)
    if len(failed) <= len(skipped) or all(number in failed for number in wanted):
        raise error
    if not request.settings.skip_unreadable:
        raise SourceError(f"{error} (--skip-unreadable finishes without that scene)") from None
    return failed


def _without_tiles(request: Request, failed: dict[str, str]) -> Request:
    """They become gaps. What was stored of their mosaics no longer serves."""
    scenes, copies, unopened = [], [], dict(request.unopened)
    for old, copy in zip(request.job.scenes, request.job.copies, strict=True):
        scenes.append(new := old.without(failed))
        if new is not old:
            sources = (tile.source for tile in old.tiles if tile.source.location in failed)
            unopened |= {source.name: failed[source.location] for source in sources}
            copy = copy and dataclasses.replace(copy, path=copy.path[:-8] + digest(copy, new.fingerprint)[:8])
        copies.append(copy)
    job = dataclasses.replace(request.job, scenes=tuple(scenes), copies=tuple(copies))
    return dataclasses.replace(request, job=job, unopened=unopened)
