"""The tasks that make the report's small pictures."""

import cv2
import numpy as np

from msr_batch.engine.records import Record
from msr_batch.grid import Rect
from msr_batch.imagery.encoding import jpeg
from msr_batch.report.atlas import CHIP_SIDE
from msr_batch.stages.cropping import Stored
from msr_batch.stages.scoring import stored_scores
from msr_batch.stages.workspace import Workspace


def sketch(workspace: Workspace, stored: Stored, places: dict[int, tuple[Rect, float]]) -> Record:
    """For each tile of full resolution, its part of the atlas: pixels, and the best score under each."""
    record, rows, lattice = {}, list[tuple[int, ...]](), stored[3]
    for number, cells, scores, _ in stored_scores(workspace, *stored):
        octave = workspace.job.octaves[number]
        if octave.scale != 1 or octave.scene not in places:
            continue
        part, scale = places[octave.scene]
        if not (rect := lattice.pixels(cells).clip(part).scale(scale)).area:
            continue
        reach = np.ceil(1 / scale / np.array(lattice.stride_xy)).astype(int)
        scores = np.nan_to_num(scores.astype(np.float32), nan=-np.inf)
        best = cv2.dilate(scores, np.ones(reach[::-1], np.uint8))
        for axis in (0, 1):
            centres = (np.arange(rect[axis], rect[axis + 2]) + 0.5) / scale
            under = (centres // lattice.stride_xy[axis] - cells[axis]).astype(int)
            best = best.take(under, 1 - axis, mode="clip")
        record[f"scores {len(rows)}"] = best.clip(-6e4).astype(np.float16)
        record[f"pixels {len(rows)}"] = workspace.octave(number).read(scale, rect).pixels
        rows.append((octave.scene, *rect))
    return record | {"places": np.array(rows, int).reshape(-1, 5)}


def cut_chips(workspace: Workspace, places: list[tuple[int, Rect]]) -> Record:
    """A JPEG of each rectangle of a scene."""
    record = {}
    for index, (scene, rect) in sorted(enumerate(places), key=lambda each: each[1]):
        image = workspace.octave(int(workspace.job.octaves.first_of(np.array(scene))))
        zoom = min(CHIP_SIDE / max(rect.width, rect.height), 1)
        record[str(index)] = np.frombuffer(jpeg(image.read(zoom, rect.scale(zoom)).pixels, 88), np.uint8)
    return record
