"""Merge an exhaustive run's sightings on the workers, tile by tile, since they may be millions."""

import numpy as np

from msr_batch.detections import boxes, shapes
from msr_batch.detections.in_area import centred_in_area
from msr_batch.detections.merge import in_reading_order, merge_rest
from msr_batch.detections.sightings import DETECTION, SIGHTING, as_detections, concatenate, with_details
from msr_batch.detections.storing import restored
from msr_batch.digest import digest
from msr_batch.engine.task import Task
from msr_batch.search.state import Search
from msr_batch.stages.merging import AROUND, merge_tiles
from msr_batch.stages.scoring import Tile, batches

_SIDE = 4096  # whatever the tile size, so that the result does not depend on that


def merge_on_workers(search: Search, numbers: np.ndarray) -> np.ndarray:
    """The detections of these crops, sorted by scene."""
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
    records = search.runner.run("merging", tasks)

    unsettled = concatenate([np.empty(0, SIGHTING), *(restored(each, "unsettled") for each in records)])
    rest = in_reading_order(merge_rest(unsettled, rules.merging))
    found, filled, placed = np.empty(len(rest) + sum(int(each["count"]) for each in records), DETECTION), 0, 0
    for task, record in zip(tasks, records, strict=True):
        inline = "settled" in record
        settled = (
            restored(record, "settled") if inline else restored(search.log.records.load(task.key), "_settled")
        )
        record.clear()
        due = np.searchsorted(rest["scene"], task.arguments[0][-1, 0], side="right")
        part = concatenate([settled, as_detections(rest[placed:due])])
        part = part[centred_in_area(search.request.job.scenes, part)]
        if shapes.has_details(part) or shapes.has_details(found):
            found, part = with_details(found), with_details(part)
        found[filled : filled + len(part)] = part[np.argsort(part["scene"], kind="stable")]
        filled, placed = filled + len(part), due
    return found[:filled]
