"""What a detector back end provides."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from msr_batch.config import DetectorOptions
from msr_batch.digest import digest
from msr_batch.options import pair

if TYPE_CHECKING:
    from msr_batch.detectors.onnx import OnnxDetector

DEFAULT_SIZE = 640


class Detector:
    size_xy: tuple[int, int]  # of its input
    device = "cpu"  # where it was loaded, which settles --device auto
    min_score = 0.25  # the usual threshold for this kind of detector
    score_range = (0.0, 1.0)
    labels: Mapping[int, str] = MappingProxyType({})  # a class that is not here is labelled by its number
    class_count: int | None = None  # where a model with no names shows it
    counts_from_one = False  # if trained on COCO, its classes are that data set's category ids
    channels: int | None = 3  # None for any number
    takes_raw = False  # whether it can take values that are not 8-bit
    suits_threads = False  # whether several threads can run it at once, each on a core
    defaults: Mapping[str, Any] = MappingProxyType({})  # settings that suit it
    libraries: tuple[str, ...] = ("numpy", "cv2")  # that work out its answers

    def counted_ms(self) -> float | None:
        """What one input costs a usual core, if that can be told without a clock."""
        return None

    def depends_on(self) -> Any:
        """What its answers depend on, besides the file or the name that the user gave."""
        return [import_module(name).__version__ for name in self.libraries]


class CanvasDetector(Detector, ABC):
    most_boxes: int | None = None  # that it can give for one input
    is_open = False  # whether a fast copy can be made of it
    has_float16 = False  # for a GPU
    takes_any_size = False

    def in_float16(self) -> Self:
        raise NotImplementedError

    def exported(self) -> bytes:
        """As an ONNX model, from which a fast copy can be made. Empty if it is one already."""
        return b""

    def resized(self, size_xy: tuple[int, int]) -> Self:
        other = copy.copy(self)
        other.size_xy = size_xy
        return other

    @abstractmethod
    def detect(self, canvases: np.ndarray, min_score: float) -> list[np.ndarray]:
        """From (n, y, x, band): for each canvas, an array of `PREDICTION`."""


class WindowDetector(Detector, ABC):
    """Judges windows of its input's size, one by one."""

    stride_xy: tuple[int, int]
    inset_xy = (0.0, 0.0)  # from each side of a window to the object that it shows

    @abstractmethod
    def classify(self, pixels: np.ndarray, wanted: np.ndarray, min_score: float) -> np.ndarray:
        """Rows of column, row, score and class, for the `wanted` windows (row, column) that reach the score.

        `pixels` holds all the windows, and one stride more on every side. Rows for others are dropped.
        """


@dataclass(frozen=True)
class Recipe:
    """All that a worker with no shared disk needs to load a detector."""

    name: str
    fingerprint: str  # tells one detector from another; profiles store it, so its value must not change
    make: Callable[[DetectorOptions], Detector]
    options: DetectorOptions
    contents: str = ""  # changes when the detector's answers may; see `with_contents`

    def with_contents(self, loaded: Detector) -> Recipe:
        """Only loading shows which code, weights and libraries it uses."""
        return replace(self, contents=digest(self.fingerprint, loaded.depends_on()))

    def copied(self, exact: Detector, exported: bytes) -> OnnxDetector:
        """The ONNX detector that a fast copy is made from."""
        from msr_batch.detectors.onnx import OnnxDetector

        return exact if isinstance(exact, OnnxDetector) else OnnxDetector(self.name, exported, self.options)

    def load(self, device: str | None = None) -> Detector:
        return self.make(self.options.model_copy(update={"device": device or self.options.device}))


def input_size(options: DetectorOptions, default: int | tuple[int, int] = DEFAULT_SIZE) -> tuple[int, int]:
    return pair(options.input_size or default)


def numbered(names: Any) -> dict[int, str]:
    """The names of classes, from a list or a mapping."""
    pairs = names.items() if isinstance(names, Mapping) else enumerate(names)
    return {int(number): str(name) for number, name in pairs}
