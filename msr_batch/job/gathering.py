"""Merge an exhaustive run's sightings on the workers, tile by tile, since they may be millions."""

import numpy as np

from msr_batch.detections import boxes
from msr_batch.detections.merge import Merging, in_reading_order, merge_near, merge_rest
from msr_batch.detections.sightings import DETECTION, SIGHTING, as_detections
from msr_batch.digest import digest
from msr_batch.engine.records import Record
from msr_batch.engine.task import Task
from msr_batch.job.scoring import Tile, batches
from msr_batch.job.search import Search, Seen
from msr_batch.job.workspace import Workspace

_SIDE = 4096  # whatever the tile size, so that the result does not depend on that
_AROUND = 512  # the sightings that can decide a tile's own lie within this
_INLINE = 2**13  # detections that a task returns at once; more are read from its record, one at a time


def gather(search: Search, numbers: np.ndarray) -> np.ndarray:
    """The detections of these crops, sorted by scene."""
    octaves, crops, rules = search.job.octaves, search.crops, search.rules
    tiles = [
        Tile(number, rect)
        for number, octave in enumerate(octaves)
        if octave.scale == 1
        for rect in octave.bounds().split(_SIDE, _SIDE)
    ]
    counted, task_of = np.isin(np.arange(len(crops)), numbers), np.full(len(crops), -1)
    for index, seen in enumerate(search.seen):
        task_of[seen.first : seen.stop] = index
    useful = np.flatnonzero(counted & (task_of >= 0))
    rects = crops["rect"][useful] / octaves.scales[crops["octave"][useful], None] + _AROUND * boxes.OUTWARD
    groups = list(batches(tiles, _SIDE))
    near = search.by_batch(groups, octaves.first_of(octaves.scenes[crops["octave"][useful]]), rects)

    tasks = []
    for group, members in zip(groups, near, strict=True):
        if seen_here := [search.seen[index] for index in np.unique(task_of[useful[members]])]:
            places = np.array([(octaves[tile.octave].scene, *tile.rect) for tile in group])
            wanted = np.concatenate([counted[seen.first : seen.stop] for seen in seen_here])
            tasks.append(
                Task(merge_tiles, (places, seen_here, wanted, rules.min_score, rules.merging), digest())
            )
    records = search.runner.run("merging", tasks)

    rest = in_reading_order(
        merge_rest(
            np.concatenate([np.empty(0, SIGHTING), *(each["unsettled"] for each in records)]), rules.merging
        )
    )
    found, filled, placed = np.empty(len(rest) + sum(int(each["count"]) for each in records), DETECTION), 0, 0
    for task, record in zip(tasks, records, strict=True):
        settled = record.pop("settled") if "settled" in record else search.records.load(task.key)["_settled"]
        due = np.searchsorted(rest["scene"], task.arguments[0][-1, 0], side="right")
        part = np.concatenate([settled, as_detections(rest[placed:due])])
        found[filled : filled + len(part)] = part[np.argsort(part["scene"], kind="stable")]
        filled, placed = filled + len(part), due
    return found


def merge_tiles(
    workspace: Workspace,
    places: np.ndarray,
    seen: list[Seen],
    wanted: np.ndarray,
    min_score: float,
    merging: Merging,
) -> Record:
    """`places` are rows of scene and rectangle. `wanted` marks the crops that count, task after task."""

    def within(found: np.ndarray, box: np.ndarray, around: int) -> tuple[np.ndarray, np.ndarray]:
        return boxes.touching_pairs(box, places[:, 1:] + around * boxes.OUTWARD, found["scene"], places[:, 0])

    def own(found: np.ndarray) -> np.ndarray:
        centres = boxes.centres(found["box"])
        i, j = within(found, np.tile(centres, 2), 0)
        return found[i[boxes.holds(places[j, 1:], centres[i])]]

    parts, start = [], 0
    for record, first, stop in seen:
        found = workspace.records.load(record)["sightings"]
        found = found[wanted[start + found["crop"]] & (found["score"] >= min_score)]
        found["crop"] += first
        parts.append(found[np.unique(within(found, found["box"], _AROUND)[0])])
        start += stop - first
    settled, unsettled = map(own, merge_near(np.concatenate(parts), merging))
    name = "settled" if len(settled) <= _INLINE else "_settled"
    return {
        name: as_detections(in_reading_order(settled)),
        "count": np.array(len(settled)),
        "unsettled": unsettled,
    }
