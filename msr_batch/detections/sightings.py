"""A sighting is one box from one crop. Several sightings may be of one object."""

from collections.abc import Sequence

import numpy as np

from msr_batch.detections import boxes, shapes

DETECTION = np.dtype(
    [
        ("scene", "i4"),
        ("box", "f8", 4),  # in the scene's pixels; around the object if that is turned
        ("turned", "f4", 5),  # its centre from the box's corner, width, height and angle; NaN if upright
        ("score", "f8"),
        ("label", "i4"),
    ]
)
SIGHTING = np.dtype(
    [
        *DETECTION.descr,
        ("crop", "i4"),  # its number in the job
        ("seen", "f8", 4),  # the crop; infinite on a side that is the scene's edge
        ("owned", "?"),  # its centre is in the crop's core
    ]
)
# Arrays have these too if the detector gives them: as in a prediction, but in the scene's pixels.
_DETAILS = ("outline", "O"), ("keypoints", "O")
_DETAILED = {plain: np.dtype([*plain.descr, *_DETAILS]) for plain in (DETECTION, SIGHTING)}
_PLAIN = {detailed: plain for plain, detailed in _DETAILED.items()}


def with_details(found: np.ndarray) -> np.ndarray:
    return found if shapes.has_details(found) else _converted(found, _DETAILED[found.dtype])


def without_details(found: np.ndarray) -> np.ndarray:
    return _converted(found, _PLAIN[found.dtype]) if shapes.has_details(found) else found


def as_detections(sightings: np.ndarray) -> np.ndarray:
    return _converted(sightings, _DETAILED[DETECTION] if shapes.has_details(sightings) else DETECTION)


def _converted(found: np.ndarray, dtype: np.dtype) -> np.ndarray:
    result = np.empty(len(found), dtype)
    for name in set(dtype.names or ()).intersection(found.dtype.names or ()):
        result[name] = found[name]
    return result


def concatenate(parts: Sequence[np.ndarray]) -> np.ndarray:
    """With details, if any part has them."""
    return np.concatenate([*map(with_details, parts)] if any(map(shapes.has_details, parts)) else parts)


def cut_sides(box: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The sides on which the object may go on past the crop. A network's box stops a little short."""
    sides = np.tile(box[..., 2:] - box[..., :2], 2)
    return boxes.room(box, seen) < np.clip(0.04 * sides, 1, 8)


def is_cut(sightings: np.ndarray) -> np.ndarray:
    return np.any(cut_sides(sightings["box"], sightings["seen"]), axis=1)


def mostly_inside(piece: np.ndarray, whole: np.ndarray) -> np.ndarray:
    shared, area, _ = shapes.areas(piece, whole, piece["seen"])
    # The corner of a turned object is a triangle, which fills only half of its rectangle.
    return shared >= np.where(shapes.is_turned(piece), 0.4, 0.6) * area


def holding(outer: np.ndarray, inner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of sightings of one class, of which the first holds most of the second."""
    i, j = boxes.touching_pairs(outer["box"], inner["box"], outer["scene"], inner["scene"])
    held = mostly_inside(inner[j], outer[i]) & (outer["label"][i] == inner["label"][j])
    return i[held], j[held]


def kinds(sightings: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A number for each pairing of scene and class. `classes` is sorted and holds every class."""
    return sightings["scene"].astype(np.int64) * len(classes) + np.searchsorted(classes, sightings["label"])
