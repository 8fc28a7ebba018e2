"""The small pictures that the report shows, made by the workers."""

from collections.abc import Iterator
from math import ceil

import numpy as np

from msr_batch.detections.chips import chip_rect
from msr_batch.detections.sightings import concatenate
from msr_batch.engine.task import Task
from msr_batch.grid import Rect
from msr_batch.outputs.summary import classes_of
from msr_batch.report.atlas import Atlas
from msr_batch.report.colours import class_colours
from msr_batch.report.pictures import MOST_DRAWN, Chip, Pictures
from msr_batch.search.outcome import Outcome
from msr_batch.search.state import Search
from msr_batch.stages.pictures import cut_chips, sketch

_GALLERY = 16


def take_pictures(search: Search, outcome: Outcome) -> Pictures:
    job, found, chosen = search.request.job, outcome.detections, dict(_galleries(outcome))
    featured = concatenate(list(chosen.values()))
    interest = np.bincount(found["scene"], minlength=len(job.scenes))
    interest[featured["scene"]] += len(found)  # so that every chip has a place on the map
    shown = {number: scene for number, scene in enumerate(job.scenes) if number not in search.scores.skipped}
    parts = {number: part for number, scene in shown.items() if (part := scene.wanted(scene.bounds)).area}
    atlas = Atlas(parts, interest)
    tasks = list(_sketches(search, outcome, atlas))
    rects = {
        name: [
            (int(each["scene"]), chip_rect(each["box"], job.scenes[each["scene"]].bounds)) for each in some
        ]
        for name, some in chosen.items()
    }
    cutting, galleries = [Task(cut_chips, (each,), None) for each in rects.values()], {}
    for index, record in search.runner.stream("report", [*tasks, *cutting]):
        if index >= len(tasks):
            name = list(chosen)[index - len(tasks)]
            galleries[name] = [
                Chip(chosen[name][n : n + 1], rect, record[str(n)].tobytes())
                for n, (_, rect) in enumerate(rects[name])
            ]
            continue
        for n, (scene, *corners) in enumerate(record["places"].tolist()):
            atlas.paste(scene, Rect(*corners), record[f"pixels {n}"], record[f"scores {n}"])
    drawn, classes = to_draw(atlas, found, featured), classes_of(search.request, found)
    named = class_colours(classes)
    colours = {each["number"]: named[each["label"]] for each in classes}
    unsearched = atlas.unsearched(job.scenes, outcome.searched, drawn)
    return Pictures(job.scenes, atlas, outcome.scored.ranking, drawn, unsearched, galleries, colours)


def to_draw(atlas: Atlas, found: np.ndarray, featured: np.ndarray) -> np.ndarray:
    """Those on the atlas; of too many, an even sample and the featured ones."""
    rows = np.flatnonzero(atlas.holds(found["scene"]))
    drawn = concatenate([featured, found[rows[:: max(ceil(len(rows) / MOST_DRAWN), 1)]]])
    keys = np.column_stack([drawn["scene"], drawn["label"], drawn["box"]])
    return drawn[np.sort(np.unique(keys, axis=0, return_index=True)[1])]


def _sketches(search: Search, outcome: Outcome, atlas: Atlas) -> Iterator[Task]:
    for stored in search.scores.stored(outcome.scored):
        octaves = (search.request.job.octaves[tile.octave] for tile in stored[1])
        scenes = (each.scene for each in octaves if each.scale == 1 and each.scene in atlas.places)
        if places := {scene: (atlas.places[scene].part, atlas.places[scene].scale) for scene in scenes}:
            yield Task(sketch, (stored, places), None)


def _galleries(outcome: Outcome) -> Iterator[tuple[str, np.ndarray]]:
    found = outcome.detections
    order = np.argsort(-found["score"], kind="stable")
    yield "surest", found[order[:_GALLERY]]
    yield "least sure", found[order[_GALLERY:][::-1][:_GALLERY]]
    yield "audit", outcome.selection.audit_only[:_GALLERY] if outcome.selection else found[:0]
