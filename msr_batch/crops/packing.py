"""Lay crops out on canvases. The layout depends on the crops and their order, and on nothing else."""

from collections import deque
from collections.abc import Iterator
from math import prod

import numpy as np

from msr_batch.crops.cutting import CROP, Look
from msr_batch.detections import boxes

PLACED = np.dtype([*CROP.descr, ("at", "i4", 2)])
# More choice fills canvases better, but mixes crops from further apart, which costs more reading.
_CANVASES_AHEAD, _LOW_STOCK = 20, 4


def pack(crops: np.ndarray, size_xy: tuple[int, int]) -> Iterator[np.ndarray]:
    """Yield the crops of each canvas, with the corner `at` which each is placed."""
    placed = np.zeros(len(crops), PLACED)
    placed[list(CROP.names or ())] = crops
    alone = placed["look"] == Look.SLICE
    yield from placed[alone, None]

    placed = placed[~alone]
    if not len(placed):
        return
    sizes, kinds = np.unique(placed["rect"][:, 2:] - placed["rect"][:, :2], axis=0, return_inverse=True)
    preferences, areas = _Preferences(sizes, np.bincount(kinds), size_xy), boxes.area(placed["rect"])
    offered, waiting = np.cumsum(areas, dtype=np.int64), [deque[int]() for _ in sizes]
    taken = done = 0
    while done < offered[-1]:
        # Crops come in lots, so that the canvases of one task are read from one part of the scene.
        if not taken or offered[taken - 1] - done < _LOW_STOCK * prod(size_xy):
            reach = int(np.searchsorted(offered, done + _CANVASES_AHEAD * prod(size_xy), side="right"))
            for index, kind in enumerate(kinds[taken:reach].tolist(), taken):
                waiting[kind].append(index)
            taken = reach
        chosen, corners = _fill(waiting, preferences, size_xy)
        canvas = placed[chosen]
        canvas["at"] = corners
        yield canvas
        done += int(areas[chosen].sum())


class _Preferences(dict[tuple[int, int], list[tuple[int, int, int]]]):
    """The kinds and sizes of crop that fit a free space: first the large ones that leave no sliver."""

    def __init__(self, sizes: np.ndarray, counts: np.ndarray, size_xy: tuple[int, int]) -> None:
        self._sizes = sizes
        self._slivers = [_slivers(np.bincount(sizes[:, axis], counts), size_xy[axis]) for axis in (0, 1)]

    def __missing__(self, space: tuple[int, int]) -> list[tuple[int, int, int]]:
        kinds = np.flatnonzero((self._sizes <= space).all(axis=1))
        (widths, heights), (right, below) = self._sizes[kinds].T, (space - self._sizes[kinds]).T
        waste = self._slivers[0][right] * heights + self._slivers[1][below] * widths
        order = np.argsort(waste - widths * heights, kind="stable")
        self[space] = list(map(tuple, np.column_stack([kinds, widths, heights])[order].tolist()))
        return self[space]


def _slivers(counts: np.ndarray, side: int) -> np.ndarray:
    """For each length up to `side`, what is left of it when it is best filled with the common lengths."""
    left = np.arange(side + 1)
    for length in np.flatnonzero(counts >= min(0.03 * counts.sum(), counts.max())).tolist():
        for start in range(length, side + 1, length):
            left[start:] = np.minimum(left[start:], left[start - length : side + 1 - length])
    return left


def _fill(
    waiting: list[deque[int]], preferences: _Preferences, size_xy: tuple[int, int]
) -> tuple[list[int], list[tuple[int, int]]]:
    """Guillotine packing of one canvas."""
    spaces, chosen, corners = [(0, 0, *size_xy)], [], []
    while spaces:
        x, y, width, height = spaces.pop()
        for kind, w, h in preferences[width, height]:
            if waiting[kind]:
                chosen.append(waiting[kind].popleft())
                corners.append((x, y))
                # Cut so that the larger leftover stays in one piece, and fill the smaller one first.
                if width - w > height - h:
                    spaces += [(x + w, y, width - w, height), (x, y + h, w, height - h)]
                else:
                    spaces += [(x, y + h, width, height - h), (x + w, y, width - w, h)]
                break
    return chosen, corners
