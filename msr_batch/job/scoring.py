"""The scoring stage: a score for every window, kept in records, and their ranking over the job."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from msr_batch.detections import boxes
from msr_batch.grid import Octave, Rect, SliceGrid
from msr_batch.job import maps
from msr_batch.job.records import Record
from msr_batch.job.task import Task
from msr_batch.job.workspace import Workspace
from msr_batch.selection.crops import CROP, slice_crops
from msr_batch.selection.ranking import Ranking, histogram
from msr_batch.selection.windows import Scorer


class Tile(NamedTuple):
    octave: int
    rect: Rect


Batch = list[Tile]


@dataclass(frozen=True)
class Scored:
    """One scorer's view of the job. The scores stay in the `records`, one for each batch of tiles."""

    scorer: Scorer
    batches: list[Batch]
    records: list[str]
    ranking: Ranking
    slices: np.ndarray  # every slice that holds data, batch after batch
    peaks: np.ndarray  # the best score in each

    @classmethod
    def of(
        cls, scorer: Scorer, batches: list[Batch], tasks: Sequence[Task], records: Sequence[Record]
    ) -> "Scored":
        slices, peaks = (np.concatenate([record[name] for record in records]) for name in ("slices", "peaks"))
        ranking = Ranking.of(record["histogram"] for record in records)
        return cls(scorer, batches, [task.key for task in tasks], ranking, slices, peaks)


def batches(octaves: Sequence[Octave], tile_size: int) -> Iterator[list[Tile]]:
    """The job's tiles, with small ones put together so that each batch is worth a task."""
    batch: list[Tile] = []
    pixels = 0
    for number, octave in enumerate(octaves):
        for rect in octave.bounds().split(tile_size, tile_size):
            if batch and pixels + rect.area > tile_size**2:
                yield batch
                batch, pixels = [], 0
            batch.append(Tile(number, rect))
            pixels += rect.area
    yield batch


def owned_cells(tile: Rect, octave: Octave, grid: SliceGrid, stride: int) -> Rect:
    """The cells that a tile selects from: the cores of its slices, so that no slice has two owners."""
    slices = grid.owned_by(tile, octave.extent_xy)
    if not slices.area:
        return Rect(0, 0, 0, 0)
    first, last = grid.cores(np.reshape(slices, (2, 2)) - [[0], [1]], octave.extent_xy)
    return Rect(*boxes.hull(first, last).tolist()).scale(1 / stride)


def score(
    workspace: Workspace,
    tiles: list[Tile],
    scorer: Scorer,
    grid: SliceGrid,
    stores: list[maps.MapStore | None],
) -> Record:
    record: Record = {}
    slices, peaks = [np.empty(0, CROP)], [np.empty(0, np.float16)]
    for index, (tile, store) in enumerate(zip(tiles, stores, strict=True)):
        image = workspace.octave(tile.octave)
        stored, owned = (
            tile.rect.scale(1 / scorer.stride),
            owned_cells(tile.rect, image.octave, grid, scorer.stride),
        )
        cells = Rect(*stored[:2], max(stored.x1, owned.x1), max(stored.y1, owned.y1))
        scores = scorer.score(image, cells)
        if store:
            store.write(workspace, tile.rect, scorer, scores)
        record[f"_scores_{index}"] = windows = (
            scores.windows[owned.within(cells).yx] if owned.area else peaks[0]
        )

        span = grid.owned_by(tile.rect, image.octave.extent_xy)
        if span.area:
            places = np.mgrid[span.yx].reshape(2, -1)[::-1].T
            crops = slice_crops(grid, tile.octave, places, image.octave.extent_xy)
            corners = crops["core"][:, :2].reshape(span.height, span.width, 2) // scorer.stride - owned[:2]
            best = np.fmax.reduceat(
                np.fmax.reduceat(windows, corners[:, 0, 1]), corners[0, :, 0], axis=1
            ).ravel()
            slices.append(crops[~np.isnan(best)])
            peaks.append(best[~np.isnan(best)])
    everything = np.concatenate([windows.ravel() for windows in record.values()])
    return record | {
        "histogram": histogram(everything),
        "slices": np.concatenate(slices),
        "peaks": np.concatenate(peaks),
    }
