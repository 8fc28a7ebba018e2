"""The merging task: from the recorded sightings around some tiles to those tiles' detections."""

from typing import NamedTuple

import numpy as np

from msr_batch.crops.rules import MinScore
from msr_batch.detections import boxes
from msr_batch.detections.merge import Merging, in_reading_order, merge_near
from msr_batch.detections.sightings import as_detections, concatenate
from msr_batch.detections.storing import restored, stored
from msr_batch.engine.records import Record
from msr_batch.stages.workspace import Workspace

AROUND = 512  # the sightings that can decide a tile's own lie within this
_INLINE = 2**13  # detections that a task returns at once; more are read from its record, one at a time


class Seen(NamedTuple):
    """A detection task's record, and the numbers of its crops."""

    record: str
    first: int
    stop: int


def merge_tiles(
    workspace: Workspace,
    places: np.ndarray,
    seen: list[Seen],
    wanted: np.ndarray,
    min_score: MinScore,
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
    for key, first, stop in seen:
        record = workspace.records.load(key)
        found = record["sightings"]
        rows = np.unique(within(found, found["box"], AROUND)[0])
        rows = rows[wanted[start + found["crop"][rows]] & (found["score"][rows] >= min_score.of(found)[rows])]
        found["crop"] += first
        parts.append(restored(record, "sightings", rows))
        start += stop - first
    settled, unsettled = map(own, merge_near(concatenate(parts), merging))
    name = "settled" if len(settled) <= _INLINE else "_settled"
    settled = as_detections(in_reading_order(settled))
    return stored(name, settled) | stored("unsettled", unsettled) | {"count": np.array(len(settled))}
