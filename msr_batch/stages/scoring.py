"""The scoring stage: a score for every window, kept in records, and their ranking over the job."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from msr_batch.crops.cutting import CROP, slice_crops
from msr_batch.detections import boxes
from msr_batch.engine.records import Finished, Record
from msr_batch.engine.task import Task
from msr_batch.grid import Lattice, Octave, Rect, SliceGrid
from msr_batch.imagery.scene import Scene
from msr_batch.scorers.protocol import Scorer
from msr_batch.scorers.ranking import Ranking, histogram
from msr_batch.stages.map_store import MapStore
from msr_batch.stages.workspace import Job, Workspace

_MOST_TILES = 256  # in one batch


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
    def of(cls, scorer: Scorer, batches: list[Batch], tasks: Sequence[Task], finished: Finished) -> Self:
        counts, records = np.zeros(2**16, np.int64), {}
        for index, record in finished:
            counts[record["codes"]] += record["counts"]
            records[index] = record["slices"], record["peaks"]
        in_order = [records[index] for index in range(len(tasks))] or [(np.empty(0, CROP), np.empty(0))]
        slices, peaks = map(np.concatenate, zip(*in_order, strict=True))
        return cls(scorer, batches, [task.key for task in tasks], Ranking.of(counts), slices, peaks)


def tiles_of(job: Job, reach: int) -> Iterator[Tile]:
    """Those whose slices, which `reach` past them, may touch the area of interest."""
    for number, octave in enumerate(job.octaves):
        for rect in octave.bounds().split(job.tile_size, job.tile_size):
            reached = Rect(*rect[:2], rect.x1 + reach, rect.y1 + reach)
            if job.scenes[octave.scene].wanted(reached, octave.scale).area:
                yield Tile(number, rect)


def batches(tiles: Iterable[Tile], tile_size: int) -> Iterator[Batch]:
    """With small tiles put together, so that each batch is worth a task."""
    batch: Batch = []
    pixels = 0
    for tile in tiles:
        if batch and (pixels + tile.rect.area > tile_size**2 or len(batch) == _MOST_TILES):
            yield batch
            batch, pixels = [], 0
        batch.append(tile)
        pixels += tile.rect.area
    if batch:
        yield batch


def owned_cells(tile: Rect, octave: Octave, grid: SliceGrid, lattice: Lattice) -> Rect:
    """The cells that a tile selects from: the cores of its slices, so that no slice has two owners."""
    slices = grid.owned_by(tile, octave.extent_xy)
    if not slices.area:
        return Rect(0, 0, 0, 0)
    first, last = grid.cores(np.reshape(slices, (2, 2)) - [[0], [1]], octave.extent_xy)
    return lattice.covering(Rect(*boxes.hull(first, last).tolist()))


class TileScores(NamedTuple):
    octave: int
    cells: Rect
    scores: np.ndarray
    sizes: np.ndarray | None


def stored_scores(
    workspace: Workspace, record: str, tiles: Batch, grid: SliceGrid, lattice: Lattice
) -> Iterator[TileScores]:
    """Of each tile of a record that owns cells."""
    arrays, start = workspace.records.load(record), 0
    for octave, rect in tiles:
        if (cells := owned_cells(rect, workspace.job.octaves[octave], grid, lattice)).area:
            part = slice(start, start := start + cells.area)
            scores, sizes = (arrays[name][part].reshape(-1, cells.width) for name in ("_scores", "_sizes"))
            yield TileScores(octave, cells, scores, sizes if len(sizes) else None)


def score(
    workspace: Workspace, tiles: Batch, scorer: Scorer, grid: SliceGrid, stores: list[MapStore | None]
) -> Record:
    lattice, everything, all_sizes = scorer.lattice, [np.empty(0, np.float16)], [np.empty(0, np.float16)]
    slices, peaks = [np.empty(0, CROP)], [np.empty(0, np.float16)]
    for tile, store in zip(tiles, stores, strict=True):
        octave = workspace.job.octaves[tile.octave]
        owned = owned_cells(tile.rect, octave, grid, lattice)
        windows, sizes = _owned_scores(workspace, tile, owned, scorer, store)
        all_sizes += [sizes.ravel()] if scorer.is_fitted and not lattice.window_xy else []
        everything.append(windows.ravel())
        # A per-window detector's slices are those of full resolution, each through all octaves.
        if owned.area and (octave.scale == 1 or not lattice.window_xy):
            span = grid.owned_by(tile.rect, octave.extent_xy)
            crops = slice_crops(grid, tile.octave, np.mgrid[span.yx].reshape(2, -1)[::-1].T, octave.extent_xy)
            starts = crops["core"][:, :2].reshape(span.height, span.width, 2) // lattice.stride_xy - owned[:2]
            best_of_rows = np.fmax.reduceat(windows, starts[:, 0, 1])
            best = np.fmax.reduceat(best_of_rows, starts[0, :, 0], axis=1).ravel()
            slices.append(crops[~np.isnan(best)])
            peaks.append(best[~np.isnan(best)])
    scores = np.concatenate(everything)
    codes = np.flatnonzero(counts := histogram(scores))
    return {
        "_scores": scores,
        "_sizes": np.concatenate(all_sizes),
        "codes": codes,
        "counts": counts[codes],
        "slices": np.concatenate(slices),
        "peaks": np.concatenate(peaks),
    }


def _owned_scores(
    workspace: Workspace, tile: Tile, owned: Rect, scorer: Scorer, store: MapStore | None
) -> np.ndarray:
    """Scores and sizes. NaN where a cell has no window, or lies outside the area of interest."""
    lattice, octave = scorer.lattice, workspace.job.octaves[tile.octave]
    scene = workspace.job.scenes[octave.scene]
    windows, sizes = both = np.full((2, owned.height, owned.width), np.nan, np.float16)
    wanted = lattice.covering(scene.wanted(lattice.pixels(owned), octave.scale)) if owned.area else owned
    wanted = cells = wanted.clip(Rect(*lattice.fitting(octave.extent_xy).tolist()))
    if store:
        stored = lattice.covering(tile.rect)
        cells = Rect(*stored[:2], max(stored.x1, owned.x1), max(stored.y1, owned.y1))
    if cells.area:
        scores = scorer.score(workspace.octave(tile.octave), cells)
        if store:
            store.write(workspace, tile.rect, scorer, scores)
        if wanted.area:
            windows[wanted.within(owned).yx] = scores.windows[wanted.within(cells).yx]
            if scores.sizes is not None:
                sizes[wanted.within(owned).yx] = scores.sizes[wanted.within(cells).yx]
    if (scene.area is not None or scene.excluded is not None) and owned.area:
        windows[_outside(scene, octave, lattice, owned)] = np.nan
    return both


def _outside(scene: Scene, octave: Octave, lattice: Lattice, cells: Rect) -> np.ndarray:
    from rasterio import Affine
    from rasterio.features import geometry_mask

    across, down = np.divide(lattice.stride_xy, octave.scale)
    placed = Affine(across, 0, cells.x0 * across, 0, down, cells.y0 * down)
    ground, size = scene.ground(cells.scale(across, down)), (cells.height, cells.width)
    return geometry_mask([ground], size, placed, all_touched=True) if ground.area else np.ones(size, bool)
