"""A prediction is one object as a detector gives it, in the pixels of its input."""

from collections.abc import Sequence

import cv2
import numpy as np

from msr_batch.detections import boxes, shapes

PREDICTION = np.dtype(
    [
        ("box", "f8", 4),  # before it is turned
        ("score", "f8"),
        ("label", "f8"),  # as it was given, so that one that is no class can be refused
        ("angle", "f8"),  # about the box's centre, clockwise in the image, in radians; NaN if upright
        ("outline", "O"),  # a shapely polygon, multipolygon or point; None if there is only the box
        ("keypoints", "O"),  # rows of x, y and score, or None
    ]
)
_AROUND = 2  # px by which a mask may pass its box, before the whole input is searched for the rest of it


def from_rows(rows: np.ndarray) -> np.ndarray:
    """From a model's rows of x_min, y_min, x_max, y_max, score, class and, if it turns its boxes, angle."""
    found = np.empty(len(rows), PREDICTION)
    found["box"], found["score"], found["label"] = rows[:, :4], rows[:, 4], rows[:, 5]
    found["angle"] = rows[:, 6] if rows.shape[1] > 6 else np.nan
    return found


def from_points(rows: np.ndarray) -> np.ndarray:
    """From rows of x, y, score and class. Each gets a box, which stands for its surroundings."""
    import shapely  # boxes need none of it

    xy = np.asarray(rows[:, :2], float)
    found = from_rows(np.hstack([np.tile(xy, 2) + shapes.POINT_SIDE / 2 * boxes.OUTWARD, rows[:, 2:4]]))
    found["outline"] = shapely.points(xy)
    return found


def with_masks(
    found: np.ndarray, masks: Sequence[np.ndarray] | np.ndarray, origins: np.ndarray | None = None
) -> np.ndarray:
    """With the outline of each one's mask, which holds the pixels over 0.5. An empty mask leaves the box.

    Masks have the input's size, or are patches of it whose top left corners are at `origins` (n, xy).
    """
    from msr_batch.detections.tracing import trace

    if origins is None:
        near = boxes.snap_outward(np.nan_to_num(envelopes(found)).clip(0, boxes.FAR), 1)
        rects = (near + _AROUND * boxes.OUTWARD).clip(0).tolist()
        cropped = [_patch(mask, *rect) for mask, rect in zip(masks, rects, strict=True)]
        patches, origins = [each[0] for each in cropped], np.array([each[1:] for each in cropped])
    else:
        patches = [_binary(mask) for mask in masks]
    found["outline"] = trace(patches, np.reshape(origins, (len(found), 2)))
    return found


def _patch(mask: np.ndarray, x0: int, y0: int, x1: int, y1: int) -> tuple[np.ndarray, int, int]:
    """The part that holds the object, and its corner. Most masks end at their box, which saves a search."""
    patch = _binary(mask[y0:y1, x0:x1])
    x, y, width, height = cv2.boundingRect(patch.view(np.uint8)) if patch.size else (0, 0, 0, 0)
    open_before = (x == 0 and x0 > 0) or (y == 0 and y0 > 0)
    open_after = x0 + x + width == x1 < mask.shape[1] or y0 + y + height == y1 < mask.shape[0]
    if not width or open_before or open_after:
        patch, x0, y0 = _binary(mask), 0, 0
        x, y, width, height = cv2.boundingRect(patch.view(np.uint8))
    return patch[y : y + height, x : x + width], x0 + x, y0 + y


def _binary(mask: np.ndarray) -> np.ndarray:
    return mask if mask.dtype == bool else mask > 0.5


def with_keypoints(found: np.ndarray, keypoints: np.ndarray) -> np.ndarray:
    """From (n, k, 3) of x, y and score, or (n, k, 2) if all are sure."""
    scored = np.ones((*keypoints.shape[:2], 3))
    scored[..., : keypoints.shape[2]] = keypoints
    found["keypoints"] = np.fromiter(scored, object, len(scored))
    return found


def has_details(found: np.ndarray) -> bool:
    return any(each is not None for name in ("outline", "keypoints") for each in found[name].tolist())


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
    return found[survivors(found, threshold)]


def survivors(found: np.ndarray, threshold: float) -> np.ndarray:
    """The indices that non-maximum suppression leaves, class by class."""
    if np.isnan(found["angle"]).all():
        sized = np.hstack([found["box"][:, :2], sizes(found)]).tolist()
        scores, labels = found["score"].tolist(), found["label"].astype(int).tolist()
        return np.asarray(cv2.dnn.NMSBoxesBatched(sized, scores, labels, 0, threshold), int)
    order = np.argsort(-found["score"], kind="stable")
    found = found[order]
    outer, points, areas = envelopes(found), corners(found), boxes.area(found["box"])
    i, j = boxes.touching_pairs(outer, outer, found["label"], found["label"])
    most_shared = boxes.area(boxes.intersection(outer[i], outer[j]))
    possible = (i < j) & (most_shared > threshold * np.maximum(areas[i], areas[j]))
    i, j = i[possible], j[possible]
    same = shapes.iou_of(shapes.polygon_areas(points[i], points[j])) > threshold
    return order[boxes.suppressors(len(found), i[same], j[same]) == np.arange(len(found))]
