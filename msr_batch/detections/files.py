"""From places in scenes to places in the files that results name."""

from collections.abc import Iterator, Sequence

import numpy as np

from msr_batch.detections import boxes, shapes
from msr_batch.imagery.scene import Scene


def in_source_pixels(found: np.ndarray, scenes: Sequence[Scene]) -> tuple[np.ndarray, np.ndarray]:
    """Their boxes and their corners, which differ from those in the scenes' pixels under `--gsd`."""
    numbers, which = np.unique(found["scene"], return_inverse=True)
    chosen = [scenes[number] for number in numbers.tolist()]
    zoom = np.reshape([each.zoom_xy for each in chosen], (-1, 2))[which]
    size = np.reshape([each.header.bounds()[2:] for each in chosen], (-1, 2))[which]
    box = np.minimum(found["box"] / np.tile(zoom, 2), np.tile(size, 2))
    return box, shapes.corners(found) / zoom[:, None]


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
            numbers[rows] += scene.tiles.holding(boxes.centres(found["box"][rows]) / scene.zoom_xy)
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
