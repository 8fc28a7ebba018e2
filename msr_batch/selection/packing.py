"""Lay crops out on canvases. The layout depends on the crops and their order, and on nothing else."""

from collections.abc import Iterator

import numpy as np

from msr_batch.detections import boxes
from msr_batch.selection.crops import CROP, Look

PLACED = np.dtype([*CROP.descr, ("at", "i4", 2)])
# More choice fills canvases better, but mixes crops from further apart, which costs more reading.
_CANVASES_AHEAD = 12


def pack(crops: np.ndarray, size_xy: tuple[int, int]) -> Iterator[np.ndarray]:
    """Yield the crops of each canvas, with the corner `at` which each is placed."""
    placed = np.zeros(len(crops), PLACED)
    placed[list(CROP.names or ())] = crops
    alone = placed["look"] == Look.SLICE
    yield from placed[alone, None]

    placed = placed[~alone]
    sizes = placed["rect"][:, 2:] - placed["rect"][:, :2]
    offered = np.cumsum(boxes.area(placed["rect"]), dtype=np.int64)
    waiting, taken, done = np.empty(0, np.intp), 0, 0
    while taken < len(placed) or len(waiting):
        reach = int(np.searchsorted(offered, done + _CANVASES_AHEAD * size_xy[0] * size_xy[1], side="right"))
        waiting, taken = np.concatenate([waiting, np.arange(taken, reach)]), reach
        chosen, corners = _fill(sizes[waiting], size_xy)
        canvas = placed[waiting[chosen]]
        canvas["at"] = corners
        yield canvas
        done += int(boxes.area(canvas["rect"]).sum())
        waiting = np.delete(waiting, chosen)


def _fill(sizes: np.ndarray, size_xy: tuple[int, int]) -> tuple[list[int], list[tuple[int, int]]]:
    """Guillotine packing of one canvas, preferring large crops that leave no useless sliver."""
    widths, heights = sizes.T
    merit, smallest = (widths * heights).astype(float), sizes.min(axis=0)
    spaces, chosen, corners = [(0, 0, *size_xy)], [], []
    while spaces:
        x, y, width, height = spaces.pop()
        right, below = width - widths, height - heights
        sliver = np.where(right < smallest[0], right * heights, 0) + np.where(below < smallest[1], below * widths, 0)
        fits = (right >= 0) & (below >= 0) & (merit > 0)
        if not fits.any():
            continue
        best = int(np.where(fits, merit - 3 * sliver, -np.inf).argmax())
        merit[best] = 0
        chosen.append(best)
        corners.append((x, y))
        w, h = sizes[best].tolist()
        # Cut so that the larger leftover stays in one piece, and fill the smaller one first.
        if right[best] > below[best]:
            spaces += [(x + w, y, width - w, height), (x, y + h, w, height - h)]
        else:
            spaces += [(x, y + h, width, height - h), (x + w, y, width - w, h)]
    return chosen, corners
