"""What the report shows of a run: the atlas, the detections drawn on it, and close-ups of a few."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from msr_batch.detections import shapes
from msr_batch.grid import Rect
from msr_batch.imagery.scene import Scene
from msr_batch.report.atlas import Atlas, jpeg
from msr_batch.report.colours import rgb
from msr_batch.scorers.ranking import Ranking

MOST_DRAWN = 40_000
DIMMED = 0.5  # the share of its brightness that an unsearched area loses
_OVERVIEW_SIDE = 1200
_DOT = 2  # pixels; a smaller detection is drawn as a dot


class Chip(NamedTuple):
    detection: np.ndarray  # of one
    rect: Rect  # of its scene
    image: bytes


class Rings(NamedTuple):
    """The closed lines around some detections."""

    points_xy: np.ndarray
    lengths: np.ndarray  # the points of each ring
    owners: np.ndarray  # the detection of each ring, in order

    def split(self) -> list[np.ndarray]:
        return np.split(self.points_xy, self.lengths.cumsum())[:-1]


def rings_of(found: np.ndarray) -> Rings:
    return Rings(shapes.corners(found).reshape(-1, 2), np.full(len(found), 4), np.arange(len(found)))


@dataclass(frozen=True)
class Pictures:
    scenes: Sequence[Scene]
    atlas: Atlas
    ranking: Ranking
    drawn: np.ndarray  # the detections on the atlas
    unsearched: np.ndarray  # a mask of the atlas
    galleries: dict[str, list[Chip]]
    colours: Mapping[int, str]  # of each class

    def rings(self) -> Rings:
        """On the atlas."""
        rings = rings_of(self.drawn)
        scenes = self.drawn["scene"][rings.owners].repeat(rings.lengths)
        return rings._replace(points_xy=self.atlas.points(scenes, rings.points_xy))

    def shade(self) -> bytes:
        """A PNG that is black where nothing was searched, and white elsewhere."""
        return cv2.imencode(".png", (~self.unsearched).view(np.uint8), [cv2.IMWRITE_PNG_BILEVEL, 1])[
            1
        ].tobytes()

    def overview(self, *_: np.ndarray) -> bytes:
        pixels = cv2.convertScaleAbs(self.atlas.pixels, alpha=1 - DIMMED)
        cv2.copyTo(self.atlas.pixels, (~self.unsearched).view(np.uint8), pixels)
        zoom = min(_OVERVIEW_SIDE / max(pixels.shape), 1)
        size = [max(round(side * zoom), 1) for side in pixels.shape[1::-1]]
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if zoom < 0.5 else cv2.INTER_LINEAR)
        rings, box = self.rings(), self.atlas.boxes(self.drawn) * zoom
        lines = rings._replace(points_xy=np.rint(rings.points_xy * zoom).astype(np.int32, order="C")).split()
        is_dot = (box[:, 2:] - box[:, :2]).max(axis=1) < _DOT
        for line, owner in zip(lines, rings.owners.tolist(), strict=True):
            colour = rgb(self.colours[self.drawn["label"][owner]])
            cv2.polylines(pixels, [line], True, colour, _DOT if is_dot[owner] else 1)
        return jpeg(pixels, 85)
