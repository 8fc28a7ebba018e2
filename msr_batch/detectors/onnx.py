"""ONNX models, on onnxruntime."""

import ast
from typing import Any

import cv2
import numpy as np

from msr_batch.config import DetectorOptions
from msr_batch.detectors.layouts import LAYOUTS, Shape, choose_layout, decode
from msr_batch.detectors.protocol import DEFAULT_SIZE, CanvasDetector, input_size
from msr_batch.errors import DetectorError
from msr_batch.runtime import session

_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class OnnxDetector(CanvasDetector):
    takes_raw = suits_threads = True

    def __init__(self, name: str, model: bytes, options: DetectorOptions) -> None:
        self._name, self._iou = name, options.merge_iou
        self._session = session(model, options.device)
        metadata = self._session.get_modelmeta().custom_metadata_map
        self.labels = _labels(metadata)
        self._describe_inputs(options, metadata)
        layout = options.layout or choose_layout(
            self._output_shape(), self.size_xy, len(self.labels), metadata, self._probe
        )
        self._layout = LAYOUTS[layout]
        shape = self._output_shape()
        if len(shape.sides) != 3 or not self._layout.fits(shape, self.size_xy):
            raise ValueError(f"its output {list(shape.sides)} is not in the layout {layout}")
        self.most_boxes = shape.sides[1] if self._layout.capped else None
        self._describe_pixels(options)

    def _describe_inputs(self, options: DetectorOptions, metadata: dict[str, str]) -> None:
        self._input, *self._sizes = sorted(self._session.get_inputs(), key=lambda each: -len(each.shape))
        shape = [side if isinstance(side, int) else None for side in self._input.shape]
        if (
            len(self._sizes) > 1
            or len(shape) != 4
            or self._input.type not in _INPUT_TYPES
            or (shape[3] or 9) <= 4
        ):
            raise ValueError(f"it must take floats as (batch, bands, height, width), not {self._input.shape}")
        self._fixed_batch, bands, height, width = shape
        self._bands = bands or 3
        self.channels = None if self._bands == 1 else self._bands
        self.defaults = {} if self._bands in (1, 3) else {"bands": "all"}
        trained = np.broadcast_to(ast.literal_eval(metadata.get("imgsz", "0")) or DEFAULT_SIZE, 2).tolist()
        asked = input_size(options, (trained[1], trained[0]))
        self.size_xy = (width or asked[0], height or asked[1])
        if options.input_size and self.size_xy != asked:
            raise ValueError(f"its input is fixed at {width} x {height} px, so --input-size cannot differ")

    def _describe_pixels(self, options: DetectorOptions) -> None:
        if {len(each) for each in (options.mean, options.std) if each} - {1, self._bands}:
            raise ValueError(f"--mean and --std take one number, or one for each of its {self._bands} bands")
        self._scale = np.float32(options.pixel_scale or self._layout.pixel_scale)
        self._mean, self._std = (
            np.array(each, np.float32)[:, None, None] if each else None
            for each in (options.mean, options.std)
        )
        self._bgr = (options.channel_order or self._layout.channel_order) == "bgr"

    def _output_shape(self) -> Shape:
        outputs = {each.name: each.shape for each in self._session.get_outputs()}
        is_dfine = bool(self._sizes) and {"labels", "boxes", "scores"} <= outputs.keys()
        sides = outputs["boxes"] if is_dfine else next(iter(outputs.values()))
        if not sides or not all(isinstance(side, int) for side in sides[1:]):
            sides = self._probe().shape
        return Shape(tuple(sides), is_dfine)

    def _probe(self) -> np.ndarray:
        return self._run(np.zeros((self._fixed_batch or 1, self._bands, *self.size_xy[::-1]), np.float32))

    def detect(self, canvases: np.ndarray, min_score: float) -> list[np.ndarray]:
        step, found = self._fixed_batch or len(canvases), []
        try:
            for start in range(0, len(canvases), step):
                part = canvases[start : start + step]
                for output in self._run(self._prepared(part))[: len(part)]:
                    found.append(
                        decode(self._layout, output, self.size_xy, len(self.labels), min_score, self._iou)
                    )
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise DetectorError(f"the model {self._name} failed: {error}") from None
        return found

    def _prepared(self, canvases: np.ndarray) -> np.ndarray:
        if self._bands == 1 and canvases.shape[3] == 3:
            canvases = np.stack([cv2.cvtColor(canvas, cv2.COLOR_RGB2GRAY) for canvas in canvases])[..., None]
        batch = np.zeros((self._fixed_batch or len(canvases), self._bands, *canvases.shape[1:3]), np.float32)
        values = batch[: len(canvases), :: -1 if self._bgr else 1]
        np.divide(canvases.transpose(0, 3, 1, 2), self._scale, out=values)
        if self._mean is not None:
            values -= self._mean
        if self._std is not None:
            values /= self._std
        return batch

    def _run(self, batch: np.ndarray) -> np.ndarray:
        inputs: dict[str, Any] = {self._input.name: batch.astype(_INPUT_TYPES[self._input.type], copy=False)}
        if not self._sizes:
            return self._session.run(None, inputs)[0]
        inputs[self._sizes[0].name] = np.tile(np.array(self.size_xy, np.int64), (len(batch), 1))
        return np.dstack(self._session.run(["boxes", "scores", "labels"], inputs))


def _labels(metadata: dict[str, str]) -> dict[int, str]:
    names = ast.literal_eval(metadata.get("names", "{}"))
    return {
        int(number): str(name)
        for number, name in (names.items() if isinstance(names, dict) else enumerate(names))
    }
