"""A sighting is one box from one crop. Several sightings may be of one object."""

import numpy as np

from msr_batch.detections import boxes

SIGHTING = np.dtype(
    [
        ("scene", "i4"),
        ("crop", "i4"),  # its number in the job
        ("box", "f8", 4),  # in full-resolution pixels, like `seen`
        ("seen", "f8", 4),  # the crop; infinite on a side that is the scene's edge
        ("score", "f8"),
        ("label", "i4"),
        ("owned", "?"),  # its centre is in the crop's core
    ]
)


def cut_sides(box: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The sides on which the object may go on past the crop. A network's box stops a little short."""
    sides = np.tile(box[..., 2:] - box[..., :2], 2)
    return boxes.room(box, seen) < np.clip(0.04 * sides, 1, 8)


def is_cut(sightings: np.ndarray) -> np.ndarray:
    return np.any(cut_sides(sightings["box"], sightings["seen"]), axis=1)


def mostly_inside(piece: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return boxes.area(boxes.intersection(piece, whole)) >= 0.6 * boxes.area(piece)


def holding(outer: np.ndarray, inner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of sightings of one class, of which the first holds most of the second."""
    i, j = boxes.touching_pairs(outer["box"], inner["box"], outer["scene"], inner["scene"])
    held = mostly_inside(inner["box"][j], outer["box"][i]) & (outer["label"][i] == inner["label"][j])
    return i[held], j[held]


def kinds(sightings: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A number for each pairing of scene and class. `classes` is sorted and holds every class."""
    return sightings["scene"].astype(np.int64) * len(classes) + np.searchsorted(classes, sightings["label"])
