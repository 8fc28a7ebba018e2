"""Where each family of ONNX exports keeps its masks and key points."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from msr_batch.detections import predictions
from msr_batch.detectors import masks
from msr_batch.detectors.masks import Size

_YOLO = ("yolov5", "yolov8", "end2end")
_PROTOTYPES = 32  # in every YOLO, unless its head was changed


@dataclass(frozen=True)
class Extras:
    """`add` takes the kept predictions, their own values, the output that they share and the size."""

    add: Callable[[np.ndarray, np.ndarray, Any, Size], Any]
    output: str | None = None  # that is needed besides those of the boxes
    tail: int = 0  # values that follow each box. With none, `output` has an entry for each box.


def find_extras(
    layout: str, others: dict[str, list[Any]], spare: int, metadata: dict[str, str]
) -> Extras | None:
    """From the sides of the `others` outputs, and the number of values that each box has to `spare`."""
    by_rank = {len(sides): name for name, sides in others.items()}
    if layout in _YOLO and "kpt_shape" in metadata:
        count, each = ast.literal_eval(metadata["kpt_shape"])
        return Extras(partial(_keypoints, (count, each)), tail=count * each)
    if layout in _YOLO and len(others) == 1 and 4 in by_rank:
        stated, count = metadata.get("task") == "segment", others[by_rank[4]][1]
        if stated or spare >= _PROTOTYPES == count:
            return Extras(masks.from_prototypes, by_rank[4], count if isinstance(count, int) else spare)
    if layout in ("rfdetr", "mmdeploy") and "masks" in others:
        return Extras(_logits if layout == "rfdetr" else _mmdeploy, "masks")
    if layout == "torchvision" and 4 in by_rank:
        return Extras(lambda found, own, *_: predictions.with_masks(found, own[:, 0]), by_rank[4])
    if layout == "torchvision" and 3 in by_rank:
        return Extras(lambda found, own, *_: predictions.with_keypoints(found, own), by_rank[3])
    return None


def _keypoints(shape: Size, found: np.ndarray, own: np.ndarray, *_: Any) -> None:
    predictions.with_keypoints(found, own.reshape(-1, *shape))


def _logits(found: np.ndarray, own: np.ndarray, _: Any, size_xy: Size) -> None:
    masks.from_logits(found, own, size_xy)


def _mmdeploy(found: np.ndarray, own: np.ndarray, _: Any, size_xy: Size) -> None:
    """Mask R-CNN's are pasted into the input only if the export asks for it."""
    if own.shape[:0:-1] == size_xy:
        predictions.with_masks(found, own)
    else:
        masks.from_box_grids(found, own, size_xy)
