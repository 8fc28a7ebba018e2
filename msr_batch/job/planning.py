"""Tasks that read stored scores: the crops for a threshold, and the scores of given places."""

from typing import NamedTuple

import numpy as np

from msr_batch.detections import boxes
from msr_batch.grid import Lattice, SliceGrid
from msr_batch.job.records import Record
from msr_batch.job.scoring import Batch, stored_scores
from msr_batch.job.workspace import Workspace
from msr_batch.selection.crops import CROP, Cropping, Look, cover, covered_cells, exact_rects, window_crops

Stored = tuple[str, Batch, SliceGrid, Lattice]  # a record of scores, and what is needed to read it


class Thresholds(NamedTuple):
    elsewhere: float
    in_margins: float  # of earlier crops


def plan(
    workspace: Workspace, stored: Stored, thresholds: Thresholds, cropping: Cropping, earlier: np.ndarray
) -> Record:
    """Crops for the windows that reach their threshold and that no `earlier` crop answers for."""
    (*_, grid, lattice), crops = stored, [np.empty(0, CROP)]
    for (octave, _), cells, scores in stored_scores(workspace, *stored):
        own, scores = earlier[earlier["octave"] == octave], scores.astype(float)
        searched, seen = (covered_cells(own[part], cells, lattice.stride_xy) for part in ("core", "rect"))
        selected = (scores >= np.where(seen, thresholds.in_margins, thresholds.elsewhere)) & ~searched
        if lattice.window_xy:
            crops.append(window_crops(octave, exact_rects(selected) + cells[:2] * 2, lattice, Look.GLANCE))
        else:
            extent_xy = workspace.job.octaves[octave].extent_xy
            crops.append(cover(selected, cells, lattice.stride_xy[0], cropping, grid, octave, extent_xy))
    return {"crops": np.concatenate(crops)}


def look_up(workspace: Workspace, stored: Stored, octave: np.ndarray, points: np.ndarray) -> Record:
    """The score of the cell under each point; NaN where these tiles do not hold it."""
    # A window's centre can lie on its cell's very edge, and has been scaled there and back.
    places, found = ((points + 1e-3) // stored[3].stride_xy).astype(int), np.full(len(points), np.nan)
    for tile, cells, scores in stored_scores(workspace, *stored):
        held = (octave == tile.octave) & boxes.holds(np.array(cells), places)
        found[held] = scores[places[held, 1] - cells.y0, places[held, 0] - cells.x0]
    return {"scores": found}


def count_windows(workspace: Workspace, stored: Stored, thresholds: np.ndarray) -> Record:
    """For each tile, its octave and the windows that reach each threshold."""
    rows = [
        (tile.octave, *(np.count_nonzero(scores.astype(float) >= threshold) for threshold in thresholds))
        for tile, _, scores in stored_scores(workspace, *stored)
    ]
    return {"counts": np.array(rows, int).reshape(-1, 1 + len(thresholds))}
