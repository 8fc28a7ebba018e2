"""The small pictures that the report shows, made by the workers."""

from collections.abc import Iterator
from math import ceil

import numpy as np

from msr_batch.detections.chips import chip_rect
from msr_batch.detections.sightings import concatenate
from msr_batch.engine.runner import Runner
from msr_batch.engine.task import Task
from msr_batch.grid import Rect
from msr_batch.outputs.summary import classes_of
from msr_batch.report.atlas import Atlas, Place
from msr_batch.report.colours import class_colours
from msr_batch.report.pictures import MOST_DRAWN, Chip, Pictures
from msr_batch.request import Request
from msr_batch.scorers.saliency import surveyor
from msr_batch.search.window_scores import WindowScores
from msr_batch.sections.dividing import narrowed
from msr_batch.sections.searching import Searched
from msr_batch.stages.pictures import cut_chips, sketch
from msr_batch.stages.scoring import Scored

_GALLERY = 16


def take_pictures(job: Searched, found: np.ndarray, runner: Runner) -> Pictures:
    """`found` may be only a sample of the job's detections."""
    scenes, chosen, counts = job.request.job.scenes, dict(_galleries(job, found)), job.shelf.counts
    featured = concatenate(list(chosen.values()))
    interest = np.bincount(counts["scene"], counts["count"], len(scenes))
    interest[featured["scene"]] += len(job.shelf)  # so that every chip has a place on the map
    read = (number for each in job.sections for number, files in each.scenes.items() if not files[0]["error"])
    atlas = Atlas({n: part for n in read if (part := scenes[n].wanted(scenes[n].bounds)).area}, interest)
    numbers = list(range(len(scenes))) if job.scores else list(atlas.places) or [0]
    request, own = narrowed(job.request, numbers), {old: new for new, old in enumerate(numbers)}
    rects = {
        name: [chip_rect(each["box"], scenes[each["scene"]].bounds) for each in some]
        for name, some in chosen.items()
    }
    cutting = [
        Task(cut_chips, (list(zip(map(own.get, some["scene"].tolist()), rects[name], strict=True)),), None)
        for name, some in chosen.items()
    ]
    with runner.within(request.job) as runner:
        scores, scored = job.scores or _survey(request, runner)
        tasks, galleries = list(_sketches(scores, scored, {own[n]: at for n, at in atlas.places.items()})), {}
        for index, record in runner.stream("report", [*tasks, *cutting]):
            if index >= len(tasks):
                name = list(chosen)[index - len(tasks)]
                galleries[name] = [
                    Chip(chosen[name][n : n + 1], rect, record[str(n)].tobytes())
                    for n, rect in enumerate(rects[name])
                ]
                continue
            for n, (scene, *corners) in enumerate(record["places"].tolist()):
                atlas.paste(numbers[scene], Rect(*corners), record[f"pixels {n}"], record[f"scores {n}"])
    drawn, classes = to_draw(atlas, found, featured), classes_of(job)
    named = class_colours(classes)
    colours = {each["number"]: named[each["label"]] for each in classes}
    unsearched = atlas.unsearched(scenes, job.rects, drawn)
    return Pictures(scenes, atlas, scored.ranking, drawn, unsearched, galleries, colours)


def _survey(request: Request, runner: Runner) -> tuple[WindowScores, Scored]:
    """Each section may have had a scorer of its own, so the map shows the saliency that all share."""
    scores = WindowScores(request, runner, {})
    return scores, scores.score(surveyor(request.settings, request.slicing.lattice))


def to_draw(atlas: Atlas, found: np.ndarray, featured: np.ndarray) -> np.ndarray:
    """Those on the atlas; of too many, an even sample and the featured ones."""
    rows = np.flatnonzero(atlas.holds(found["scene"]))
    drawn = concatenate([featured, found[rows[:: max(ceil(len(rows) / MOST_DRAWN), 1)]]])
    keys = np.column_stack([drawn["scene"], drawn["label"], drawn["box"]])
    return drawn[np.sort(np.unique(keys, axis=0, return_index=True)[1])]


def _sketches(scores: WindowScores, scored: Scored, mapped: dict[int, Place]) -> Iterator[Task]:
    for stored in scores.stored(scored):
        octaves = (scores.job.octaves[tile.octave] for tile in stored[1])
        scenes = (each.scene for each in octaves if each.scale == 1 and each.scene in mapped)
        if places := {scene: (mapped[scene].part, mapped[scene].scale) for scene in scenes}:
            yield Task(sketch, (stored, places), None)


def _galleries(job: Searched, found: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    order = np.argsort(-found["score"], kind="stable")
    yield "surest", found[order[:_GALLERY]]
    yield "least sure", found[order[_GALLERY:][::-1][:_GALLERY]]
    yield "audit", concatenate([section.audit_only for section in job.sections])[:_GALLERY]
