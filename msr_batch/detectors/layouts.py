"""How each family of ONNX exports lays out its boxes."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msr_batch.detections import boxes, predictions
from msr_batch.detectors.answers import Inspector
from msr_batch.detectors.extras import Extras
from msr_batch.detectors.masks import Size

Sides = tuple[Any, ...]  # of the first output, or of the one with the boxes
_STRIDES = ((8, 16, 32), (8, 16, 32, 64))
_MOST_FINAL = 1000  # boxes, of a model that suppresses its own
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_DETS = ("dets", "labels")


@dataclass(frozen=True)
class Layout:
    # From one output, the input's size and the number of classes if known: rows for `predictions.from_rows`.
    rows: Callable[[np.ndarray, Size, int], np.ndarray]
    fits: Callable[[Sides, Size], bool] = lambda *_: True
    capped: bool = False  # it gives a fixed number of final boxes, which need no suppression
    channel_order: str = "rgb"
    pixel_scale: float = 255
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    outputs: tuple[str, ...] = ()  # the names of those that are joined, if there are several
    beside_classes: int | None = None  # values of each box, where the rest are a score for each class
    in_columns: bool = False  # each box is a column of the output, and not a row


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


def _rfdetr(output: np.ndarray, size_xy: Size, classes: int) -> np.ndarray:
    """The logits follow the box. Each is a class's own, so the one for no object stays low."""
    return _best_class(output[:, :4] * np.tile(size_xy, 2), (1 + np.tanh(output[:, 4:] / 2)) / 2)


def _mmdeploy(output: np.ndarray, size_xy: Size, classes: int) -> np.ndarray:
    """MMRotate's boxes are centre, size and angle."""
    if output.shape[1] == 6:
        return output
    return np.column_stack([boxes.from_centres(output[:, :4]), output[:, 5:], output[:, 4]])


