"""The one plane on which the scenes of a run lie side by side, in their own pixels, and its tiles."""

from typing import Any, NamedTuple

import numpy as np

from msr_batch.grid import Rect
from msr_batch.reviews.sources import Sources

TILE = 512
_STEP = 64  # scenes start on multiples of this, so that their reduced levels fit the tiles
_WIDTH_TO_HEIGHT = 1.4
_FEW_SCENES, _FEW_SMALL_SCENES, _FEW_PIXELS = 64, 256, 2**29
_LEAST_SIDE = 96


class Tile(NamedTuple):
    zoom: int  # a pixel of the sheet is 2**zoom pixels of the tile
    column: int
    row: int

    @property
    def box(self) -> np.ndarray:
        """On the sheet."""
        return np.add([self.column, self.row] * 2, [0, 0, 1, 1]) * TILE / 2.0**self.zoom


def touching(boxes: np.ndarray, box: Any) -> np.ndarray:
    """A mask. It takes a few milliseconds for a million boxes, so they need no index."""
    x0, y0, x1, y1 = boxes.T
    return (x1 >= box[0]) & (y1 >= box[1]) & (x0 < box[2]) & (y0 < box[3])


class Sheet:
    def __init__(self, report: dict[str, Any]) -> None:
        self.sources = sources = Sources(report)
        files = np.array([(entry["width"], entry["height"]) for entry in sources.entries]).reshape(-1, 2)
        sizes = np.zeros((len(sources.scene_names), 2), int)
        np.maximum.at(sizes, sources.scenes, files + sources.offsets.astype(int))
        are_small = sizes.prod(axis=1).sum() <= _FEW_PIXELS
        self._are_many = len(sizes) > (_FEW_SMALL_SCENES if are_small else _FEW_SCENES)
        corners = _in_rows(sizes)
        self.frames = np.hstack([corners, corners + sizes])
        starts = corners[sources.scenes] + sources.offsets
        self.files = np.hstack([starts, starts + files])

    def scene_rect(self, scene: int) -> Rect:
        return Rect(0, 0, *(self.frames[scene, 2:] - self.frames[scene, :2]).tolist())

    def is_too_small(self, scene: int, zoom: int) -> bool:
        """Among many, one is not worth opening until it is large enough on the screen."""
        return self._are_many and max(self.scene_rect(scene)) * 2**zoom < _LEAST_SIDE

    def parts(self, tile: Tile) -> list[tuple[int, Rect, Rect]]:
        """Each scene under it, with the part of that scene at the tile's scale, and its place in the tile."""
        scale, parts = 2.0**tile.zoom, []
        for scene in np.flatnonzero(touching(self.frames, tile.box)).tolist():
            x, y = (
                (np.floor(tile.box[:2] * scale) - np.floor(self.frames[scene, :2] * scale))
                .astype(int)
                .tolist()
            )
            whole = Rect(x, y, x + TILE, y + TILE)
            if (part := whole.clip(self.scene_rect(scene).scale(scale))).area:
                parts.append((scene, part, part.within(whole)))
        return parts

    def file_at(self, x: float, y: float) -> int | None:
        under = np.flatnonzero(touching(self.files, (x, y, x + 1e-6, y + 1e-6)))
        return int(under[0]) if len(under) else None


def _in_rows(sizes: np.ndarray) -> np.ndarray:
    """The corner of each, in reading order."""
    if not len(sizes):
        return sizes
    padded = np.ceil((sizes + 0.05 * np.median(sizes)) / _STEP).astype(int) * _STEP
    width = np.sqrt(_WIDTH_TO_HEIGHT * padded.prod(axis=1, dtype=float).sum())
    corners, x, y, bottom = [], 0, 0, 0
    for across, down in padded.tolist():
        if x and x + across / 2 > width:
            x, y = 0, bottom
        corners.append((x, y))
        x, bottom = x + across, max(bottom, y + down)
    return np.array(corners)
