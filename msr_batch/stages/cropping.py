"""Tasks that read stored scores: the crops for a threshold, and the scores of given places."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from msr_batch.crops.cutting import CROP, Cropping, Look, cover, covered_cells, exact_rects, window_crops
from msr_batch.crops.framing import frame, with_room
from msr_batch.detections import boxes
from msr_batch.engine.records import Record
from msr_batch.grid import Lattice, SliceGrid
from msr_batch.stages.scoring import Batch, stored_scores
from msr_batch.stages.workspace import Workspace

Stored = tuple[str, Batch, SliceGrid, Lattice]  # a record of scores, and what is needed to read it


class Wanted(NamedTuple):
    """Which windows to crop, and how."""

    threshold: float
    in_margins: float  # the threshold in those of earlier crops
    cropping: Cropping
    sure: bool = False  # most of them hold an object, whose size the scorer has guessed


def crop_windows(workspace: Workspace, parts: list[tuple[Stored, np.ndarray]], wanted: Wanted) -> Record:
    """Crops for the wanted windows of each record, but for those that its earlier crops answer for."""
    crops = (each for stored, earlier in parts for each in _crops(workspace, stored, earlier, wanted))
    return {"crops": np.concatenate([np.empty(0, CROP), *crops])}


def _crops(workspace: Workspace, stored: Stored, earlier: np.ndarray, wanted: Wanted) -> Iterator[np.ndarray]:
    *_, grid, lattice = stored
    for octave, cells, scores, sizes in stored_scores(workspace, *stored):
        own, scores = earlier[earlier["octave"] == octave], scores.astype(float)
        inside = own["rect"] - (lattice.stride_xy[0] // 2 - 1) * boxes.OUTWARD  # so that a cell is seen whole
        searched, seen = (covered_cells(rects, cells, lattice.stride_xy) for rects in (own["core"], inside))
        selected = (scores >= np.where(seen, wanted.in_margins, wanted.threshold)) & ~searched
        stride, extent_xy = lattice.stride_xy[0], workspace.job.octaves[octave].extent_xy
        where = cells, stride, wanted.cropping, grid, octave, extent_xy
        if lattice.window_xy:
            yield window_crops(octave, exact_rects(selected) + cells[:2] * 2, lattice, Look.GLANCE)
        elif sizes is None:
            yield cover(selected, *where)
        elif wanted.sure:
            yield frame(selected, scores, sizes, *where)
        else:
            roomy = with_room(selected, sizes, stride, wanted.cropping.margin)
            yield cover(roomy & ~np.isnan(scores), *where)


def look_up(workspace: Workspace, stored: Stored, octave: np.ndarray, points: np.ndarray) -> Record:
    """The score of the cell under each point; NaN where these tiles do not hold it."""
    # A window's centre can lie on its cell's very edge, and has been scaled there and back.
    places, found = ((points + 1e-3) // stored[3].stride_xy).astype(int), np.full(len(points), np.nan)
    for tile_octave, cells, scores, _ in stored_scores(workspace, *stored):
        held = (octave == tile_octave) & boxes.holds(np.array(cells), places)
        found[held] = scores[places[held, 1] - cells.y0, places[held, 0] - cells.x0]
    return {"scores": found}


def count_windows(workspace: Workspace, stored: Stored, thresholds: np.ndarray) -> Record:
    """For each tile, its octave and the windows that reach each threshold."""
    rows = [
        (octave, *(np.count_nonzero(scores.astype(float) >= threshold) for threshold in thresholds))
        for octave, _, scores, _ in stored_scores(workspace, *stored)
    ]
    return {"counts": np.array(rows, int).reshape(-1, 1 + len(thresholds))}
