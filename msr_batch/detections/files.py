"""From places in scenes to places in the files that results name."""

from collections.abc import Iterator, Sequence

import numpy as np

from msr_batch.detections import boxes, shapes
from msr_batch.imagery.scene import Scene


def in_source_pixels(found: np.ndarray, scenes: Sequence[Scene]) -> tuple[np.ndarray, np.ndarray]:
    """Their boxes and their corners, which differ from those in the scenes' pixels under `--gsd`."""
    numbers, which = np.unique(found["scene"], return_inverse=True)
    size = np.reshape([scenes[number].header.bounds()[2:] for number in numbers.tolist()], (-1, 2))[which]
    zoom = zooms(found, scenes)
    box, points = found["box"].copy(), shapes.is_point(found)
    box[points] = np.tile(shapes.centres(found[points]), 2)
    return np.minimum(box / np.tile(zoom, 2), np.tile(size, 2)), shapes.corners(found) / zoom[:, None]


def zooms(found: np.ndarray, scenes: Sequence[Scene]) -> np.ndarray:
    """For each, the scene's pixels to one of its source's, as x and y."""
    numbers, which = np.unique(found["scene"], return_inverse=True)
    return np.reshape([scenes[number].zoom_xy for number in numbers.tolist()], (-1, 2))[which]


def outlines_in_source(found: np.ndarray, scenes: Sequence[Scene]) -> np.ndarray:
    """None where there is only a box."""
    if not shapes.has_details(found) or ((zoom := zooms(found, scenes)) == 1).all():
        return shapes.outlines(found)
    from msr_batch.detections.details import moved

    return moved(found["outline"], np.zeros(zoom.shape), zoom)


class Files:
    """Those of a job, numbered scene after scene."""

    def __init__(self, scenes: Sequence[Scene]) -> None:
        self.scenes, self.all = scenes, [file for scene in scenes for file in scene.files]
        self.firsts = np.cumsum([0, *(len(scene.files) for scene in scenes)])
        self.corners_xy = np.array([file.corner_xy for file in self.all], int).reshape(-1, 2)

    def holding(self, found: np.ndarray) -> np.ndarray:
        """The file that holds the centre of each."""
        numbers = self.firsts[found["scene"]]
        for scene, rows in self._in_mosaics(found):
            numbers[rows] += scene.tiles.holding(shapes.centres(found[rows]) / scene.zoom_xy)
        return numbers

    def cut(self, rects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their parts in each file, and the number of that file."""
        whole, parts, numbers = np.ones(len(rects), bool), [], []
        for scene, rows in self._in_mosaics(rects):
            frames = scene.tiles.rects * np.tile(scene.zoom_xy, 2)
            i, tile = boxes.touching_pairs(rects["box"][rows], frames)
            part, whole[rows] = rects[rows[i]], False
            part["box"] = boxes.intersection(part["box"], frames[tile])
            kept = boxes.area(part["box"]) > 0
            parts.append(part[kept])
            numbers.append((self.firsts[part["scene"]] + tile)[kept])
        number = np.concatenate([self.firsts[rects["scene"][whole]], *numbers])
        order = np.argsort(number, kind="stable")
        return np.concatenate([rects[whole], *parts])[order], number[order]

    def _in_mosaics(self, found: np.ndarray) -> Iterator[tuple[Scene, np.ndarray]]:
        for number, scene in enumerate(self.scenes):
            if scene.tiles and len(rows := np.flatnonzero(found["scene"] == number)):
                yield scene, rows
