"""Arithmetic on arrays of boxes, each a row of x_min, y_min, x_max, y_max."""

import numpy as np
import shapely

OUTWARD = np.array([-1, -1, 1, 1])
# Further apart than any scene is wide, so that one index serves all the scenes of a job.
_GROUP_SPACING = 2.0**24


def area(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(axis=-1)


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def intersection(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where(OUTWARD < 0, np.maximum(a, b), np.minimum(a, b))


def hull(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where(OUTWARD < 0, np.minimum(a, b), np.maximum(a, b))


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    shared = area(intersection(a, b))
    return shared / np.maximum(area(a) + area(b) - shared, 1e-9)


def room(inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """The distance from each side of `inner` out to that of `outer`; negative where it sticks out."""
    return (outer - inner) * OUTWARD


def holds(boxes: np.ndarray, points: np.ndarray) -> np.ndarray:
    return ((boxes[..., :2] <= points) & (points < boxes[..., 2:])).all(axis=-1)


def snap_outward(boxes: np.ndarray, step: int) -> np.ndarray:
    return (np.ceil(boxes * OUTWARD / step) * step * OUTWARD).astype(np.int64)


def touching_pairs(
    a: np.ndarray, b: np.ndarray, a_groups: np.ndarray | int = 0, b_groups: np.ndarray | int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Indices into `a` and `b` of the boxes that touch and share a group, in order, by a spatial index."""

    def shapes(boxes: np.ndarray, groups: np.ndarray | int) -> np.ndarray:
        shift = groups * _GROUP_SPACING
        return shapely.box(boxes[:, 0] + shift, boxes[:, 1], boxes[:, 2] + shift, boxes[:, 3])

    first = shapes(a, a_groups)
    second = first if b is a and b_groups is a_groups else shapes(b, b_groups)
    i, j = shapely.STRtree(second).query(first)
    order = np.lexsort((j, i))
    return i[order], j[order]


def best_per_key(keys: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """Mark, among the entries that share a key, the first with the greatest merit."""
    order = np.argsort(-merit, kind="stable")
    best = np.zeros(len(keys), bool)
    best[order[np.unique(keys[order], return_index=True)[1]]] = True
    return best


def match(
    a: np.ndarray, b: np.ndarray, a_groups: np.ndarray | int = 0, b_groups: np.ndarray | int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Pair boxes one to one at IoU 0.5 or more, best pairs first. Gives a mask for each side."""
    i, j = touching_pairs(a, b, a_groups, b_groups)
    overlap = iou(a[i], b[j])
    a_matched, b_matched = np.zeros(len(a), bool), np.zeros(len(b), bool)
    for pair in np.argsort(-overlap, kind="stable")[: np.count_nonzero(overlap >= 0.5)]:
        if not a_matched[i[pair]] and not b_matched[j[pair]]:
            a_matched[i[pair]] = b_matched[j[pair]] = True
    return a_matched, b_matched
