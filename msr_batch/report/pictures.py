"""What the report shows of a run: the atlas, the detections drawn on it, and close-ups of a few."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from msr_batch.grid import Rect
from msr_batch.imagery.encoding import jpeg
from msr_batch.imagery.scene import Scene
from msr_batch.report.atlas import Atlas
from msr_batch.report.colours import rgb
from msr_batch.report.rings import Rings, rings_of
from msr_batch.scorers.ranking import Ranking

MOST_DRAWN = 40_000
DIMMED = 0.5  # the share of its brightness that an unsearched area loses
_MOST_POINTS = 200_000  # of the outlines on the atlas
_OVERVIEW_SIDE = 1200
_DOT = 4  # pixels across a point


class Chip(NamedTuple):
    detection: np.ndarray  # of one
    rect: Rect  # of its scene
    image: bytes


@dataclass(frozen=True)
class Pictures:
    scenes: Sequence[Scene]
    atlas: Atlas
    ranking: Ranking
    drawn: np.ndarray  # the detections on the atlas
    unsearched: np.ndarray  # a mask of the atlas
    galleries: dict[str, list[Chip]]
    colours: Mapping[int, str]  # of each class

    @cached_property
    def rings(self) -> Rings:
        """On the atlas."""
        rings = rings_of(self.drawn, self.atlas.scales(self.drawn["scene"]), _MOST_POINTS)
        scenes = self.drawn["scene"][rings.owners].repeat(rings.lengths)
        return rings._replace(points_xy=self.atlas.points(scenes, rings.points_xy))

    def shade(self) -> bytes:
        """A PNG that is black where nothing was searched, and white elsewhere."""
        searched = (~self.unsearched).view(np.uint8)
        return cv2.imencode(".png", searched, [cv2.IMWRITE_PNG_BILEVEL, 1])[1].tobytes()

    def overview(self) -> bytes:
        pixels = cv2.convertScaleAbs(self.atlas.pixels, alpha=1 - DIMMED)
        cv2.copyTo(self.atlas.pixels, (~self.unsearched).view(np.uint8), pixels)
        zoom = min(_OVERVIEW_SIDE / max(pixels.shape), 1)
        size = [max(round(side * zoom), 1) for side in pixels.shape[1::-1]]
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if zoom < 0.5 else cv2.INTER_LINEAR)
        points = np.rint(self.rings.points_xy * zoom).astype(np.int32, order="C")
        labels = self.drawn["label"][self.rings.owners].tolist()
        colours = {label: rgb(self.colours[label]) for label in set(labels)}
        for ring, label in zip(self.rings._replace(points_xy=points).split(), labels, strict=True):
            cv2.polylines(pixels, [ring], True, colours[label], _DOT if len(ring) == 1 else 1)
        return jpeg(pixels, 85)
