"""Compare saliency maps with masks, pixel by pixel."""

from collections import defaultdict

import numpy as np

from msr_batch.config import WITHOUT_MAP, Settings
from msr_batch.engine.records import Record
from msr_batch.engine.task import Task
from msr_batch.errors import SourceError, explained
from msr_batch.evaluation.masks import marked, open_mask
from msr_batch.evaluation.measures import precision_and_recall
from msr_batch.evaluation.outcome import Evaluation
from msr_batch.evaluation.tables import add_saliency, variant_of
from msr_batch.grid import Rect
from msr_batch.imagery.scene import Scene
from msr_batch.scorers.saliency_method import SaliencyMethod
from msr_batch.search.window_scores import WindowScores
from msr_batch.stages.workspace import Workspace

_DROPPED_BITS = 13  # of a float32, which leaves its range and ten bits of precision
_CODES = 2 ** (31 - _DROPPED_BITS)


def compare_maps(
    scores: WindowScores, masks: dict[int, str], variants: list[Settings], evaluation: Evaluation
) -> None:
    job, variants = scores.job, [each for each in variants if each.scorer not in WITHOUT_MAP]
    methods, tasks, scenes = [SaliencyMethod.of(each.scorer, each) for each in variants], [], []
    files = [(scene, file) for scene, each in enumerate(job.scenes) for file in each.files]
    for number, location in masks.items():
        scene, file = files[number]
        with explained(SourceError, f"cannot use the mask {location}"):
            mask = open_mask(location, job.scenes[scene].alone(file))
        octave = int(job.octaves.first_of(np.array(scene)))
        for tile in file.rect.split(job.tile_size, job.tile_size):
            tasks.append(Task(count_values, (octave, mask, file.rect, tile, methods), None, tile.area))
            scenes.append(number)
    by_scene = defaultdict(list)
    for scene, record in zip(scenes, scores.runner.run("saliency", tasks), strict=True):
        by_scene[scene].append(record)
    for index, settings in enumerate(variants):
        counts = (np.hstack([record[str(index)] for record in records]) for records in by_scene.values())
        # An image with nothing marked has no recall.
        if not (curves := [precision_and_recall(*each) for each in counts if each[0].any()]):
            raise SourceError("the masks mark nothing")
        add_saliency(evaluation, variant_of(settings), curves)


def count_values(
    workspace: Workspace, octave: int, mask: Scene, frame: Rect, tile: Rect, methods: list[SaliencyMethod]
) -> Record:
    """For each map: how many pixels of each value lie inside the mask and outside it, and those values."""
    inside, record = marked(mask, tile.within(frame)), {}
    for index, method in enumerate(methods):
        values = method.picture(workspace.octave(octave), tile, 1)
        valid, codes = ~np.isnan(values), np.abs(values).view(np.uint32) >> _DROPPED_BITS
        counts = np.array([np.bincount(codes[valid & side], minlength=_CODES) for side in (inside, ~inside)])
        present = np.flatnonzero(counts.any(axis=0))
        levels = (present.astype(np.uint32) << _DROPPED_BITS).view(np.float32)
        record[str(index)] = np.vstack([counts[:, present], levels])
    return record
