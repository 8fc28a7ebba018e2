"""Rectangles and regular grids of them. Coordinates are x first, and the far edges are outside."""

from collections.abc import Iterator
from dataclasses import dataclass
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

    def clip(self, other: "Rect") -> "Rect":
        x0, y0 = max(self.x0, other.x0), max(self.y0, other.y0)
        return Rect(x0, y0, max(min(self.x1, other.x1), x0), max(min(self.y1, other.y1), y0))

    def grow(self, by: int) -> "Rect":
        return Rect(self.x0 - by, self.y0 - by, self.x1 + by, self.y1 + by)

    def scale(self, factor: float) -> "Rect":
        """The smallest rectangle that covers this one at another scale."""
        x0, y0, x1, y1 = (round(edge * factor, 6) for edge in self)
        return Rect(floor(x0), floor(y0), ceil(x1), ceil(y1))

    def within(self, outer: "Rect") -> "Rect":
        """The same place, measured from the corner of `outer`."""
        return Rect(self.x0 - outer.x0, self.y0 - outer.y0, self.x1 - outer.x0, self.y1 - outer.y0)

    def split(self, width: int, height: int) -> Iterator["Rect"]:
        for y in range(self.y0, self.y1, height):
            for x in range(self.x0, self.x1, width):
                yield Rect(x, y, x + width, y + height).clip(self)


@dataclass(frozen=True)
class SliceGrid:
    """The exhaustive run's overlapping slices. Their cores meet in the middle of each overlap."""

    size_xy: tuple[int, int]
    overlap: int

    @property
    def step_xy(self) -> np.ndarray:
        return (np.array(self.size_xy) - self.overlap) // PHASE * PHASE

    @property
    def margin_xy(self) -> np.ndarray:
        """From a slice's corner to its core's."""
        return (self.size_xy - self.step_xy) // 2 // PHASE * PHASE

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
        return np.hstack(
            [np.where(index_xy == 0, 0, corner), np.where(last, extent_xy, corner + self.step_xy)]
        )

    def owned_by(self, tile: Rect, extent_xy: np.ndarray) -> Rect:
        """Columns and rows of the slices whose corner lies in a tile."""
        corners = np.reshape(tile, (2, 2))
        return Rect(*np.minimum(-(-corners // self.step_xy), self.count_xy(extent_xy)).ravel().tolist())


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
