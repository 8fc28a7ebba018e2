"""ONNX models, on onnxruntime."""

import ast
import json
from contextlib import suppress
from functools import cache
from typing import Any, Self

import cv2
import numpy as np

from msr_batch.config import DetectorOptions
from msr_batch.detectors.answers import Inspector
from msr_batch.detectors.batching import Batching
from msr_batch.detectors.extras import find_extras
from msr_batch.detectors.layouts import LAYOUTS, Decoder, choose_layout, named_layout
from msr_batch.detectors.pixels import Pixels, arranged
from msr_batch.detectors.protocol import DEFAULT_SIZE, CanvasDetector, input_size, numbered
from msr_batch.detectors.thresholds import with_open_thresholds
from msr_batch.errors import DetectorError, explained
from msr_batch.runtime import session

_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(uint8)": np.uint8}
_FEWEST_CAP, _USUAL_CAP = 10, 100
_COCO_IDS = 91


def _open(model: bytes, device: str) -> tuple[Any, str]:
    if device == "mps":
        raise ValueError("--device mps is for PyTorch models: give the .pt file, or leave it out")
    if device != "auto":
        return session(model, device), device
    with suppress(ValueError):  # there is no GPU that it can use
        return session(model, "cuda"), "cuda"
    return session(model), "cpu"


def _names(metadata: dict[str, str]) -> dict[int, str]:
    """Where RF-DETR writes them, or where Ultralytics does."""
    of_rfdetr = json.loads(metadata.get("rfdetr_inference", "{}")).get("class_id_to_name")
    return numbered(of_rfdetr or ast.literal_eval(metadata.get("names", "{}")))


