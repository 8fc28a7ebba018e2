"""The scenes of a job side by side in one image of bounded size, with layers to lay over it."""

from collections.abc import Sequence
from math import ceil, sqrt
from typing import NamedTuple

import cv2
import numpy as np

from msr_batch.crops.cutting import covered_cells
from msr_batch.detections import boxes
from msr_batch.grid import Rect
from msr_batch.imagery.scene import Scene
from msr_batch.report.colours import brightness, saliency_ramp
from msr_batch.scorers.ranking import Ranking

MOST_SCENES = 256
CHIP_SIDE = 160  # of the close-ups beside it
_PIXELS, _LONGEST, _GAP = 4e6, 4096, 6
_BACKGROUND = (23, 30, 38)


class Place(NamedTuple):
    part: Rect  # of the scene
    scale: float
    shift_xy: tuple[int, int]  # from the scene at that scale to the atlas

    @property
    def frame(self) -> Rect:
        return Rect(*np.add(self.part.scale(self.scale), self.shift_xy * 2).tolist())


class Atlas:
    """Where there are too many scenes, it has those of the greatest `interest`."""

    def __init__(self, parts: dict[int, Rect], interest: np.ndarray) -> None:
        shown = sorted(sorted(parts, key=lambda scene: -interest[scene])[:MOST_SCENES])
        sizes = np.array([(parts[scene].width, parts[scene].height) for scene in shown]).reshape(-1, 2)
        typical = np.median(sizes, axis=0) if shown else np.ones(2)
        columns = int(np.clip(round(sqrt(1.5 * len(shown) * typical[1] / typical[0])), 1, max(len(shown), 1)))
        grid = np.array([columns, max(ceil(len(shown) / columns), 1)])
        zoom = min(1, sqrt(_PIXELS / (grid * typical).prod()), _LONGEST / (grid * typical).max())
        cell = np.maximum(np.ceil(typical * zoom).astype(int), 16)
        self.places, self.left_out = {}, len(parts) - len(shown)
        for index, (scene, size) in enumerate(zip(shown, sizes, strict=True)):
            scale = min(1, float((cell / size).min()))
            row, column = divmod(index, columns)
            x, y = ((cell + _GAP) * (column, row) - parts[scene].scale(scale)[:2]).tolist()
            self.places[scene] = Place(parts[scene], scale, (x, y))
        width, height = grid * (cell + _GAP) - _GAP + 1
        self.pixels = np.tile(np.full((1, width, 3), _BACKGROUND, np.uint8), (height, 1, 1))
        self.scores = np.full((height, width), -np.inf, np.float16)
        self._placing = np.full((len(interest), 3), np.nan)
        for scene, place in self.places.items():
            self._placing[scene] = place.scale, *place.shift_xy

    def paste(self, scene: int, rect: Rect, pixels: np.ndarray, scores: np.ndarray) -> None:
        """`rect` is in the scene at its place's scale."""
        where = Rect(*np.add(rect, self.places[scene].shift_xy * 2)).yx
        self.pixels[where], self.scores[where] = pixels, scores

    def scales(self, scenes: np.ndarray) -> np.ndarray:
        return self._placing[:, 0][scenes]

    def holds(self, scenes: np.ndarray) -> np.ndarray:
        return ~np.isnan(self.scales(scenes))

    def points(self, scenes: np.ndarray, points_xy: np.ndarray) -> np.ndarray:
        """Each from the pixels of its scene to those of the atlas."""
        placing = self._placing[scenes]
        return points_xy * placing[:, :1] + placing[:, 1:]

    def boxes(self, found: np.ndarray) -> np.ndarray:
        return self.points(found["scene"].repeat(2), found["box"].reshape(-1, 2)).reshape(-1, 4)

    def unsearched(self, scenes: Sequence[Scene], searched: np.ndarray, found: np.ndarray) -> np.ndarray:
        """A mask. It spares the whole of a detection, of which only the centre need have been searched."""
        mask = np.zeros(self.scores.shape, bool)
        covered = self._covered(self.boxes(searched[self.holds(searched["scene"])]))
        for number, place in self.places.items():
            mask[place.frame.yx] = ~covered[place.frame.yx] | _unwanted(scenes[number], place)
        if not mask.any():
            return mask
        objects = self.boxes(found)
        room = 1 + 0.15 * (objects[:, 2:] - objects[:, :2]).max(axis=1, keepdims=True)
        return mask & ~self._covered(objects + room * boxes.OUTWARD)

    def _covered(self, rects: np.ndarray) -> np.ndarray:
        return covered_cells(boxes.snap_outward(rects, 1), Rect(0, 0, *self.scores.shape[::-1]))

    def saliency(self, ranking: Ranking) -> np.ndarray:
        """At half the size."""
        grey = (brightness(ranking) * 255).astype(np.uint8).take(self.scores[::2, ::2].view(np.uint16))
        return cv2.applyColorMap(grey, saliency_ramp()[:, None])


def _unwanted(scene: Scene, place: Place) -> np.ndarray:
    """What --aoi and --exclude leave out. Slices reach into it, but nothing there is reported."""
    rect = place.part.scale(place.scale)
    mask = np.zeros((rect.height, rect.width), bool)
    for shape, inside in ((scene.area, False), (scene.excluded, True)):
        if shape is not None and not shape.is_empty:
            from rasterio import Affine, features

            to_scene = Affine(
                1 / place.scale, 0, rect.x0 / place.scale, 0, 1 / place.scale, rect.y0 / place.scale
            )
            mask |= features.geometry_mask([shape], mask.shape, to_scene, invert=inside)
    return mask
