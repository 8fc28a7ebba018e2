"""A prediction is one box as a detector gives it, in the pixels of its input."""

import cv2
import numpy as np

from msr_batch.detections import boxes, shapes

PREDICTION = np.dtype(
    [
        ("box", "f8", 4),  # before it is turned
        ("score", "f8"),
        ("label", "f8"),  # as it was given, so that one that is no class can be refused
        ("angle", "f8"),  # about the box's centre, clockwise in the image, in radians; NaN if upright
    ]
)


def from_rows(rows: np.ndarray) -> np.ndarray:
    """From a model's rows of x_min, y_min, x_max, y_max, score, class and, if it turns its boxes, angle."""
    values = np.full((len(rows), 7), np.nan)
    values[:, : rows.shape[1]] = rows
    return values.view(PREDICTION)[:, 0]


def sizes(found: np.ndarray) -> np.ndarray:
    return found["box"][:, 2:] - found["box"][:, :2]


def corners(found: np.ndarray) -> np.ndarray:
    """As (n, 4, xy); NaN for upright ones."""
    return shapes.turned_corners(boxes.centres(found["box"]), sizes(found), found["angle"])


def envelopes(found: np.ndarray) -> np.ndarray:
    """The upright box around each."""
    outer, turned = found["box"].copy(), ~np.isnan(found["angle"])
    if turned.any():
        points = corners(found[turned])
        outer[turned] = np.hstack([points.min(axis=1), points.max(axis=1)])
    return outer


def as_turned(found: np.ndarray, corner: np.ndarray) -> np.ndarray:
    """The `turned` field of detections whose upright boxes start at `corner`."""
    turned = np.column_stack([boxes.centres(found["box"]) - corner, sizes(found), found["angle"]])
    return np.where(np.isnan(found["angle"])[:, None], np.nan, turned)


def suppress(found: np.ndarray, threshold: float) -> np.ndarray:
    """Non-maximum suppression, class by class."""
    if np.isnan(found["angle"]).all():
        sized = np.hstack([found["box"][:, :2], sizes(found)]).tolist()
        scores, labels = found["score"].tolist(), found["label"].astype(int).tolist()
        return found[np.asarray(cv2.dnn.NMSBoxesBatched(sized, scores, labels, 0, threshold), int)]
    found = found[np.argsort(-found["score"], kind="stable")]
    outer, points, areas = envelopes(found), corners(found), boxes.area(found["box"])
    i, j = boxes.touching_pairs(outer, outer, found["label"], found["label"])
    most_shared = boxes.area(boxes.intersection(outer[i], outer[j]))
    possible = (i < j) & (most_shared > threshold * np.maximum(areas[i], areas[j]))
    i, j = i[possible], j[possible]
    same = shapes.iou_of(shapes.polygon_areas(points[i], points[j])) > threshold
    return found[boxes.suppressors(len(found), i[same], j[same]) == np.arange(len(found))]