class OnnxDetector(CanvasDetector):
    takes_raw = suits_threads = is_open = True
    _is_copy = False
    libraries = ("numpy", "cv2", "onnxruntime")

    def __init__(self, name: str, model: bytes, options: DetectorOptions) -> None:
        self._name = name
        model, self._thresholds = with_open_thresholds(model)
        built_in = (round(value.item(), 4) for value in self._thresholds.values())
        self.min_score = max([self.min_score, *built_in])
        self.model, (self._session, self.device) = model, _open(model, options.device)
        metadata = self._session.get_modelmeta().custom_metadata_map
        self.labels = _names(metadata)
        self._describe_inputs(options, metadata)
        self._describe_outputs(options, metadata)
        self._describe_pixels(options)
        self._inspector = Inspector(self.size_xy, sure_from=CanvasDetector.min_score)
        self._batching = Batching(self._detect)
        self.takes_any_size &= not self._decoder.layout.capped  # a larger input would reach the cap sooner

    def resized(self, size_xy: tuple[int, int]) -> Self:
        other = super().resized(size_xy)
        other._batching = Batching(other._detect)
        other._inspector = Inspector(size_xy, sure_from=CanvasDetector.min_score)
        return other

    def fast_copy(self, size_xy: tuple[int, int], ranges: Any) -> Self:
        """In int8 if it is given the `ranges` of its tensors, and else in bfloat16."""
        from msr_batch.detectors.low_precision import Session  # slow to import

        other = self.resized(size_xy)
        other._session, other._is_copy = Session(self.model, ranges, self._pixels), True
        return other

    def counted_ms(self) -> float | None:
        from msr_batch.detectors.operations import reference_ms  # slow to import

        shapes = {self._input.name: arranged(self._blank(), "NCHW", self._pixels.axes).shape}
        return reference_ms(self.model, shapes) if self.device == "cpu" else None

    def inputs_for(self, canvas: np.ndarray) -> dict[str, np.ndarray]:
        return self._inputs(self._prepared(canvas[None]), 0.1)

    def _describe_inputs(self, options: DetectorOptions, metadata: dict[str, str]) -> None:
        inputs = (each for each in self._session.get_inputs() if each.name not in self._thresholds)
        self._input, *self._sizes = sorted(inputs, key=lambda each: -len(each.shape))
        shape = [side if isinstance(side, int) else None for side in self._input.shape]
        if len(self._sizes) > 1 or len(shape) not in (3, 4) or self._input.type not in _INPUT_TYPES:
            taken = f"{self._input.type} of {self._input.shape}" + " and more" * (len(self._sizes) > 1)
            raise ValueError(f"it must take an image or a batch of them, in floats or uint8, not {taken}")
        self._pixels = Pixels(self._input.name, ("NHWC" if (shape[-1] or 9) <= 4 else "NCHW")[-len(shape) :])
        sides = {"N": 1, **dict(zip(self._pixels.axes, shape, strict=True))}
        self._fixed_batch, bands, height, width = (sides[axis] for axis in "NCHW")
        self._bands, self.takes_any_size = bands or 3, not (height or width)
        self.channels = None if self._bands == 1 else self._bands
        self.defaults = {} if self._bands in (1, 3) else {"bands": "all"}
        trained = np.broadcast_to(ast.literal_eval(metadata.get("imgsz", "0")) or DEFAULT_SIZE, 2).tolist()
        asked = input_size(options, (trained[1], trained[0]))
        self.size_xy = (width or asked[0], height or asked[1])
        if options.input_size and self.size_xy != asked:
            raise ValueError(f"its input is fixed at {width} x {height} px, so --input-size cannot differ")

    def _describe_outputs(self, options: DetectorOptions, metadata: dict[str, str]) -> None:
        ports = self._session.get_outputs()
        named, self._joined = named_layout(ports, bool(self._sizes))
        self._outputs, self._is_single = self._joined, named == "torchvision"
        if self._is_single:  # whatever its input allows, it answers for the first image only
            self._fixed_batch = 1
        probe = cache(lambda: self._run(self._blank())[0])
        others = {each.name: each.shape for each in ports}
        [sides, *_] = [others.pop(name) for name in self._joined]
        if varies := self._is_single or not sides or not all(isinstance(side, int) for side in sides[1:]):
            sides = [*probe().shape[:-1], probe().shape[-1] - (named == "mmdeploy")]  # less its labels
        self._layout_name = choose_layout(
            options.layout, named, tuple(sides), self.size_xy, len(self.labels), metadata, probe
        )
        layout = LAYOUTS[self._layout_name]
        values = sides[2 - layout.in_columns]  # of each box
        spare = values - (layout.beside_classes + (len(self.labels) or 1) if layout.beside_classes else 6)
        extras = find_extras(self._layout_name, others, spare, metadata)
        self._outputs = self._joined + ([extras.output] if extras and extras.output else [])
        self._decoder = Decoder(layout, len(self.labels), options.merge_iou, extras)
        if layout.beside_classes and not self.labels:
            self.class_count = values - layout.beside_classes - (extras.tail if extras else 0)
        self.counts_from_one = self._is_single or (named == "rfdetr" and ports[1].shape[-1:] == [_COCO_IDS])
        if layout.capped:
            # A list that is only as long as it need be hides its cap. Too low a guess costs only time.
            hidden = self._is_single or (varies and sides[1] < _FEWEST_CAP)
            self.most_boxes = _USUAL_CAP if hidden else sides[1]

    def _describe_pixels(self, options: DetectorOptions) -> None:
        layout, scale = self._decoder.layout, self._decoder.layout.pixel_scale
        self._pixels = self._pixels._replace(is_bgr=(options.channel_order or layout.channel_order) == "bgr")
        if _INPUT_TYPES[self._input.type] is np.uint8:
            if options.mean or options.std or options.pixel_scale:
                raise ValueError(
                    "it takes uint8 pixels as they are; leave out --pixel-scale, --mean and --std"
                )
            self.takes_raw = False
            return
        mean, std = options.mean or layout.mean, options.std or layout.std
        if {len(each) for each in (mean, std) if each} - {1, self._bands}:
            raise ValueError(f"--mean and --std take one number, or one for each of its {self._bands} bands")
        if self._layout_name == "mmdeploy":
            if not (std or options.pixel_scale) or (self._bands == 3 and not options.channel_order):
                raise ValueError(
                    "an MMDeploy export does not say what pixels it takes; give --channel-order, --mean and "
                    "--std as in the Normalize step of its pipeline.json, such as "
                    "--channel-order rgb --mean 123.675,116.28,103.53 --std 58.395,57.12,57.375"
                )
            scale = 1 if std and max(std) >= 1 else scale  # its own settings are in grey levels
        self._pixels = self._pixels._replace(scale=float(options.pixel_scale or scale), mean=mean, std=std)

    def detect(self, canvases: np.ndarray, min_score: float) -> list[np.ndarray]:
        if not (step := self._fixed_batch):
            return self._batching.detect(canvases, min_score)
        parts = (canvases[start : start + step] for start in range(0, len(canvases), step))
        return [rows for part in parts for rows in self._detect(part, min_score)]

    def _detect(self, canvases: np.ndarray, min_score: float) -> list[np.ndarray]:
        with explained(DetectorError, f"the model {self._name} failed"):
            outputs = self._run(self._prepared(canvases), min_score)
        try:
            return [
                self._inspector.passed(self._decoder.decode(each, self.size_xy, min_score))
                for *each, _ in zip(*outputs, canvases, strict=False)  # a fixed batch is padded
            ]
        except ValueError as error:
            raise DetectorError(
                f"the model {self._name}, read in the layout {self._layout_name}, returned {error}"
            ) from None

    def _prepared(self, canvases: np.ndarray) -> np.ndarray:
        if self._bands == 1 and canvases.shape[3] == 3:
            canvases = np.stack([cv2.cvtColor(canvas, cv2.COLOR_RGB2GRAY) for canvas in canvases])[..., None]
        if missing := (self._fixed_batch or len(canvases)) - len(canvases):
            canvases = np.pad(canvases, ((0, missing), (0, 0), (0, 0), (0, 0)))
        return canvases if self._is_copy else self._pixels.scaled(canvases)

    def _blank(self) -> np.ndarray:
        return np.zeros((self._fixed_batch or 1, self._bands, *self.size_xy[::-1]), np.float32)

    def _inputs(self, batch: np.ndarray, min_score: float) -> dict[str, np.ndarray]:
        if self._is_copy:
            image = arranged(batch, "NHWC", self._pixels.canvas_axes)
        else:
            image = np.ascontiguousarray(
                arranged(batch, "NCHW", self._pixels.axes), _INPUT_TYPES[self._input.type]
            )
        inputs: dict[str, Any] = {self._input.name: image}
        for name, value in self._thresholds.items():
            inputs[name] = np.full_like(value, min(value.item(), min_score))
        if self._sizes:
            inputs[self._sizes[0].name] = np.tile(np.array(self.size_xy, np.int64), (len(batch), 1))
        return inputs

    def _run(self, batch: np.ndarray, min_score: float = 1) -> list[np.ndarray]:
        """The boxes as one array, and then the output of its extras. Each starts with the batch."""
        outputs = self._session.run(self._outputs, self._inputs(batch, min_score))
        outputs, joined = [each[None] for each in outputs] if self._is_single else outputs, len(self._joined)
        return [np.dstack(outputs[:joined]) if joined > 1 else outputs[0], *outputs[joined:]]
