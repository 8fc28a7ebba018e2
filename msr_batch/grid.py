"""Rectangles and regular grids of them. Coordinates are x first, and the far edges are outside."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil, floor
from typing import NamedTuple

import numpy as np

# Slices and crops start on multiples of this, the coarsest stride of common detectors.
PHASE = 32


class Rect(NamedTuple):
    x0: int
    y0: int
    x1: int
    y1: int

    @property
    def width(self) -> int:
        return max(self.x1 - self.x0, 0)

    @property
    def height(self) -> int:
        return max(self.y1 - self.y0, 0)

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def yx(self) -> tuple[slice, slice]:
        """Index into an array whose first two axes are y and x."""
        return slice(self.y0, self.y1), slice(self.x0, self.x1)

    def clip(self, other: Rect) -> Rect:
        x0, y0 = max(self.x0, other.x0), max(self.y0, other.y0)
        return Rect(x0, y0, max(min(self.x1, other.x1), x0), max(min(self.y1, other.y1), y0))

    def grow(self, by: int) -> Rect:
        return Rect(self.x0 - by, self.y0 - by, self.x1 + by, self.y1 + by)

    def scale(self, factor: float, y_factor: float | None = None) -> Rect:
        """The smallest rectangle that covers this one at another scale."""
        factors = (factor, y_factor or factor) * 2
        x0, y0, x1, y1 = (round(edge * by, 6) for edge, by in zip(self, factors, strict=True))
        return Rect(floor(x0), floor(y0), ceil(x1), ceil(y1))

    def within(self, outer: Rect) -> Rect:
        """The same place, measured from the corner of `outer`."""
        return Rect(self.x0 - outer.x0, self.y0 - outer.y0, self.x1 - outer.x0, self.y1 - outer.y0)

    def split(self, width: int, height: int) -> Iterator[Rect]:
        for y in range(self.y0, self.y1, height):
            for x in range(self.x0, self.x1, width):
                yield Rect(x, y, x + width, y + height).clip(self)


@dataclass(frozen=True)
class SliceGrid:
    """The exhaustive run's overlapping slices. Their cores meet in the middle of each overlap."""

    size_xy: tuple[int, int]
    overlap: int
    phase: int = PHASE  # the cores meet on multiples of this

    @property
    def step_xy(self) -> np.ndarray:
        return (np.array(self.size_xy) - self.overlap) // PHASE * PHASE

    @property
    def margin_xy(self) -> np.ndarray:
        """From a slice's corner to its core's."""
        return (self.size_xy - self.step_xy) // 2 // self.phase * self.phase

    @property
    def large_xy(self) -> tuple[int, int]:
        """The larger input, for a model that takes any size."""
        return 2 * (self.size_xy[0] // PHASE + 1) * PHASE, 2 * (self.size_xy[1] // PHASE + 1) * PHASE

    def count_xy(self, extent_xy: np.ndarray) -> np.ndarray:
        return np.maximum(-((self.size_xy - extent_xy) // self.step_xy), 0) + 1

    def owner_xy(self, points_xy: np.ndarray, extent_xy: np.ndarray) -> np.ndarray:
        """Column and row of the slice whose core holds each point."""
        index = (points_xy - self.margin_xy) // self.step_xy
        return np.clip(index, 0, self.count_xy(extent_xy) - 1).astype(np.int64)

    def rects(self, index_xy: np.ndarray) -> np.ndarray:
        corner = index_xy * self.step_xy
        return np.hstack([corner, corner + self.size_xy])

    def cores(self, index_xy: np.ndarray, extent_xy: np.ndarray) -> np.ndarray:
        corner = index_xy * self.step_xy + self.margin_xy
        last = index_xy == self.count_xy(extent_xy) - 1
        far = np.where(last, extent_xy, corner + self.step_xy)
        return np.hstack([np.where(index_xy == 0, 0, corner), far])

    def owned_by(self, tile: Rect, extent_xy: np.ndarray) -> Rect:
        """Columns and rows of the slices whose corner lies in a tile."""
        corners = np.reshape(tile, (2, 2))
        return Rect(*np.minimum(-(-corners // self.step_xy), self.count_xy(extent_xy)).ravel().tolist())


@dataclass(frozen=True)
class Lattice:
    """Where windows lie: one for each cell of a grid, which holds its centre."""

    stride_xy: tuple[int, int] = (PHASE, PHASE)
    # Of a per-window detector, whose windows start on multiples of the stride. Others centre on their cells.
    window_xy: tuple[int, int] | None = None

    @property
    def middle_xy(self) -> np.ndarray:
        """From a cell's corner to its window's centre."""
        return np.divide(self.window_xy or self.stride_xy, 2) % self.stride_xy

    def covering(self, rect: Rect) -> Rect:
        return rect.scale(1 / self.stride_xy[0], 1 / self.stride_xy[1])

    def pixels(self, cells: Rect) -> Rect:
        return cells.scale(*self.stride_xy)

    def centres(self, cells: Rect) -> list[np.ndarray]:
        """Of the windows, along x and along y."""
        ranges = np.arange(cells.x0, cells.x1), np.arange(cells.y0, cells.y1)
        return [ranges[axis] * self.stride_xy[axis] + self.middle_xy[axis] for axis in (0, 1)]

    def windows(self, cells: np.ndarray) -> np.ndarray:
        """The pixels under the windows of each rectangle of cells."""
        window, stride = np.array(self.window_xy or self.stride_xy), self.stride_xy
        lead = window // 2 // stride
        return np.hstack([(cells[:, :2] - lead) * stride, (cells[:, 2:] - lead - 1) * stride + window])

    def fitting(self, extent_xy: np.ndarray) -> np.ndarray:
        """The rectangle of cells that have a window, in an image of each extent."""
        if not self.window_xy:
            return np.hstack([0 * extent_xy, -(-extent_xy // self.stride_xy)])
        lead = np.array(self.window_xy) // 2 // self.stride_xy + 0 * extent_xy
        return np.hstack([lead, lead + np.maximum((extent_xy - self.window_xy) // self.stride_xy + 1, 0)])


@dataclass(frozen=True)
class Octave:
    """A scene at one scale."""

    scene: int
    scale: float
    scene_bounds: Rect

    def bounds(self, scale: float = 1) -> Rect:
        return self.scene_bounds.scale(self.scale * scale)

    @property
    def extent_xy(self) -> np.ndarray:
        return np.array(self.bounds()[2:])


class Octaves(tuple[Octave, ...]):
    """Those of a job, scene after scene and from the finest down, with their fields as arrays."""

    @cached_property
    def scenes(self) -> np.ndarray:
        return np.array([octave.scene for octave in self], int)

    @cached_property
    def scales(self) -> np.ndarray:
        return np.array([octave.scale for octave in self])

    @cached_property
    def extents(self) -> np.ndarray:
        return np.array([octave.extent_xy for octave in self], int).reshape(-1, 2)

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.pad(self.extents, ((0, 0), (2, 0)))

    def first_of(self, scenes: np.ndarray) -> np.ndarray:
        """The number of each scene's octave at scale 1."""
        return np.searchsorted(self.scenes, scenes)


def neighbourhoods(octave: np.ndarray, corners: np.ndarray, side: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each octave with the indices of the corners in one of its squares, in reading order."""
    squares = np.column_stack([octave, corners[:, ::-1] // side])
    places, which = np.unique(squares, axis=0, return_inverse=True)
    members = np.split(np.argsort(which, kind="stable"), np.bincount(which).cumsum()[:-1])
    return zip(places[:, 0].tolist(), members, strict=False)


def hull_of(rects: np.ndarray) -> Rect:
    return Rect(*rects[:, :2].min(axis=0).tolist(), *rects[:, 2:].max(axis=0).tolist())
