"""Read what a user's function returns: rows, or what the usual libraries' models give."""

from collections.abc import Iterator, Mapping
from operator import length_hint
from typing import Any

import cv2
import numpy as np

from msr_batch.detections import boxes, predictions
from msr_batch.detectors import masks
from msr_batch.detectors.masks import Size

FORMS = (
    "rows of six numbers: x_min, y_min, x_max, y_max, score, class; a dict with boxes, masks or points; "
    "supervision's Detections; or Ultralytics' Results"
)
_PLACES = ("boxes", "points", "masks")  # the first that a dict has says where its objects are
ULTRALYTICS_CAP, _TORCHVISION_CAP = 300, 100  # boxes for one input, by default


def _comes_from(value: Any, module: str) -> bool:
    """Without importing that module."""
    return any(f"{kind.__module__}.".startswith(f"{module}.") for kind in type(value).__mro__)


def is_ultralytics_model(value: Any) -> bool:
    return _comes_from(value, "ultralytics.engine.model")


def is_results(answer: Any) -> bool:
    return hasattr(answer, "orig_img") and hasattr(answer, "boxes")


def unwrapped(answer: Any) -> Any:
    """Models answer with a list, even for one image."""
    answer = list(answer) if isinstance(answer, Iterator) else answer
    if isinstance(answer, list | tuple) and len(answer) == 1:
        [first] = answer
        return first if isinstance(first, Mapping) or is_results(first) or hasattr(first, "xyxy") else answer
    return answer


def usual_cap(answer: Any) -> int | None:
    """Of the models that answer in this form. Too low a guess costs only time."""
    if is_results(answer):
        return ULTRALYTICS_CAP
    return (
        _TORCHVISION_CAP
        if isinstance(answer, Mapping) and _comes_from(answer.get("boxes"), "torch")
        else None
    )


def read(answer: Any, size_xy: Size, min_score: float) -> np.ndarray:
    """The predictions that reach the score. A ValueError goes on from the function's name."""
    if is_results(answer):
        return from_results(answer, size_xy, min_score)
    if hasattr(answer, "xyxy") and hasattr(answer, "confidence"):
        return _from_detections(answer, size_xy, min_score)
    if isinstance(answer, Mapping) and any(answer.get(key) is not None for key in _PLACES):
        return _from_dict(answer, size_xy, min_score)
    try:
        rows = _array(answer).astype(float)
    except TypeError, ValueError, RuntimeError:
        rows = np.array(np.nan)
    if not rows.size:
        return np.empty(0, predictions.PREDICTION)
    if rows.ndim != 2 or rows.shape[1] not in (6, 7) or not np.isfinite(rows).all() or (rows[:, 5] % 1).any():
        raise ValueError(f"must return {FORMS}; not {answer!r:.80}")
    return _from_rows(rows[rows[:, 4] >= min_score])


def from_results(result: Any, size_xy: Size, min_score: float) -> np.ndarray:
    if result.boxes is None and result.obb is None:
        raise ValueError("returned the Results of a model that gives no boxes")
    if tuple(result.orig_shape) != size_xy[::-1]:
        raise ValueError(f"returned the Results of an image of another size, {tuple(result.orig_shape)}")
    if result.obb is not None:
        rows = _array(result.obb.data).astype(float)
        rows = np.column_stack([boxes.from_centres(rows), rows[:, -2:], rows[:, 4]])
        return _from_rows(rows[rows[:, 4] >= min_score])
    rows = _array(result.boxes.data)[:, [0, 1, 2, 3, -2, -1]]  # a tracker's number may come between
    found = _from_rows(rows[kept := np.flatnonzero(rows[:, 4] >= min_score)])
    if result.keypoints is not None and len(found):
        predictions.with_keypoints(found, _array(result.keypoints.data)[kept])
    if result.masks is None:
        return found
    grids = _array(result.masks.data)
    if grids.shape[:0:-1] == size_xy:
        return predictions.with_masks(found, [grids[number] for number in kept])
    # They are of the model's own input, in which the image was resized and centred.
    shown = np.round(np.multiply(size_xy, np.divide(grids.shape[:0:-1], size_xy).min())).astype(int)
    (left, top), (width, height) = (grids.shape[:0:-1] - shown) // 2, shown
    masks.from_logits(found, grids[kept, top : top + height, left : left + width] - np.float32(0.5), size_xy)
    return found


