"""Ultralytics `.pt` files and model objects, through that library."""

import io
import logging
import os
import threading
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from msr_batch.config import DetectorOptions
from msr_batch.detections.predictions import from_rows
from msr_batch.detectors import masks, returned
from msr_batch.detectors.batching import Batching
from msr_batch.detectors.opencv import as_file
from msr_batch.detectors.protocol import DEFAULT_SIZE, CanvasDetector, input_size
from msr_batch.detectors.pytorch import choose_device, extra, use_one_core
from msr_batch.errors import DetectorError, explained


def as_file_or_weights(model: Any) -> tuple[str, bytes]:
    """A model object's name, and a `.pt` file of it as it is now. No bytes if it only wraps an ONNX file."""
    import torch

    if not isinstance(model.model, torch.nn.Module):
        if not str(model.model).lower().endswith(".onnx"):
            raise DetectorError(f"cannot use the model {model.model}: give its .pt or .onnx, or a function")
        return str(model.model), b""
    # Its own `save` would round the weights to float16.
    settings = {name: model.overrides[name] for name in ("imgsz", "task") if name in model.overrides}
    with explained(DetectorError, "cannot send the model to the workers"):
        torch.save({"model": model.model, "train_args": settings}, weights := io.BytesIO())
    return f"{type(model).__name__}({Path(str(model.model_name)).name})", weights.getvalue()


@cache
def _segmenter() -> type:
    from ultralytics.models.yolo.segment import SegmentationPredictor

    class Segmenter(SegmentationPredictor):
        """Ultralytics' own would enlarge each mask to the whole input."""

        def construct_result(self, pred: Any, img: Any, orig_img: Any, img_path: Any, proto: Any) -> Any:
            result = super().construct_result(pred[:0], img, orig_img, img_path, proto)
            result.undecoded = [each.float().cpu().numpy() for each in (pred, proto)]
            return result

    return Segmenter


class UltralyticsDetector(CanvasDetector):
    most_boxes = returned.ULTRALYTICS_CAP  # some heads give no more, whatever they are asked for
    libraries, is_open = ("torch", "ultralytics"), True
    has_float16, _bits = True, 32

    def __init__(self, name: str, model: bytes, options: DetectorOptions) -> None:
        os.environ.setdefault("YOLO_AUTOINSTALL", "false")
        os.environ.setdefault("YOLO_OFFLINE", "true")  # which also stops its telemetry
        library = extra("ultralytics", "ultralytics")
        self.device = choose_device(options.device)
        with as_file(model, ".pt") as path:
            self._model = library.YOLO(path, verbose=False)
        if self._model.task not in ("detect", "segment", "pose", "obb"):
            raise ValueError(f"its task is {self._model.task}, and it gives no boxes")
        self._name, self._options, self._lock = name, options, threading.Lock()
        self._content, self.takes_any_size = model, not getattr(self._model.model, "end2end", False)
        self._batching = Batching(self._detect)
        self.labels = dict(self._model.names)
        trained = np.broadcast_to(self._model.overrides.get("imgsz", DEFAULT_SIZE), 2).tolist()
        self.size_xy = input_size(options, (trained[1], trained[0]))
        if self.size_xy[0] % 32 or self.size_xy[1] % 32:
            raise ValueError("its input's sides must be multiples of 32 px")

    def resized(self, size_xy: tuple[int, int]) -> Self:
        other = super().resized(size_xy)
        other._batching = Batching(other._detect)
        return other

    def in_float16(self) -> Self:
        other = type(self)(self._name, self._content, self._options).resized(self.size_xy)
        other._bits = 16
        return other

    def exported(self) -> bytes:
        with as_file(self._content, ".pt") as path, redirect_stdout(io.StringIO()):
            model = type(self._model)(path, verbose=False)
            logging.getLogger("ultralytics").setLevel(logging.ERROR)
            written = model.export(format="onnx", imgsz=self.size_xy[::-1], dynamic=True, simplify=False)
            use_one_core()
            return Path(written).read_bytes()

    def detect(self, canvases: np.ndarray, min_score: float) -> list[np.ndarray]:
        return self._batching.detect(canvases, min_score)

    def _detect(self, canvases: np.ndarray, min_score: float) -> list[np.ndarray]:
        import torch

        segments = self._model.task == "segment"
        with self._lock, explained(DetectorError, f"the model {self._name} failed"):
            use_one_core()
            results = self._model.predict(
                [cv2.cvtColor(canvas, cv2.COLOR_RGB2BGR) for canvas in canvases],  # as it takes arrays
                imgsz=self.size_xy[::-1],
                conf=min_score,
                iou=self._options.merge_iou,
                max_det=self.most_boxes,
                device=torch.device(self.device),  # given a name, it may overwrite CUDA_VISIBLE_DEVICES
                predictor=_segmenter() if segments else None,
                quantize=self._bits,
                verbose=False,
            )
        if segments:
            return [self._outlined(*result.undecoded) for result in results]
        return [returned.from_results(result, self.size_xy, min_score) for result in results]

    def _outlined(self, rows: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
        found = from_rows(rows[:, :6])
        found["box"] = found["box"].clip(0, np.tile(self.size_xy, 2))
        masks.from_prototypes(found, rows[:, 6:], prototypes, self.size_xy)
        return found
