"""Boxes that may be turned. A record's `box` is upright, and its `turned` says how the object lies in it."""

import cv2
import numpy as np

from msr_batch.detections import boxes

_SQUARE = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2


def is_turned(found: np.ndarray) -> np.ndarray:
    return ~np.isnan(found["turned"][:, 4])


def _corners(centre: np.ndarray, size: np.ndarray, angle: np.ndarray) -> np.ndarray:
    points = (_SQUARE.real * size[:, :1] + 1j * _SQUARE.imag * size[:, 1:]) * np.exp(1j * angle[:, None])
    return np.dstack([points.real, points.imag]) + centre[:, None]


def _corners_of_rows(rows: np.ndarray) -> np.ndarray:
    return _corners(boxes.centres(rows[:, :4]), rows[:, 2:4] - rows[:, :2], rows[:, 6])


def corners(found: np.ndarray) -> np.ndarray:
    """As (n, 4, xy)."""
    points, chosen = found["box"][:, [[0, 1], [2, 1], [2, 3], [0, 3]]], is_turned(found)
    turned = found["turned"][chosen].astype(float)
    points[chosen] = _corners(found["box"][chosen, :2] + turned[:, :2], turned[:, 2:4], turned[:, 4])
    return points


def envelopes(rows: np.ndarray) -> np.ndarray:
    """The upright box around each of a detector's rows."""
    if rows.shape[1] == 6:
        return rows[:, :4]
    points = _corners_of_rows(rows)
    return np.hstack([points.min(axis=1), points.max(axis=1)])


def turned_of(rows: np.ndarray, corner: np.ndarray) -> np.ndarray | float:
    """For a detector's rows, whose boxes start at `corner`."""
    if rows.shape[1] == 6:
        return np.nan
    return np.column_stack([boxes.centres(rows[:, :4]) - corner, rows[:, 2:4] - rows[:, :2], rows[:, 6]])


def turned_around(pieces: np.ndarray, box: np.ndarray) -> np.ndarray:
    """For the smallest rectangle that holds them all."""
    if len(pieces) == 1:
        return pieces["turned"][0]
    centre, size, degrees = cv2.minAreaRect((corners(pieces).reshape(-1, 2) - box[:2]).astype(np.float32))
    return np.array([*centre, *size, np.radians(degrees)])


def areas(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Pair by pair: what the two share, the first's own, and the second's."""
    result = np.array(
        [boxes.area(box) for box in (boxes.intersection(a["box"], b["box"]), a["box"], b["box"])]
    )
    if (turned := is_turned(a) & is_turned(b)).any():
        result[:, turned] = _polygon_areas(corners(a[turned]), corners(b[turned]))
    return result


def iou(found: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    if not is_turned(found).any():
        return boxes.iou(found["box"][i], found["box"][j])
    return _iou(areas(found[i], found[j]))


def suppress_turned(rows: np.ndarray, threshold: float) -> np.ndarray:
    """Non-maximum suppression of a detector's rows, class by class."""
    rows = rows[np.argsort(-rows[:, 4], kind="stable")]
    outer, points, classes = envelopes(rows), _corners_of_rows(rows), rows[:, 5].astype(int)
    i, j = boxes.touching_pairs(outer, outer, classes, classes)
    sizes = boxes.area(rows[:, :4])
    possible = (i < j) & (
        boxes.area(boxes.intersection(outer[i], outer[j])) > threshold * np.maximum(sizes[i], sizes[j])
    )
    i, j = i[possible], j[possible]
    same = _iou(_polygon_areas(points[i], points[j])) > threshold
    return rows[boxes.suppressors(len(rows), i[same], j[same]) == np.arange(len(rows))]


def _polygon_areas(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    import shapely  # only turned boxes need it

    first, second = shapely.polygons(a), shapely.polygons(b)
    return shapely.area([shapely.intersection(first, second), first, second])


def _iou(measured: np.ndarray) -> np.ndarray:
    shared, first, second = measured
    return shared / np.maximum(first + second - shared, 1e-9)
