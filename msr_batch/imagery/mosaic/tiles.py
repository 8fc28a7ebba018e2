"""Where each file lies in its image."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from msr_batch.grid import Rect
from msr_batch.imagery.raster import Header
from msr_batch.imagery.sources.source import Source

_FEW = 8


@dataclass(frozen=True)
class Tile:
    source: Source
    header: Header
    fingerprint: str  # changes when the file does
    size: int  # bytes
    corner_xy: tuple[int, int] = (0, 0)  # in the image

    @property
    def rect(self) -> Rect:
        x, y = self.corner_xy
        return Rect(x, y, x + self.header.width, y + self.header.height)

    def at(self, x: int, y: int) -> Tile:
        return replace(self, corner_xy=(x, y))


class Tiles(tuple[Tile, ...]):
    @cached_property
    def rects(self) -> np.ndarray:
        return np.array([tile.rect for tile in self], int, order="F").reshape(-1, 4)

    @cached_property
    def covered(self) -> int:
        """The pixels that lie in any tile."""
        import shapely

        return round(shapely.union_all(shapely.box(*self.rects.T)).area)

    def under(self, rect: Rect) -> np.ndarray:
        """The numbers of those that share a pixel with it."""
        x0, y0, x1, y1 = self.rects.T
        return np.flatnonzero((x0 < rect.x1) & (rect.x0 < x1) & (y0 < rect.y1) & (rect.y0 < y1))

    def beside_gaps(self, bounds: Rect) -> list[Rect]:
        """A few of the tiles that have a gap at the middle of a side."""

        def is_beside(rect: Rect) -> bool:
            x, y = (rect.x0 + rect.x1) // 2, (rect.y0 + rect.y1) // 2
            places = (rect.x0 - 1, y), (rect.x1, y), (x, rect.y0 - 1), (x, rect.y1)
            pixels = (Rect(x, y, x + 1, y + 1) for x, y in places)
            return any(each.clip(bounds).area and not len(self.under(each)) for each in pixels)

        order = np.random.default_rng(0).permutation(len(self)) if self.covered < bounds.area else ()
        return list(islice(filter(is_beside, (self[number].rect for number in order)), _FEW))

    def holding(self, points_xy: np.ndarray) -> np.ndarray:
        """For each point, the tile in which it lies furthest from an edge. In a gap, that is the nearest."""
        import shapely

        tree = shapely.STRtree(shapely.box(*self.rects.T))
        point, tile = tree.query_nearest(shapely.points(points_xy))
        rects, places = self.rects[tile], points_xy[point]
        depth = np.minimum(places - rects[:, :2], rects[:, 2:] - places - 1e-6).min(axis=1)
        order = np.lexsort((tile, -depth, point))
        return tile[order][np.unique(point[order], return_index=True)[1]]
