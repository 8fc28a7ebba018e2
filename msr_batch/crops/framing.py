"""Fit crops to the sizes that a scorer has guessed for objects."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from msr_batch.crops.cutting import CROP, Cropping, crops_of_pieces
from msr_batch.detections import boxes
from msr_batch.grid import Rect, SliceGrid

_BLUNTNESS = 2  # of the scores, when they weigh the cells around a peak
_REACH = 0.72  # from an object's likely centre, in its likely sizes
_TOO_LARGE = 1.25  # of a crop's side
_LEAST_ROOM, _MOST_ROOM = 24, 256  # past the margin


def room_for(sizes: np.ndarray, stride: int, margin: int) -> np.ndarray:
    """The cells to add on each side of one, so that an object of each size can be recognised in its crop."""
    lacking = (sizes.astype(float) / _TOO_LARGE - stride) / 2 - margin
    return np.ceil(lacking.clip(0, _MOST_ROOM) / stride).astype(int)


def with_room(selected: np.ndarray, sizes: np.ndarray, stride: int, margin: int) -> np.ndarray:
    """With as many neighbours of each cell as its object needs."""
    room, grown = np.zeros(selected.shape, int), selected.copy()
    room[selected] = room_for(sizes[selected], stride, margin)
    for cells in np.unique(room[room > 0]).tolist():
        grown |= cv2.dilate((room == cells).view(np.uint8), np.ones((2 * cells + 1,) * 2, np.uint8)).view(
            bool
        )
    return grown


def frame(
    selected: np.ndarray,
    scores: np.ndarray,
    sizes: np.ndarray,
    cells: Rect,
    stride: int,
    cropping: Cropping,
    grid: SliceGrid,
    octave: int,
    extent_xy: np.ndarray,
) -> np.ndarray:
    """Crops for the peaks among cells that probably hold objects. Showing each whole saves a second look."""
    padded = np.pad(np.nan_to_num(scores, nan=-np.inf), 1, constant_values=-np.inf)
    y, x = np.nonzero(selected)
    near = sliding_window_view(padded, (3, 3))[y, x]
    peak = scores[y, x] >= near.max(axis=(1, 2))
    if not peak.any():
        return np.empty(0, CROP)
    y, x, weights = y[peak], x[peak], np.exp((near[peak] - scores[y, x][peak, None, None]) / _BLUNTNESS)
    offsets = np.column_stack([weights.sum(axis=axis) @ [-1, 0, 1] for axis in (1, 2)])
    corners = (np.column_stack([x, y]) + cells[:2]) * stride
    centres = corners + (0.5 + offsets / weights.sum(axis=(1, 2))[:, None]) * stride
    reach = np.maximum(_REACH * sizes[y, x].astype(float), cropping.margin + _LEAST_ROOM)
    # Half a step less, so that snapping outward gives the nearest multiple.
    rects = np.tile(centres, 2) + (reach[:, None] - cropping.phase / 2) * boxes.OUTWARD
    pieces = np.hstack([corners, corners + stride])
    rects = boxes.hull(boxes.snap_outward(rects, cropping.phase), cropping.around(pieces))
    return crops_of_pieces(pieces, rects, cropping.margin, grid, octave, extent_xy)
