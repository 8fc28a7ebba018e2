"""Search a job's sections, a few at once, so that workers have work while one decides or fits."""

import dataclasses
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from math import ceil

import numpy as np

from msr_batch.detections.shelf import Shelf, by_scene
from msr_batch.engine.records import Records
from msr_batch.engine.runner import Runner
from msr_batch.request import Request
from msr_batch.search import policy
from msr_batch.search.outcome import Outcome
from msr_batch.search.state import Search
from msr_batch.search.window_scores import WindowScores
from msr_batch.sections.dividing import Division, Section, narrowed, slices_of
from msr_batch.sections.facts import finish
from msr_batch.sections.finished import Finished
from msr_batch.sections.witness import confirm
from msr_batch.stages.scoring import Scored

_MOST_AT_ONCE, _SLOTS_FOR_EACH = 4, 8


@dataclass(frozen=True)
class Searched:
    """A whole job."""

    request: Request
    sections: list[Finished]
    shelf: Shelf
    scores: tuple[WindowScores, Scored] | None  # if one search has just covered it all
    notes: tuple[str, ...] = ()

    @property
    def rects(self) -> np.ndarray:
        return by_scene(section.searched for section in self.sections)

    @property
    def reused(self) -> list[int]:
        """The scenes that an earlier run searched."""
        earlier = (each for each in self.sections if each.facts["started"] != self.request.started)
        return [scene for section in earlier for scene in section.scenes]


def search_sections(
    request: Request, runner: Runner, skipped: Mapping[int, str], find: Callable[[Search], Outcome]
) -> Searched:
    division, records, scores = Division(request, list(skipped)), Records(request.job.out), None
    finished, waiting, slices = list(division.finished), list(division.waiting), slices_of(request)

    def searched(section: Section, slices_left: float) -> Finished | int:
        """Or into how many to split it."""
        nonlocal scores
        part, weight = narrowed(request, section.scenes), slices_left / slices[section.scenes].sum()
        with runner.within(part.job, weight) as own:
            own.forecast(part.slicing.slices * (part.settings.budget or 1))  # until the search has a plan
            search = Search(
                part, own, {n: skipped[old] for n, old in enumerate(section.scenes) if old in skipped}
            )
            if (pieces := _pieces(search)) > 1:
                return pieces
            outcome = find(search)
        scores = (search.scores, outcome.scored) if part is request else None
        (result := finish(search, outcome)).save(records, section.record)
        return result.renumbered(np.array(section.scenes))

    def take(section: Section, result: Finished | int) -> None:
        if isinstance(result, int):
            waiting[:0] = division.split(section, result)
        else:
            finished.append(result)

    flying = dict[Future[Finished | int], Section]()
    with ThreadPoolExecutor(_MOST_AT_ONCE) as pool, runner.stopping_others():
        witnesses = (each for section in finished for each in section.witnesses)
        # Most detectors agree on an empty slice.
        if witness := max(witnesses, key=lambda each: len(each.seen) > 0, default=None):
            with runner.within((alone := narrowed(request, [witness.scene])).job) as own:
                confirm(witness, alone, own)
        while waiting or flying:
            at_once = min(ceil(runner.workers.slots() / _SLOTS_FOR_EACH) or 1, _MOST_AT_ONCE)
            left = sum(slices[each.scenes].sum() for each in (*waiting, *flying.values()))
            if not flying and 1 in (at_once, len(waiting)):
                take(section := waiting.pop(0), searched(section, left))
            elif waiting and len(flying) < at_once:
                section = waiting.pop(0)
                flying[pool.submit(searched, section, left)] = section
            else:
                for future in wait(flying, 1, FIRST_COMPLETED).done:
                    take(flying.pop(future), future.result())
    finished.sort(key=lambda section: min(section.scenes))  # whichever ended first
    job = Searched(request, finished, Shelf.joined([section.shelf for section in finished]), scores)
    return _without_repeats(job, records) if request.settings.merge_scenes else job


def _pieces(search: Search) -> int:
    """Sections with few enough objects for a shortcut, which holds them all in the client."""
    scenes, recall = len(search.request.job.scenes), search.settings.target_recall
    if (
        scenes == 1
        or recall in (None, 1)
        or search.population < policy.CROWDING_SAMPLE / policy.SMALLEST_AUDIT * 2
    ):
        return 1
    objects = len(search.sample(policy.CROWDING_SAMPLE).box) * search.population / policy.CROWDING_SAMPLE
    return min(round(objects / policy.OBJECTS_IN_SECTION), scenes)


def _without_repeats(job: Searched, records: Records) -> Searched:
    from msr_batch.detections.across_scenes import without_repeats

    scenes = job.request.job.scenes
    found = without_repeats(job.shelf.load(records), scenes, job.request.rules.merging)
    return dataclasses.replace(job, shelf=Shelf.of([found], scenes, records))
