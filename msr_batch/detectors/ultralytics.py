"""Ultralytics `.pt` files, through that library."""

import io
import logging
import os
import threading
from contextlib import redirect_stdout
from pathlib import Path
from typing import Self

import numpy as np

from msr_batch.config import DetectorOptions
from msr_batch.detections import boxes
from msr_batch.detections.predictions import from_rows
from msr_batch.detectors.batching import Batching
from msr_batch.detectors.opencv import as_file
from msr_batch.detectors.protocol import DEFAULT_SIZE, CanvasDetector, input_size
from msr_batch.detectors.pytorch import check_device, extra, use_one_core
from msr_batch.errors import DetectorError, explained


class UltralyticsDetector(CanvasDetector):
    most_boxes = 300  # some heads give no more, whatever they are asked for
    libraries, is_open = ("torch", "ultralytics"), True

    def __init__(self, name: str, model: bytes, options: DetectorOptions) -> None:
        os.environ.setdefault("YOLO_AUTOINSTALL", "false")
        os.environ.setdefault("YOLO_OFFLINE", "true")  # which also stops its telemetry
        library = extra("ultralytics", "ultralytics")
        check_device(options.device)
        with as_file(model, ".pt") as path:
            self._model = library.YOLO(path, verbose=False)
        if self._model.task == "classify":
            raise ValueError("it classifies images, and gives no boxes")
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
        with self._lock, explained(DetectorError, f"the model {self._name} failed"):
            use_one_core()
            results = self._model.predict(
                [np.ascontiguousarray(canvas[..., ::-1]) for canvas in canvases],  # it takes arrays as BGR
                imgsz=self.size_xy[::-1],
                conf=min_score,
                iou=self._options.merge_iou,
                max_det=self.most_boxes,
                device=self._options.device,
                verbose=False,
            )
        if self._model.task != "obb":
            return [from_rows(result.boxes.data.cpu().numpy()) for result in results]
        found = (result.obb.data.cpu().numpy().astype(float) for result in results)
        return [from_rows(np.c_[boxes.from_centres(rows), rows[:, 5:7], rows[:, 4]]) for rows in found]
