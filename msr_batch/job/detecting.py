"""The detection task: read crops, paint canvases, run the detector, and map its boxes back."""

from itertools import pairwise

import numpy as np

from msr_batch.detections import boxes
from msr_batch.detections.sightings import SIGHTING
from msr_batch.grid import Rect
from msr_batch.imagery.raster import Patch
from msr_batch.job.records import Record
from msr_batch.job.workspace import Workspace
from msr_batch.selection.canvas import map_back, paint

_NEIGHBOURHOOD = 512


def detect(workspace: Workspace, canvases: list[np.ndarray], min_score: float, batch_size: int) -> Record:
    """Sightings number their crops as they come in `canvases`."""
    detector, octaves = workspace.detector, workspace.job.octaves
    placed = np.concatenate(canvases)
    patches = _read(workspace, placed)
    spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, canvases)]).tolist())]
    sightings = [np.empty(0, SIGHTING)]
    for start in range(0, len(spans), batch_size):
        batch = spans[start : start + batch_size]
        pixels = np.empty((len(batch), *detector.size_xy[::-1], 3), np.uint8)
        for canvas, span in zip(pixels, batch, strict=True):
            paint(canvas, placed[span], patches[span])
        for rows, span in zip(detector.detect(pixels, min_score), batch, strict=True):
            for number, crop in enumerate(placed[span], span.start):
                place = np.concatenate([crop["at"], crop["at"] + crop["rect"][2:] - crop["rect"][:2]])
                if len(near := rows[boxes.area(boxes.intersection(rows[:, :4], place)) > 0]):
                    sightings.append(
                        map_back(near, crop, number, octaves[crop["octave"]], patches[number].cover)
                    )
    return {"sightings": np.concatenate(sightings)}


def _read(workspace: Workspace, crops: np.ndarray) -> list[Patch]:
    """Neighbours in one read, and in the order of the scenes, so that each is opened and decoded once."""
    places = np.column_stack([crops["octave"], crops["rect"][:, 1::-1] // _NEIGHBOURHOOD])
    neighbourhoods, which = np.unique(places, axis=0, return_inverse=True)
    patches = {}
    for index, octave in enumerate(neighbourhoods[:, 0].tolist()):
        image, numbers = workspace.octave(octave), np.flatnonzero(which == index)
        rects = boxes.intersection(crops["rect"][numbers], np.array(image.bounds(1)))
        hull = Rect(*rects[:, :2].min(axis=0).tolist(), *rects[:, 2:].max(axis=0).tolist())
        pixels, cover = image.read(1, hull)
        for number, rect in zip(numbers.tolist(), rects.tolist(), strict=True):
            part = Rect(*rect).within(hull).yx
            patches[number] = Patch(pixels[part].copy(), None if cover is None else cover[part].copy())
    return [patches[number] for number in range(len(crops))]
