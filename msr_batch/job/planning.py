"""Tasks that read stored scores: the crops for a threshold, and the scores of given places."""

import numpy as np

from msr_batch.detections import boxes
from msr_batch.grid import SliceGrid
from msr_batch.job.records import Record
from msr_batch.job.scoring import Batch, owned_cells
from msr_batch.job.workspace import Workspace
from msr_batch.selection.crops import CROP, Cropping, cover, covered_cells


def plan(
    workspace: Workspace,
    record: str,
    tiles: Batch,
    grid: SliceGrid,
    stride: int,
    threshold: float,
    cropping: Cropping,
    earlier: np.ndarray,
) -> Record:
    """Crops for the windows that reach the threshold and that no `earlier` crop answers for."""
    scores, crops = workspace.records.load(record), [np.empty(0, CROP)]
    for index, tile in enumerate(tiles):
        octave = workspace.job.octaves[tile.octave]
        cells = owned_cells(tile.rect, octave, grid, stride)
        if cells.area:
            searched = covered_cells(earlier["core"][earlier["octave"] == tile.octave], cells, stride)
            selected = (scores[f"_scores_{index}"].astype(float) >= threshold) & ~searched
            crops.append(cover(selected, cells, stride, cropping, grid, tile.octave, octave.extent_xy))
    return {"crops": np.concatenate(crops)}


def look_up(
    workspace: Workspace,
    record: str,
    tiles: Batch,
    grid: SliceGrid,
    stride: int,
    octave: np.ndarray,
    points: np.ndarray,
) -> Record:
    """The score of the cell under each point; NaN where these tiles do not hold it."""
    scores, found = workspace.records.load(record), np.full(len(points), np.nan)
    for index, tile in enumerate(tiles):
        cells = owned_cells(tile.rect, workspace.job.octaves[tile.octave], grid, stride)
        if (held := (octave == tile.octave) & boxes.holds(np.array(cells), points // stride)).any():
            x, y = (points[held] // stride - cells[:2]).astype(int).T
            found[held] = scores[f"_scores_{index}"][y, x]
    return {"scores": found}
