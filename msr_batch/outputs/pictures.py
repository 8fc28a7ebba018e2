"""The small pictures that the report shows, made by the workers."""

from collections.abc import Iterator

import numpy as np

from msr_batch.engine.task import Task
from msr_batch.grid import Rect
from msr_batch.report.atlas import Atlas, Chip, Pictures
from msr_batch.search.outcome import Outcome
from msr_batch.search.state import Search
from msr_batch.stages.pictures import cut_chips, sketch

_GALLERY = 16


def take_pictures(search: Search, outcome: Outcome) -> Pictures:
    job, found = search.request.job, outcome.detections
    counts = np.bincount(found["scene"], minlength=len(job.scenes))
    shown = {number: scene for number, scene in enumerate(job.scenes) if number not in search.scores.skipped}
    parts = {number: part for number, scene in shown.items() if (part := scene.wanted(scene.bounds)).area}
    atlas, tasks = Atlas(parts, counts), []
    for stored in search.scores.stored(outcome.scored):
        octaves = (job.octaves[tile.octave] for tile in stored[1])
        scenes = (each.scene for each in octaves if each.scale == 1 and each.scene in atlas.places)
        if places := {scene: (atlas.places[scene].part, atlas.places[scene].scale) for scene in scenes}:
            tasks.append(Task(sketch, (stored, places), None))
    galleries = dict(_galleries(outcome))
    cutting = [Task(cut_chips, (chosen,), None) for chosen in galleries.values()]
    chips = {}
    for index, record in search.runner.stream("report", [*tasks, *cutting]):
        if index >= len(tasks):
            name = list(galleries)[index - len(tasks)]
            chips[name] = [Chip(each, record[str(n)].tobytes()) for n, each in enumerate(galleries[name])]
            continue
        for n, (scene, *corners) in enumerate(record["places"].tolist()):
            atlas.paste(scene, Rect(*corners), record[f"pixels {n}"], record[f"scores {n}"])
    return Pictures(atlas, outcome.scored.ranking, {name: chips[name] for name in galleries})


def _galleries(outcome: Outcome) -> Iterator[tuple[str, np.ndarray]]:
    found = outcome.detections
    order = np.argsort(-found["score"], kind="stable")
    yield "surest", found[order[:_GALLERY]]
    yield "least sure", found[order[_GALLERY:][::-1][:_GALLERY]]
    yield "audit", outcome.selection.audit_only[:_GALLERY] if outcome.selection else found[:0]