def _from_detections(detections: Any, size_xy: Size, min_score: float) -> np.ndarray:
    parts = {"boxes": detections.xyxy, "scores": detections.confidence, "labels": detections.class_id}
    if (corners := getattr(detections, "data", {}).get("xyxyxyxy")) is not None and len(corners):
        across, down = (corners[:, 1] - corners[:, 0]).T, (corners[:, 2] - corners[:, 1]).T
        centred = np.column_stack([corners.mean(axis=1), np.hypot(*across), np.hypot(*down)])
        parts |= {"boxes": boxes.from_centres(centred), "angles": np.arctan2(across[1], across[0])}
    return _from_dict(parts | {"masks": getattr(detections, "mask", None)}, size_xy, min_score)


def _from_dict(answer: Mapping[str, Any], size_xy: Size, min_score: float) -> np.ndarray:
    given = {key: value for key, value in answer.items() if value is not None}
    kind = next(key for key in _PLACES if key in given)
    if not (count := length_hint(given[kind], 1)):
        return np.empty(0, predictions.PREDICTION)
    each_mask = _masks(given["masks"], count, size_xy) if "masks" in given and kind != "points" else []
    if kind == "masks":
        rects = np.array([cv2.boundingRect((mask > 0.5).view(np.uint8)) for mask in each_mask])
        given["boxes"] = np.hstack([rects[:, :2], rects[:, :2] + rects[:, 2:]])
    given = {"scores": np.ones(count), "labels": np.zeros(count)} | given
    places = (
        _numbers(given, "points", (count, 2)) if kind == "points" else _numbers(given, "boxes", (count, 4))
    )
    columns = [_numbers(given, key, (count,)) for key in ("scores", "labels", "angles") if key in given]
    kept = np.flatnonzero((columns[0] >= min_score) & (kind != "masks" or places.any(axis=1)))
    if kind == "points" and count > 2 and 0 < places.min() <= places.max() < 1:
        raise ValueError("returned points that seem to be in shares of the input and not in pixels")
    rows = np.column_stack([places, *columns])[kept]
    found = predictions.from_points(rows) if kind == "points" else _from_rows(rows)
    if each_mask:
        predictions.with_masks(found, [each_mask[number] for number in kept])
    if "keypoints" in given:
        points = _array(given["keypoints"])
        if points.ndim != 3 or len(points) != count or points.shape[2] not in (2, 3):
            raise ValueError(f"returned keypoints of shape {points.shape}, and not ({count}, k, 2 or 3)")
        predictions.with_keypoints(found, points[kept])
    return found


def _numbers(given: Mapping[str, Any], key: str, shape: tuple[int, ...]) -> np.ndarray:
    try:
        values = _array(given[key]).astype(float)
    except TypeError, ValueError:
        raise ValueError(f"returned {key} that are not numbers: {given[key]!r:.80}") from None
    if values.shape != shape:
        raise ValueError(f"returned {key} of shape {values.shape}, and not {shape}")
    if not np.isfinite(values).all():
        raise ValueError(f"returned {key} that are not finite")
    return values


def _masks(given: Any, count: int, size_xy: Size) -> list[np.ndarray]:
    """torchvision's have an axis for their one band."""
    each = [mask[0] if mask.shape[:-2] == (1,) else mask for mask in map(_array, given)]
    if len(each) != count:
        raise ValueError(f"returned {len(each)} masks for {count} boxes")
    if odd := {mask.shape for mask in each} - {size_xy[::-1]}:
        raise ValueError(f"returned a mask of shape {odd.pop()}; a mask has the input's, {size_xy[::-1]}")
    return each


def _from_rows(rows: np.ndarray) -> np.ndarray:
    if (backwards := (rows[:, 2:4] < rows[:, :2]).any(axis=1)).any():
        raise ValueError(
            f"returned a box that ends before it starts, {rows[backwards][0, :4].tolist()}; "
            "a box is x_min, y_min, x_max, y_max"
        )
    return predictions.from_rows(rows)


def _array(value: Any) -> np.ndarray:
    """A tensor may be on a GPU, have gradients, or be of a type that NumPy lacks."""
    if hasattr(value, "detach"):
        value = (value.float() if value.is_floating_point() else value).detach().cpu()
    return np.asarray(value)
