"""ONNX models in the raw YOLOv8 and YOLO11 layout, on onnxruntime."""

import ast
from typing import Any

import cv2
import numpy as np

from msr_batch.detectors.protocol import DEFAULT_SIZE
from msr_batch.errors import DetectorError
from msr_batch.runtime import session

_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class OnnxDetector:
    min_score, max_score = 0.25, 1.0

    def __init__(self, name: str, model: bytes, size: int | None, iou: float) -> None:
        self._name, self._iou = name, iou
        try:
            self._session = session(model)
            metadata = self._session.get_modelmeta().custom_metadata_map
            self.labels = _labels(metadata)
            self._describe_input(size, metadata)
            self._check_output(metadata)
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise DetectorError(f"cannot use the model {name}: {error}") from None

    def _describe_input(self, size: int | None, metadata: dict[str, str]) -> None:
        self._input, *others = self._session.get_inputs()
        shape = [side if isinstance(side, int) else None for side in self._input.shape]
        if others or len(shape) != 4 or shape[1] not in (3, None) or self._input.type not in _INPUT_TYPES:
            raise ValueError(
                f"it must take one float input (batch, 3, height, width), not {self._input.shape}"
            )
        self._fixed_batch, _, height, width = shape
        trained = (size, size) if size else ast.literal_eval(metadata.get("imgsz", "0")) or DEFAULT_SIZE
        trained_height, trained_width = np.broadcast_to(trained, 2).tolist()
        self.size_xy = (width or trained_width, height or trained_height)
        if size and self.size_xy != (size, size):
            raise ValueError(f"its input is fixed at {width} x {height} px, so --input-size cannot be {size}")

    def _check_output(self, metadata: dict[str, str]) -> None:
        shape = self._session.get_outputs()[0].shape
        if not shape or not all(isinstance(side, int) for side in shape[1:]):
            shape = self._infer(np.zeros((1, *self.size_xy[::-1], 3), np.uint8)).shape
        raw = len(shape) == 3 and 4 < shape[1] < shape[2] and metadata.get("task", "detect") == "detect"
        if not raw or (self.labels and shape[1] != 4 + len(self.labels)):
            raise ValueError(
                f"its output {list(shape)} is not YOLOv8's raw layout, (batch, 4 + classes, anchors)"
            )

    def detect(self, canvases: np.ndarray, min_score: float) -> list[np.ndarray]:
        step = self._fixed_batch or len(canvases)
        outputs = (self._infer(canvases[start : start + step]) for start in range(0, len(canvases), step))
        return [self._decode(output, min_score) for batch in outputs for output in batch]

    def _infer(self, canvases: np.ndarray) -> np.ndarray:
        count, height, width, _ = canvases.shape
        batch = np.zeros((self._fixed_batch or count, 3, height, width), _INPUT_TYPES[self._input.type])
        np.divide(canvases.transpose(0, 3, 1, 2), np.float32(255), out=batch[:count])
        try:
            output = self._session.run(None, {self._input.name: batch})[0][:count]
        except Exception as error:
            raise DetectorError(f"the model {self._name} failed: {error}") from None
        if np.isnan(output).any():
            raise DetectorError(f"the model {self._name} returned NaN")
        return output

    def _decode(self, output: np.ndarray, min_score: float) -> np.ndarray:
        rows = output[:, output[4:].max(axis=0) >= min_score].T.astype(float)
        corners, sizes = rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]
        scores, classes = rows[:, 4:].max(axis=1), rows[:, 4:].argmax(axis=1)
        boxes: Any = np.hstack([corners, sizes])
        kept = cv2.dnn.NMSBoxesBatched(boxes, scores.tolist(), classes.tolist(), 0, self._iou)
        return np.column_stack([corners, corners + sizes, scores, classes])[np.asarray(kept, int)]


def _labels(metadata: dict[str, str]) -> dict[int, str]:
    names = ast.literal_eval(metadata.get("names", "{}"))
    return {
        int(number): str(name)
        for number, name in (names.items() if isinstance(names, dict) else enumerate(names))
    }
