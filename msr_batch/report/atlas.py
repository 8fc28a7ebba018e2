"""The scenes of a job side by side in one image of bounded size, with layers to lay over it."""

from dataclasses import dataclass
from math import ceil, sqrt
from typing import NamedTuple

import cv2
import numpy as np

from msr_batch.detections import shapes
from msr_batch.grid import Rect
from msr_batch.scorers.ranking import Ranking

BOX_COLOUR = (255, 214, 0)
MOST_SCENES = 256
_PIXELS, _LONGEST, _GAP = 4e6, 4096, 6
_BACKGROUND = (23, 30, 38)
_OVERVIEW_SIDE = 1200
_DIMMED = 0.62  # the share of its brightness that a skipped area loses


class Place(NamedTuple):
    part: Rect  # of the scene
    scale: float
    shift_xy: tuple[int, int]  # from the scene at that scale to the atlas

    @property
    def frame(self) -> Rect:
        return Rect(*np.add(self.part.scale(self.scale), self.shift_xy * 2).tolist())


class Chip(NamedTuple):
    detection: np.void
    image: bytes


def jpeg(rgb: np.ndarray, quality: int = 80) -> bytes:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


class Atlas:
    """Where there are too many scenes, it has those with the most detections."""

    def __init__(self, parts: dict[int, Rect], counts: np.ndarray) -> None:
        shown = sorted(sorted(parts, key=lambda scene: -counts[scene])[:MOST_SCENES])
        sizes = np.array([(parts[scene].width, parts[scene].height) for scene in shown]).reshape(-1, 2)
        typical = np.median(sizes, axis=0) if shown else np.ones(2)
        columns = int(np.clip(round(sqrt(1.5 * len(shown) * typical[1] / typical[0])), 1, max(len(shown), 1)))
        grid = np.array([columns, max(ceil(len(shown) / columns), 1)])
        zoom = min(1, sqrt(_PIXELS / (grid * typical).prod()), _LONGEST / (grid * typical).max())
        cell = np.maximum(np.ceil(typical * zoom).astype(int), 16)
        self.places = {}
        for index, (scene, size) in enumerate(zip(shown, sizes, strict=True)):
            scale = min(1, float((cell / size).min()))
            row, column = divmod(index, columns)
            x, y = ((cell + _GAP) * (column, row) - parts[scene].scale(scale)[:2]).tolist()
            self.places[scene] = Place(parts[scene], scale, (x, y))
        width, height = grid * (cell + _GAP) - _GAP + 1
        self.pixels = np.full((height, width, 3), _BACKGROUND, np.uint8)
        self.scores = np.full((height, width), -np.inf, np.float16)
        self._placing = np.full((len(counts), 3), np.nan)
        for scene, place in self.places.items():
            self._placing[scene] = place.scale, *place.shift_xy

    def paste(self, scene: int, rect: Rect, pixels: np.ndarray, scores: np.ndarray) -> None:
        """`rect` is in the scene at its place's scale."""
        where = Rect(*np.add(rect, self.places[scene].shift_xy * 2)).yx
        self.pixels[where], self.scores[where] = pixels, scores

    def shown(self, found: np.ndarray, most: int | None = None) -> np.ndarray:
        """Those in its scenes; of more than `most`, an even sample."""
        indices = np.flatnonzero(~np.isnan(self._placing[:, 0])[found["scene"]])
        return found[indices[:: max(ceil(len(indices) / (most or np.inf)), 1)]]

    def corners(self, found: np.ndarray) -> np.ndarray:
        placing = self._placing[found["scene"], None]
        return shapes.corners(found) * placing[..., :1] + placing[..., 1:]

    def skipped(self, searched: np.ndarray) -> np.ndarray:
        mask = np.zeros(self.scores.shape, bool)
        for place in self.places.values():
            mask[place.frame.yx] = True
        rects = np.rint(self.corners(self.shown(searched))[:, ::2]).astype(int).clip(0)
        for x0, y0, x1, y1 in rects.reshape(-1, 4).tolist():
            mask[y0:y1, x0:x1] = False
        return mask


@dataclass(frozen=True)
class Pictures:
    atlas: Atlas
    ranking: Ranking
    galleries: dict[str, list[Chip]]

    def saliency(self) -> np.ndarray:
        """Coloured by rank, so that any scorer's map reads alike: the best thousandth is brightest."""
        with np.errstate(invalid="ignore"):
            shares = self.ranking.share(np.arange(2**16, dtype=np.uint16).view(np.float16).astype(float))
        levels = (np.clip(-np.log10(shares + 1e-9) / 3, 0, 1) * 255).astype(np.uint8)
        grey = levels[self.atlas.scores.view(np.uint16)]
        return cv2.cvtColor(cv2.applyColorMap(grey, cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)

    def shade(self, searched: np.ndarray) -> bytes:
        """A PNG that darkens what was skipped."""
        image = np.zeros((*self.atlas.scores.shape, 4), np.uint8)
        image[..., 3] = self.atlas.skipped(searched) * np.uint8(round(255 * _DIMMED))
        return cv2.imencode(".png", image)[1].tobytes()

    def overview(self, found: np.ndarray, searched: np.ndarray) -> bytes:
        atlas = self.atlas
        pixels = cv2.convertScaleAbs(atlas.pixels, alpha=1 - _DIMMED / 1.5)
        cv2.copyTo(atlas.pixels, (~atlas.skipped(searched)).view(np.uint8), pixels)
        zoom = min(_OVERVIEW_SIDE / max(pixels.shape), 1)
        size = [max(round(side * zoom), 1) for side in pixels.shape[1::-1]]
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        outlines = np.rint(atlas.corners(atlas.shown(found, 10**5)) * zoom).astype(np.int32, order="C")
        cv2.polylines(pixels, list(outlines), True, BOX_COLOUR, 1)
        return jpeg(pixels, 85)
