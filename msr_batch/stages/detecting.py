"""The detection task: read crops, paint canvases, run the detector, and map its boxes back."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from msr_batch.crops.canvas import map_back, paint
from msr_batch.detections import boxes
from msr_batch.detections.in_area import touching_area
from msr_batch.detections.sightings import SIGHTING, concatenate
from msr_batch.detections.storing import stored
from msr_batch.detectors.crowding import uncapped
from msr_batch.engine.pulse import alive
from msr_batch.engine.records import Record
from msr_batch.grid import Rect, hull_of, neighbourhoods
from msr_batch.imagery.raster import Patch
from msr_batch.stages.workspace import FastCopy, Workspace

_NEIGHBOURHOOD = 512


@dataclass(frozen=True)
class DetectorCall:
    """How the detector is called, and which of its boxes are kept."""

    lowest_score: float
    min_score: float
    classes: tuple[int, ...] | None
    batch_size: int
    dtype: str
    copy: FastCopy | None = None
    blank: tuple[int, ...] = ()  # scenes that cannot be read, and are left out of the results

    def record(self, workspace: Workspace, parts: list[np.ndarray]) -> Record:
        found = concatenate([np.empty(0, SIGHTING), *parts])
        kept = np.ones(len(found), bool) if self.classes is None else np.isin(found["label"], self.classes)
        kept &= touching_area(workspace.job.scenes, found)
        return stored("sightings", found[kept]) | {"count": np.array(kept.sum())}


def detect(
    workspace: Workspace, work: tuple[list[np.ndarray], tuple[int, int]], call: DetectorCall
) -> Record:
    """For canvases and their size. Sightings number their crops as they come in the canvases."""
    canvases, size_xy = work
    detector, octaves = workspace.variant(call.copy, size_xy), workspace.job.octaves
    placed = np.concatenate(canvases)
    if np.isin(octaves.scenes[placed["octave"]], call.blank).all():
        return call.record(workspace, [])
    patches, sightings = read_crops(workspace, placed, call.blank), []
    spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, canvases)]).tolist())]
    for start in range(0, len(spans), call.batch_size):
        alive()
        batch = spans[start : start + call.batch_size]
        pixels = np.empty((len(batch), *detector.size_xy[::-1], patches[0].pixels.shape[2]), call.dtype)
        for canvas, span in zip(pixels, batch, strict=True):
            paint(canvas, placed[span], patches[span])
        for canvas, found, span in zip(
            pixels, detector.detect(pixels, call.lowest_score), batch, strict=True
        ):
            found = uncapped(detector, canvas, found, call.lowest_score, call.min_score)
            covers = [patch.cover for patch in patches[span]]
            sightings.append(map_back(found, placed[span], span.start, octaves, covers))
    return call.record(workspace, sightings)


def read_crops(workspace: Workspace, crops: np.ndarray, blank: tuple[int, ...] = ()) -> list[Patch]:
    """Neighbours in one read, and in the order of the scenes, so that each is opened and decoded once."""
    patches, job = {}, workspace.job
    for octave, numbers in neighbourhoods(crops["octave"], crops["rect"][:, :2], _NEIGHBOURHOOD):
        rects = boxes.intersection(crops["rect"][numbers], job.octaves.bounds[octave])
        hull, scene = hull_of(rects), job.octaves[octave].scene
        if scene in blank:
            pixels = np.zeros((hull.height, hull.width, job.scenes[scene].view.channels), np.uint8)
            cover: np.ndarray | None = pixels[..., 0]
        else:
            pixels, cover = workspace.octave(octave).read_input(hull)
        for number, rect in zip(numbers.tolist(), rects.tolist(), strict=True):
            part = Rect(*rect).within(hull).yx
            # Copies, so that the rest of a large read can be freed.
            own = np.ascontiguousarray(pixels[part]), None if cover is None else cover[part].copy()
            patches[number] = Patch(*own)
    return [patches[number] for number in range(len(crops))]
