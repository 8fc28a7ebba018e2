"""A slice of a finished section and what the detector saw there, to tell later whether that has changed.

No digest sees all that a detector depends on.
"""

from typing import NamedTuple

import numpy as np

from msr_batch.crops.cutting import Look
from msr_batch.engine.records import same_answers
from msr_batch.engine.runner import Runner
from msr_batch.engine.task import Task
from msr_batch.errors import Outdated
from msr_batch.request import Request
from msr_batch.search.state import Search
from msr_batch.stages.pyramids import build_pyramids


class Witness(NamedTuple):
    scene: int
    crop: np.ndarray  # of one, whose octave is counted from the scene's first
    seen: np.ndarray  # the box, score and class of each sighting


def witnesses_of(search: Search) -> list[Witness]:
    """Slices that the exact model has seen, with objects if any has. Several, since scenes may be removed."""
    log, octaves = search.log, search.request.job.octaves
    whole = log.crops["exact"] & (log.crops["look"] == Look.SLICE)
    whole &= ~np.isin(octaves.scenes[log.crops["octave"]], list(search.skipped))
    tasks, chosen = [each for each in log.seen if whole[each.first : each.stop].all()], {}
    for task in tasks[:1] + tasks[1:][-1:]:
        sightings = log.records.load(task.record)["sightings"]
        for crop in (sightings["crop"].min(), sightings["crop"].max()):
            chosen[task.first + crop] = _rows(sightings[sightings["crop"] == crop])
    empty = np.flatnonzero(whole)
    chosen = chosen or dict.fromkeys([*empty[:1], *empty[-1:]], np.empty((0, 6)))
    crops = log.crops[list(chosen)]
    scenes = octaves.scenes[crops["octave"]]
    crops["octave"] = crops["octave"] - octaves.first_of(scenes)
    return [Witness(int(scenes[n]), crops[n : n + 1], seen) for n, seen in enumerate(chosen.values())]


def confirm(witness: Witness, alone: Request, runner: Runner) -> None:
    """`alone` asks for its scene only."""
    build_pyramids(runner, alone.job)  # the store may have been removed
    ((_, _, function, work),) = alone.slicing.assignments(witness.crop, 1, alone.call.batch_size)
    (record,) = runner.run("planning", [Task(function, (work, alone.call), None, detects=True)])
    if not same_answers({"seen": witness.seen}, {"seen": _rows(record["sightings"])}):
        raise Outdated("the detector gives other answers than it gave an earlier run")


def _rows(sightings: np.ndarray) -> np.ndarray:
    return np.column_stack([sightings[field] for field in ("box", "score", "label")])
