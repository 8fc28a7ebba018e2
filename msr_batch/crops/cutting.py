"""Cover selected windows with crops, in as few detector pixels as can be found quickly."""

from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np

from msr_batch.detections import boxes
from msr_batch.grid import PHASE, Lattice, Rect, SliceGrid


class Look(IntEnum):
    """How much a crop lets the detector see around its core. A greater look overrules a lesser."""

    GLANCE = 0  # selected windows with the scorer's margin
    CLOSE = 1  # a second look at something that a glance cut or left in doubt
    SLICE = 2  # a slice of the exhaustive run, alone on its canvas


class Cropping(NamedTuple):
    """How closely windows are cut out."""

    margin: int
    phase: int = PHASE  # crops start on multiples of this

    def around(self, cores: np.ndarray) -> np.ndarray:
        return boxes.snap_outward(cores + self.margin * boxes.OUTWARD, self.phase)


# `rect` is what the detector sees and `core` is what the crop answers for, in pixels of the octave.
# An `exact` crop never goes to a fast copy of the model.
CROP = np.dtype([("octave", "i4"), ("rect", "i4", 4), ("core", "i4", 4), ("look", "u1"), ("exact", "?")])

HALF_PHASE = PHASE // 2
_PIECE = 128
# Packing wastes some of each canvas, so crops this large cost as much as their slice.
_WHOLE_SLICE = 0.8


def make_crops(octave: np.ndarray | int, rects: np.ndarray, cores: np.ndarray, look: Look) -> np.ndarray:
    crops = np.zeros(len(rects), CROP)
    crops["octave"], crops["rect"], crops["core"], crops["look"] = octave, rects, cores, look
    return crops


def slice_crops(
    grid: SliceGrid, octave: np.ndarray | int, index_xy: np.ndarray, extent_xy: np.ndarray
) -> np.ndarray:
    return make_crops(octave, grid.rects(index_xy), grid.cores(index_xy, extent_xy), Look.SLICE)


def crops_around(
    octave: np.ndarray, rects: np.ndarray, margin: int, grid: SliceGrid, look: Look
) -> np.ndarray:
    """Crops that hold these rectangles, each of which includes its margin."""
    merged, went = combine(rects, grid.size_xy, octave)
    firsts = np.unique(went, return_index=True)[1]
    return make_crops(octave[firsts], merged, merged - margin * boxes.OUTWARD, look)


