"""Transparent tiles with objects on them. The browser then moves only pictures, however many there are."""

from collections.abc import Sequence

import cv2
import numpy as np
import shapely

from msr_batch.crops.cutting import covered_cells
from msr_batch.detections import boxes
from msr_batch.grid import Rect
from msr_batch.viewer.objects import Objects
from msr_batch.viewer.sheet import TILE, Sheet, Tile, touching

_DOT, _LEAST_SHAPE = 2, 9  # on the screen: a dot's radius, and the size from which an object has a shape
_MARGIN = 12  # that a mark may reach past its box
_EDGE = (0, 0, 0, 170)
_SHADE = 125
_SHIFT = 4  # bits after the point, in OpenCV's coordinates
_FAR, _PORTION = 2**20, 2**16
_MOST_CIRCLES = 1000
Colour = Sequence[int]


class Overlay:
    """`density` is the screen's pixels for each of the page's."""

    def __init__(self, tile: Tile, sheet: Sheet, density: int) -> None:
        self._tile, self._sheet, self._density = tile, sheet, density
        self._side, self._zoom = TILE * density, 2.0**tile.zoom
        self._image = np.zeros((self._side, self._side, 4), np.uint8)

    @property
    def reach(self) -> np.ndarray:
        """The part of the sheet whose objects may show."""
        return self._tile.box + boxes.OUTWARD * _MARGIN / self._zoom

    def finished(self) -> np.ndarray:
        """RGBA. OpenCV's smooth lines leave colours multiplied by their opacity."""
        return cv2.cvtColor(self._image, cv2.COLOR_mRGBA2RGBA)

    def outline(
        self, objects: Objects, rows: np.ndarray, kinds: np.ndarray, styles: Sequence[tuple[Colour, int]]
    ) -> None:
        """Each in the colour and width of its kind. A small one is a dot."""
        dots, small, rings = self._no_dots(), np.zeros(len(rows), bool), {}
        for part in _portions(len(rows)):
            box = objects.box[rows[part]]
            small[part] = self._is_small(box)
            self._mark(dots, boxes.centres(box[small[part]]), kinds[part][small[part]])
        for kind in np.unique(kinds[~small]).tolist():
            rings[kind], points = self._parts(objects, rows[~small & (kinds == kind)])
            self._mark(dots, points, np.full(len(points), kind))
        for kind, each in rings.items():
            self._lines(each, _EDGE, styles[kind][1] + 1)
        for kind, each in rings.items():
            self._lines(each, (*styles[kind][0], 255), styles[kind][1])
        self._paint(dots, [colour for colour, _ in styles])

    def cross(self, box: np.ndarray, colour: Colour) -> None:
        large = box[~self._is_small(box)]
        strokes = self._fixed(large[:, [[0, 1], [2, 3], [2, 1], [0, 3]]]).reshape(-1, 2, 2)
        self._lines(list(strokes), (*colour, 255), 1)

    def encircle(self, box: np.ndarray, colour: Colour) -> None:
        """Where there are too many for that, they are dots."""
        if len(box) > _MOST_CIRCLES:
            self._mark(dots := self._no_dots(), boxes.centres(box), np.zeros(len(box), int))
            self._paint(dots, [colour])
            return
        radii = np.hypot(*(box[:, 2:] - box[:, :2]).T) / 2 + 6 / self._zoom
        turn = np.exp(2j * np.pi * np.arange(40) / 40)
        circles = boxes.centres(box)[:, None] + radii[:, None, None] * np.column_stack([turn.real, turn.imag])
        for each, width in ((_EDGE, 4), ((*colour, 255), 2)):
            self._lines(list(self._fixed(circles)), each, width)

    def shade_but(self, *clear: np.ndarray) -> None:
        """Darken the scenes, except in these boxes."""
        dark = self._covered(self._sheet.files) & ~np.any(list(map(self._covered, clear)), axis=0)
        self._image[..., 3] = dark * np.uint8(_SHADE)

    def _covered(self, box: np.ndarray) -> np.ndarray:
        rows, frame = np.flatnonzero(touching(box, self._tile.box)), Rect(0, 0, self._side, self._side)
        covered = np.zeros((self._side, self._side), bool)
        for part in _portions(len(rows)):
            placed = self._placed(box[rows[part]].reshape(-1, 2, 2)).reshape(-1, 4)
            covered |= covered_cells(np.rint(placed).astype(int), frame)
        return covered

    def _is_small(self, box: np.ndarray) -> np.ndarray:
        return np.maximum(box[:, 2] - box[:, 0], box[:, 3] - box[:, 1]) * self._zoom < _LEAST_SHAPE

    def _no_dots(self) -> np.ndarray:
        """For the centre of each dot, its kind from 1. Its margin is for those that reach into the tile."""
        return np.zeros((self._side + 2 * _MARGIN,) * 2, np.uint16)

    def _mark(self, dots: np.ndarray, centres: np.ndarray, kinds: np.ndarray) -> None:
        x, y = np.floor(self._placed(centres)).astype(int).T + _MARGIN
        inside = (np.minimum(x, y) >= 0) & (np.maximum(x, y) < len(dots))
        dots[y[inside], x[inside]] = kinds[inside] + 1

    def _paint(self, dots: np.ndarray, colours: Sequence[Colour]) -> None:
        """Where they crowd, the later kind shows, which is the rarer class."""
        if not dots.any():
            return
        radius, tile = (_DOT + (self._zoom >= 1)) * self._density, (slice(_MARGIN, -_MARGIN),) * 2
        inner, outer = (cv2.dilate(dots, _disc(each))[tile] for each in (radius, radius + self._density))
        palette, marked = np.array([_EDGE, *((*colour, 255) for colour in colours)], np.uint8), outer > 0
        self._image[marked] = palette[inner[marked].astype(int)]

    def _parts(self, objects: Objects, rows: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Their rings, ready to draw, and their key points on the sheet."""
        if not objects.has_shapes:
            return list(self._fixed(boxes.corners(objects.box[rows]))), np.empty((0, 2))
        parts, origins = objects.shapes(rows), self._sheet.files[objects.file[rows], :2]
        for _ in range(2):  # a collection may hold multipolygons
            parts, whole = shapely.get_parts(parts, return_index=True)
            origins = origins[whole]
        rings, part = shapely.get_rings(parts, return_index=True)
        points, ring = shapely.get_coordinates(rings, return_index=True)
        lines = np.split(self._fixed(points + origins[part[ring]]), np.flatnonzero(np.diff(ring)) + 1)
        is_point = shapely.get_dimensions(parts) == 0
        return list(filter(len, lines)), shapely.get_coordinates(parts[is_point]) + origins[is_point]

    def _lines(self, rings: list[np.ndarray], colour: Colour, width: int) -> None:
        cv2.polylines(self._image, rings, True, colour, width * self._density, cv2.LINE_AA, _SHIFT)

    def _placed(self, points: np.ndarray) -> np.ndarray:
        return (points - self._tile.box[:2]) * self._zoom * self._density

    def _fixed(self, points: np.ndarray) -> np.ndarray:
        """OpenCV's whole numbers are the centres of pixels."""
        return np.rint((self._placed(points) - 0.5).clip(-_FAR, _FAR) * 2**_SHIFT).astype(np.int32, order="C")


def _portions(count: int) -> list[slice]:
    """So that a tile of a whole job takes little memory."""
    return [slice(start, start + _PORTION) for start in range(0, count, _PORTION)]


def _disc(radius: int) -> np.ndarray:
    return (np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius + 0.4).astype(np.uint8)