def _anchors(size_xy: Size, strides: tuple[int, ...]) -> np.ndarray:
    """Rows of column, row and stride."""
    grids = ((step, *np.mgrid[: size_xy[1] // step, : size_xy[0] // step].reshape(2, -1)) for step in strides)
    return np.concatenate([np.column_stack([x, y, np.full_like(x, step)]) for step, y, x in grids])


def _has_anchors(sides: Sides, size_xy: Size, each: int) -> bool:
    return sides[2] > 5 and any(sides[1] == each * len(_anchors(size_xy, strides)) for strides in _STRIDES)


def _is_raw_yolov5(sides: Sides, size_xy: Size) -> bool:
    """A short list of final boxes has the same form, and its class 0 would be taken for a score of 0."""
    _, count, columns = sides
    anchored = _has_anchors(sides, size_xy, 1) or _has_anchors(sides, size_xy, 3)
    return 5 < columns < count and (anchored or columns > 7 or count > _MOST_FINAL)


LAYOUTS = {
    "yolov8": Layout(_yolov8, lambda sides, _: 4 < sides[1] < sides[2], beside_classes=4, in_columns=True),
    "yolov8-obb": Layout(
        lambda output, *_: _best_class(output[:4].T, output[4:-1].T, output[-1]),
        lambda sides, _: 5 < sides[1] < sides[2],
        beside_classes=5,
        in_columns=True,
    ),
    "end2end": Layout(lambda output, *_: output[:, :6], lambda sides, _: sides[2] >= 6, capped=True),
    "end2end-obb": Layout(
        lambda output, *_: np.column_stack([boxes.from_centres(output[:, :4]), output[:, 4:]]),
        lambda sides, _: sides[2] == 7,
        capped=True,
    ),
    "yolov5": Layout(_yolov5, _is_raw_yolov5, beside_classes=5),
    "yolox": Layout(
        _yolox,
        lambda sides, size: _has_anchors(sides, size, 1),
        channel_order="bgr",
        pixel_scale=1,
        beside_classes=5,
    ),
    "yolox-decoded": Layout(_yolov5, _is_raw_yolov5, channel_order="bgr", pixel_scale=1, beside_classes=5),
    "rtdetr": Layout(_rtdetr, lambda sides, _: sides[2] > 4, capped=True),
    "dfine": Layout(lambda output, *_: output, capped=True, outputs=("boxes", "scores", "labels")),
    "rfdetr": Layout(_rfdetr, capped=True, mean=_IMAGENET_MEAN, std=_IMAGENET_STD, outputs=_DETS),
    "mmdeploy": Layout(_mmdeploy, lambda sides, _: sides[2] in (5, 6), capped=True, outputs=_DETS),
    "torchvision": Layout(lambda output, *_: output, capped=True, outputs=("boxes", "scores", "labels")),
}


def named_layout(ports: Sequence[Any], takes_size: bool) -> tuple[str | None, list[str]]:
    """The layout that its outputs give away, if any, and the names of those that hold its boxes."""
    outputs, named = {port.name: port.shape for port in ports}, None
    if takes_size and {*LAYOUTS["dfine"].outputs} <= outputs.keys():
        named = "dfine"
    elif {*_DETS} <= outputs.keys():
        named = "rfdetr" if outputs["dets"][-1:] == [4] or len(outputs["labels"]) == 3 else "mmdeploy"
    # torchvision's have no batch, and no names but the user's. Scores and classes come in either order.
    lists = sorted((port.type, port.name) for port in ports if len(port.shape) == 1)
    if ports[0].shape[1:] == [4] and [kind for kind, _ in lists] == ["tensor(float)", "tensor(int64)"]:
        return "torchvision", [ports[0].name, *(name for _, name in lists)]
    return named, list(LAYOUTS[named].outputs) if named else [ports[0].name]


def choose_layout(
    asked: str | None,
    named: str | None,
    sides: Sides,
    size_xy: Size,
    classes: int,
    metadata: dict[str, str],
    probe: Callable[[], np.ndarray],
) -> str:
    """From what the model says of itself and from its shape, never from its file's name."""
    described = f"its output {list(sides)}"
    if len(sides) != 3:
        raise ValueError(f"{described} is not that of a detector with a known layout")
    stated = named or _stated(sides, classes, metadata)
    if asked and stated and asked != stated:
        raise ValueError(f"it says that it is in the layout {stated}, not {asked}; leave out --layout")
    known = stated or (None if asked else _evident(sides, size_xy, classes, metadata, probe))
    if known and LAYOUTS[known].fits(sides, size_xy):
        return known

    def fits(name: str) -> bool:
        layout = LAYOUTS[name]
        possible = not (stated or layout.outputs) and layout.fits(sides, size_xy)
        return possible and _makes_sense(layout, probe()[0], size_xy, classes, name == asked)

    if asked and fits(asked):
        return asked
    fault = f"{described} is not in the layout {asked}"
    fault = fault if asked else f"it does not say what {described} means"
    names = list(filter(fits, LAYOUTS))
    remedy = f"give --layout: {' or '.join(names)}" if names else "it is in no known layout"
    raise ValueError(f"{fault}; {remedy}")


def _stated(sides: Sides, classes: int, metadata: dict[str, str]) -> str | None:
    """By the metadata that Ultralytics writes."""
    _, first, second = sides
    turned = "-obb" * (metadata.get("task") == "obb")
    if "rtdetr" in (metadata.get("head", "") + metadata.get("description", "")).lower().replace("-", ""):
        return "rtdetr"
    if metadata.get("end2end") == "True" or ast.literal_eval(metadata.get("args", "{}")).get("nms"):
        return f"end2end{turned}"
    return f"yolov8{turned}" if "task" in metadata and 4 < first < second else None


def _evident(
    sides: Sides, size_xy: Size, classes: int, metadata: dict[str, str], probe: Callable[[], np.ndarray]
) -> str | None:
    _, first, second = sides
    if first < second:
        return None if classes and first != 4 + classes else "yolov8"
    if _has_anchors(sides, size_xy, 3):
        return "yolov5"
    # Decoded centres would span the input.
    if _has_anchors(sides, size_xy, 1):
        return "yolox" if np.abs(probe()[..., :2]).max() < min(size_xy) / 4 else None
    turned = metadata.get("task") == "obb"
    if "task" in metadata and second == 6 + turned and second != 4 + classes:
        return f"end2end{'-obb' * turned}"
    return None


def _makes_sense(layout: Layout, output: np.ndarray, size_xy: Size, classes: int, asked: bool) -> bool:
    """Even for a blank input, most models give weak boxes that lie on it."""
    try:
        found, _ = _scored(layout, output, size_xy, classes, 0)
        if asked:  # nothing teaches a model to give an area to what it takes for background
            found["box"][:, 2:] = np.maximum(found["box"][:, 2:], found["box"][:, :2] + 0.01)
        Inspector(size_xy).passed(found[:: len(found) // _MOST_FINAL + 1])
    except ValueError:
        return False
    return True


def _scored(
    layout: Layout, output: np.ndarray, size_xy: Size, classes: int, min_score: float
) -> tuple[np.ndarray, np.ndarray]:
    """Those that reach the score, and their places in the output."""
    if np.isnan(output).any():
        raise ValueError("NaN")
    with np.errstate(over="ignore", invalid="ignore"):
        rows = layout.rows(output.astype(np.promote_types(output.dtype, "f4"), copy=False), size_xy, classes)
    if len(rows) and not -0.01 <= rows[:, 4].min() <= rows[:, 4].max() <= 1.01:
        raise ValueError("scores that are not from 0 to 1")
    places = np.flatnonzero((rows[:, 4] >= min_score) & (rows[:, 4] > 0))
    return predictions.from_rows(rows[places]), places


@dataclass(frozen=True)
class Decoder:
    layout: Layout
    classes: int  # 0 if unknown
    iou: float
    extras: Extras | None

    def decode(self, outputs: Sequence[np.ndarray], size_xy: Size, min_score: float) -> np.ndarray:
        """From one input's boxes, and the output of its extras. A ValueError goes on from "it returned"."""
        layout, extras, output = self.layout, self.extras, outputs[0]
        if extras and extras.tail:
            output, tails = np.split(output, [-extras.tail], axis=0 if layout.in_columns else 1)
        found, places = _scored(layout, output, size_xy, self.classes, min_score)
        if not layout.capped:
            kept = predictions.survivors(found, self.iou)
            found, places = found[kept], places[kept]
        if extras and len(found):
            each = (tails.T if layout.in_columns else tails) if extras.tail else outputs[1]
            extras.add(found, each[places], outputs[-1], size_xy)
        return found