def in_block_order(crops: np.ndarray) -> np.ndarray:
    """Block by block, so that crops that are packed together are read together."""
    x, y = crops["rect"][:, :2].T
    return crops[np.lexsort((x // 512, y // 512, x // 4096, y // 4096, crops["octave"]))]


def covered_cells(cores: np.ndarray, cells: Rect, stride_xy: tuple[int, int] = (1, 1)) -> np.ndarray:
    """Mark the cells whose centre lies in a core, by summing steps at corners: there may be millions."""
    strides = np.tile(stride_xy, 2)
    spans = (cores + (strides - 1) // 2) // strides - np.tile(cells[:2], 2)
    x0, y0, x1, y1 = spans.clip(0, np.tile([cells.width, cells.height], 2))[boxes.area(spans) > 0].T
    steps = np.zeros((cells.height + 1, cells.width + 1), np.float32)
    for y, x, step in ((y0, x0, 1), (y0, x1, -1), (y1, x0, -1), (y1, x1, 1)):
        np.add.at(steps.ravel(), y * (cells.width + 1) + x, np.float32(step))
    return cv2.integral(steps, sdepth=cv2.CV_32F)[1:-1, 1:-1] > 0


def exact_rects(selected: np.ndarray) -> np.ndarray:
    """Rectangles that share out the selected cells: the runs of each row, joined where they repeat below."""
    rows, columns = np.nonzero(np.diff(selected, prepend=False, append=False))
    runs = np.column_stack([columns[::2], columns[1::2], rows[::2]])
    runs = runs[np.lexsort(runs.T[::-1])]
    first = np.flatnonzero((np.diff(runs, axis=0, prepend=-9) != (0, 0, 1)).any(axis=1))
    x0, x1, y0 = runs[first].T
    return np.column_stack([x0, y0, x1, y0 + np.diff(first, append=len(runs))])


def window_crops(octave: np.ndarray | int, cells: np.ndarray, lattice: Lattice, look: Look) -> np.ndarray:
    """For a per-window detector: each answers for the windows of a rectangle of cells, and for no others."""
    return make_crops(octave, lattice.windows(cells), cells * np.tile(lattice.stride_xy, 2), look)


def cover(
    selected: np.ndarray,
    cells: Rect,
    stride: int,
    cropping: Cropping,
    grid: SliceGrid,
    octave: int,
    extent_xy: np.ndarray,
) -> np.ndarray:
    """Crops for the selected cells of one tile."""
    if not selected.any():
        return np.empty(0, CROP)
    pieces = _pieces(selected, cells, stride, grid)
    return crops_of_pieces(pieces, cropping.around(pieces), cropping.margin, grid, octave, extent_xy)


def crops_of_pieces(
    pieces: np.ndarray, rects: np.ndarray, margin: int, grid: SliceGrid, octave: int, extent_xy: np.ndarray
) -> np.ndarray:
    """For pieces that each want their rectangle seen. A slice that they would nearly fill is run whole."""
    owners = grid.owner_xy(boxes.centres(pieces), extent_xy)
    places, slice_of = np.unique(owners, axis=0, return_inverse=True)
    if 2 * margin >= min(grid.size_xy):
        return slice_crops(grid, octave, places, extent_xy)
    merged, crop_of = combine(rects, grid.size_xy)

    weight = boxes.area(pieces) / np.bincount(crop_of, boxes.area(pieces))[crop_of]
    oversize = (merged[:, 2:] - merged[:, :2] > grid.size_xy).any(axis=1)
    costs = np.bincount(slice_of, weight * np.where(oversize, np.inf, boxes.area(merged))[crop_of])
    whole = costs >= _WHOLE_SLICE * np.prod(grid.size_xy)
    if whole.any():
        merged, _ = combine(rects[~whole[slice_of]], grid.size_xy)
    glances = make_crops(octave, merged, merged - margin * boxes.OUTWARD, Look.GLANCE)
    return np.concatenate([glances, slice_crops(grid, octave, places[whole], extent_xy)])


def _pieces(selected: np.ndarray, cells: Rect, stride: int, grid: SliceGrid) -> np.ndarray:
    """Boxes around connected cells, parted so that each is small and lies in one slice's core."""

    def spread(start: int, stop: int, margin: int, step: int) -> np.ndarray:
        whole_slices, within = np.divmod(np.arange(start, stop) * stride - margin, step)
        part = whole_slices * step + within // _PIECE
        return np.arange(stop - start) + np.cumsum(np.diff(part, prepend=part[:1]) != 0)

    columns = spread(cells.x0, cells.x1, grid.margin_xy[0], grid.step_xy[0])
    rows = spread(cells.y0, cells.y1, grid.margin_xy[1], grid.step_xy[1])
    parted = np.zeros((rows[-1] + 1, columns[-1] + 1), np.uint8)
    parted[np.ix_(rows, columns)] = selected
    x, y, width, height, _ = np.array(cv2.connectedComponentsWithStats(parted)[2][1:]).T
    x, y = np.searchsorted(columns, x) + cells.x0, np.searchsorted(rows, y) + cells.y0
    return np.column_stack([x, y, x + width, y + height]) * stride


def combine(
    rects: np.ndarray, size_xy: tuple[int, int], groups: np.ndarray | int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Replace pairs by their hull while that saves area. Also gives where each rectangle went."""
    went, groups = np.arange(len(rects)), np.broadcast_to(groups, len(rects))
    while True:
        i, j = boxes.touching_pairs(rects, rects, groups, groups)
        hulls, areas = boxes.hull(rects[i], rects[j]), boxes.area(rects)
        saving = 1 - boxes.area(hulls) / (areas[i] + areas[j])
        good = np.flatnonzero((i < j) & (saving >= 0) & (hulls[:, 2:] - hulls[:, :2] <= size_xy).all(axis=1))
        if not len(good):
            return rects, went
        good = good[np.argsort(-saving[good], kind="stable")]
        good = good[boxes.first_come(i[good], j[good])]
        rects, target = rects.copy(), np.arange(len(rects))
        rects[i[good]], target[j[good]] = hulls[good], i[good]
        kept, renumbered = np.unique(target, return_inverse=True)
        rects, groups, went = rects[kept], groups[kept], renumbered[went]
