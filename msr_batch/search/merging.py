"""Merge an exhaustive run's sightings on the workers, tile by tile, since they may be millions."""

from collections.abc import Iterator

import numpy as np

from msr_batch.detections import boxes
from msr_batch.detections.in_area import centred_in_area
from msr_batch.detections.merge import in_reading_order, merge_rest
from msr_batch.detections.sightings import SIGHTING, as_detections, concatenate
from msr_batch.detections.storing import restored
from msr_batch.digest import digest
from msr_batch.engine.records import Record
from msr_batch.engine.task import Task
from msr_batch.search.state import Search
from msr_batch.stages.merging import AROUND, merge_tiles
from msr_batch.stages.scoring import Tile, batches

_SIDE = 4096  # whatever the tile size, so that the result does not depend on that


def merge_on_workers(search: Search, numbers: np.ndarray) -> Iterator[np.ndarray]:
    """The detections of these crops, a few at a time."""
    octaves, crops, rules = search.request.job.octaves, search.log.crops, search.request.rules
    tiles = [
        Tile(number, rect)
        for number, octave in enumerate(octaves)
        if octave.scale == 1
        for rect in octave.bounds().split(_SIDE, _SIDE)
    ]
    counted, task_of = np.isin(np.arange(len(crops)), numbers), np.full(len(crops), -1)
    for index, seen in enumerate(search.log.seen):
        task_of[seen.first : seen.stop] = index
    useful = np.flatnonzero(counted & (task_of >= 0))
    rects = crops["rect"][useful] / octaves.scales[crops["octave"][useful], None] + AROUND * boxes.OUTWARD
    groups = list(batches(tiles, _SIDE))
    near = search.scores.by_batch(groups, octaves.first_of(octaves.scenes[crops["octave"][useful]]), rects)

    tasks = []
    for group, members in zip(groups, near, strict=True):
        if seen_here := [search.log.seen[index] for index in np.unique(task_of[useful[members]])]:
            places = np.array([(octaves[tile.octave].scene, *tile.rect) for tile in group])
            wanted = np.concatenate([counted[seen.first : seen.stop] for seen in seen_here])
            tasks.append(
                Task(merge_tiles, (places, seen_here, wanted, rules.min_score, rules.merging), digest())
            )
    unsettled, waiting, turn = [np.empty(0, SIGHTING)], dict[int, Record](), 0
    for index, arrived in search.runner.stream("merging", tasks):
        waiting[index] = arrived
        while (record := waiting.pop(turn, None)) is not None:  # in order, whichever ends first
            unsettled.append(restored(record, "unsettled"))
            inline = "settled" in record
            record = record if inline else search.log.records.load(tasks[turn].key)
            yield _in_area(search, restored(record, "settled" if inline else "_settled"))
            turn += 1
    yield _in_area(search, as_detections(in_reading_order(merge_rest(concatenate(unsettled), rules.merging))))


def _in_area(search: Search, found: np.ndarray) -> np.ndarray:
    return found[centred_in_area(search.request.job.scenes, found)]
