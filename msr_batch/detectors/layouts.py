"""How each family of ONNX exports lays out its boxes."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from msr_batch.detections import boxes, shapes

Size = tuple[int, int]
_STRIDES = ((8, 16, 32), (8, 16, 32, 64))


class Shape(NamedTuple):
    sides: tuple[Any, ...]
    is_dfine: bool  # it takes the image's size, and gives labels, boxes and scores apart


@dataclass(frozen=True)
class Layout:
    # From one output, the input's size and the number of classes if known: rows as the detector gives them.
    rows: Callable[[np.ndarray, Size, int], np.ndarray]
    fits: Callable[[Shape, Size], bool]
    capped: bool = False  # it gives a fixed number of final boxes, which need no suppression
    channel_order: str = "rgb"
    pixel_scale: float = 255


def _best_class(centred: np.ndarray, scores: np.ndarray, *angle: np.ndarray) -> np.ndarray:
    return np.column_stack([boxes.from_centres(centred), scores.max(axis=1), scores.argmax(axis=1), *angle])


def _yolov8(output: np.ndarray, size_xy: Size, classes: int) -> np.ndarray:
    """Masks and key points may follow the classes."""
    return _best_class(output[:4].T, output[4 : 4 + classes if classes else None].T)


def _yolov5(output: np.ndarray, size_xy: Size, classes: int) -> np.ndarray:
    return _best_class(output[:, :4], output[:, 4:5] * output[:, 5 : 5 + classes if classes else None])


def _yolox(output: np.ndarray, size_xy: Size, classes: int) -> np.ndarray:
    [anchors] = (anchors for strides in _STRIDES if len(anchors := _anchors(size_xy, strides)) == len(output))
    centred = np.hstack([output[:, :2] + anchors[:, :2], np.exp(output[:, 2:4])]) * anchors[:, 2:]
    return _best_class(centred, output[:, 4:5] * output[:, 5:])


def _rtdetr(output: np.ndarray, size_xy: Size, classes: int) -> np.ndarray:
    """Newer exports give a score and a class, and older ones a score for each class."""
    centred = output[:, :4] * np.tile(size_xy, 2)
    if output.shape[1] == 6 and not (output[:, 5] % 1).any():
        return np.column_stack([boxes.from_centres(centred), output[:, 4:]])
    return _best_class(centred, output[:, 4:])


def _anchors(size_xy: Size, strides: tuple[int, ...]) -> np.ndarray:
    """Rows of column, row and stride."""
    grids = (np.mgrid[: size_xy[1] // step, : size_xy[0] // step].reshape(2, -1)[::-1].T for step in strides)
    return np.concatenate(
        [
            np.pad(grid, ((0, 0), (0, 1)), constant_values=step)
            for grid, step in zip(grids, strides, strict=True)
        ]
    )


def _has_anchors(shape: Shape, size_xy: Size, each: int) -> bool:
    return shape.sides[2] > 5 and any(
        shape.sides[1] == each * len(_anchors(size_xy, strides)) for strides in _STRIDES
    )


LAYOUTS = {
    "yolov8": Layout(_yolov8, lambda shape, _: 4 < shape.sides[1] < shape.sides[2]),
    "yolov8-obb": Layout(
        lambda output, *_: _best_class(output[:4].T, output[4:-1].T, output[-1]),
        lambda shape, _: 5 < shape.sides[1] < shape.sides[2],
    ),
    "end2end": Layout(lambda output, *_: output[:, :6], lambda shape, _: shape.sides[2] >= 6, capped=True),
    "end2end-obb": Layout(
        lambda output, *_: np.column_stack([boxes.from_centres(output[:, :4]), output[:, 4:]]),
        lambda shape, _: shape.sides[2] == 7,
        capped=True,
    ),
    "yolov5": Layout(_yolov5, lambda shape, _: 5 < shape.sides[2] < shape.sides[1]),
    "yolox": Layout(
        _yolox, lambda shape, size: _has_anchors(shape, size, 1), channel_order="bgr", pixel_scale=1
    ),
    "yolox-decoded": Layout(
        _yolov5, lambda shape, _: 5 < shape.sides[2] < shape.sides[1], channel_order="bgr", pixel_scale=1
    ),
    "rtdetr": Layout(_rtdetr, lambda shape, _: shape.sides[2] > 4, capped=True),
    "dfine": Layout(lambda output, *_: output, lambda shape, _: shape.is_dfine, capped=True),
}


def choose_layout(
    shape: Shape, size_xy: Size, classes: int, metadata: dict[str, str], probe: Callable[[], np.ndarray]
) -> str:
    """From what the model says of itself and from its shape, never from its name."""
    if shape.is_dfine:
        return "dfine"
    if len(shape.sides) != 3:
        raise ValueError(f"its output {list(shape.sides)} is not that of a detector with a known layout")
    _, first, second = shape.sides
    turned = "-obb" * (metadata.get("task") == "obb")
    if "rtdetr" in (metadata.get("head", "") + metadata.get("description", "")).lower().replace("-", ""):
        return "rtdetr"
    if metadata.get("end2end") == "True" or ast.literal_eval(metadata.get("args", "{}")).get("nms"):
        return f"end2end{turned}"
    if first < second:
        if classes and "task" not in metadata and first != 4 + classes:
            raise _unclear(shape, ["yolov8", "yolov8-obb"])
        return f"yolov8{turned}"
    if _has_anchors(shape, size_xy, 3):
        return "yolov5"
    if _has_anchors(shape, size_xy, 1):
        if np.abs(probe()[..., :2]).max() < min(size_xy) / 4:  # decoded centres would span the input
            return "yolox"
        raise _unclear(shape, ["yolox-decoded", "yolov5"])
    if "task" in metadata and second == 6 + bool(turned) and second != 4 + classes:
        return f"end2end{turned}"
    raise _unclear(shape, [name for name, layout in LAYOUTS.items() if layout.fits(shape, size_xy)])


def _unclear(shape: Shape, names: list[str]) -> ValueError:
    remedy = f"give --layout: {' or '.join(names)}" if names else "it is in no known layout"
    return ValueError(f"it does not say what its output {list(shape.sides)} means; {remedy}")


def decode(
    layout: Layout, output: np.ndarray, size_xy: Size, classes: int, min_score: float, iou: float
) -> np.ndarray:
    if np.isnan(output).any():
        raise ValueError("it returned NaN")
    rows = layout.rows(output.astype(np.float32, copy=False), size_xy, classes)
    if len(rows) and not -0.01 <= rows[:, 4].min() <= rows[:, 4].max() <= 1.01:
        raise ValueError("its scores are not from 0 to 1, so its output is in another --layout")
    rows = rows[(rows[:, 4] >= min_score) & (rows[:, 4] > 0)].astype(float)
    if layout.capped:
        return rows
    if rows.shape[1] == 7:
        return shapes.suppress_turned(rows, iou)
    sized: Any = np.hstack([rows[:, :2], rows[:, 2:4] - rows[:, :2]])
    kept = cv2.dnn.NMSBoxesBatched(sized, rows[:, 4].tolist(), rows[:, 5].astype(int).tolist(), 0, iou)
    return rows[np.asarray(kept, int)]
