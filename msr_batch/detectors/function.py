"""A Python function as a detector of boxes or, given a stride, as a classifier of windows."""

import copy
import importlib
import inspect
import io
import pickletools
import sys
import types
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from msr_batch.config import DetectorOptions
from msr_batch.detectors import returned
from msr_batch.detectors.answers import Inspector
from msr_batch.detectors.dependencies import Dependencies, watching
from msr_batch.detectors.protocol import CanvasDetector, Detector, WindowDetector, input_size, numbered
from msr_batch.digest import digest
from msr_batch.errors import DetectorError
from msr_batch.options import pair

_BATCH = 16
_STATED = ("input_size", "stride")
_Found = tuple[Any, Dependencies]
Choice = tuple[str, Callable[[DetectorOptions], Detector], Any]


class _Function(Detector):
    min_score, score_range, channels, takes_raw = 0.0, (-np.inf, np.inf), None, True

    def __init__(self, name: str, function: Any, uses: Dependencies, options: DetectorOptions) -> None:
        self._name, self._function, self._uses, self.size_xy = name, function, uses, input_size(options)
        self.labels = numbered(getattr(function, "labels", {}))
        self.defaults = {"stretch": "none", "bands": "all"} if getattr(function, "raw", False) else {}
        if hasattr(function, "bands"):
            self.defaults |= {"bands": function.bands}
        self._is_batched = getattr(function, "batched", False) is True
        self._batch_size = options.batch_size or _BATCH
        if self._is_batched:
            self.defaults = {**self.defaults, "batch_size": _BATCH}

    def _answers(self, images: Sequence[np.ndarray] | np.ndarray) -> list[Any]:
        if not self._is_batched:
            return [self._function(image) for image in images]
        answers = []
        for start in range(0, len(images), self._batch_size):
            batch = np.asarray(images[start : start + self._batch_size])
            answers += (more := list(self._function(batch)))
            if len(more) != len(batch):
                raise ValueError(f"it gave {len(more)} answers for a batch of {len(batch)}")
        return answers

    def depends_on(self) -> Any:
        return super().depends_on(), self._uses.contents()


class FunctionDetector(_Function, CanvasDetector):
    def __init__(self, name: str, function: Any, uses: Dependencies, options: DetectorOptions) -> None:
        super().__init__(name, function, uses, options)
        self.most_boxes, self._inspector = getattr(function, "most_boxes", None), Inspector(self.size_xy)
        self._takes_bgr = False

    def detect(self, canvases: np.ndarray, min_score: float) -> list[np.ndarray]:
        shown = np.ascontiguousarray(canvases[..., ::-1]) if self._takes_bgr else canvases
        with _user_code(f"the detector {self._name} failed"):
            answers = [returned.unwrapped(answer) for answer in self._answers(shown)]
        if shown is canvases and any(map(_was_taken_for_bgr, canvases, answers, strict=True)):
            self._takes_bgr = True
            return self.detect(canvases, min_score)
        if not hasattr(self._function, "most_boxes"):
            self.most_boxes = self.most_boxes or returned.usual_cap(answers[0])
        try:
            found = [returned.read(answer, self.size_xy, min_score) for answer in answers]
        except ValueError as error:
            raise DetectorError(f"the detector {self._name} {error}") from None
        try:
            return [self._inspector.passed(each) for each in found]
        except ValueError as error:
            raise DetectorError(f"the detector {self._name} returned {error}") from None


def _was_taken_for_bgr(rgb: np.ndarray, answer: Any) -> bool:
    """Ultralytics takes any array for BGR. Its answer shows whether the function passed ours straight on."""
    if not returned.is_results(answer) or rgb.shape[2] != 3:
        return False
    return np.array_equal(answer.orig_img, rgb) and not np.array_equal(rgb[..., 0], rgb[..., 2])


class FunctionClassifier(_Function, WindowDetector):
    min_score = 0.5

    def __init__(self, name: str, function: Any, uses: Dependencies, options: DetectorOptions) -> None:
        super().__init__(name, function, uses, options)
        if not options.input_size or not options.stride:
            raise ValueError("a per-window classifier needs --input-size, the size of its window")
        self.stride_xy = pair(options.stride)
        self.defaults = {**self.defaults, "merge_iou": 0.3}

    def classify(self, pixels: np.ndarray, wanted: np.ndarray, min_score: float) -> np.ndarray:
        places, (width, height) = np.argwhere(wanted)[:, ::-1], self.size_xy
        with _user_code(f"the classifier {self._name} failed"):
            corners = ((places + 1) * self.stride_xy).tolist()
            windows = [pixels[y : y + height, x : x + width] for x, y in corners]
            answers = (
                self._answers(windows) if self._is_batched else [self._function(w.copy()) for w in windows]
            )
        with _user_code(f"the classifier {self._name} must return a score, or one for each class"):
            scores = np.array(answers, float)
            if scores.ndim > 2 or not np.isfinite(scores).all():
                raise ValueError(f"it returned {answers[0]!r:.80}")
            scores = scores.reshape(len(places), -1)
            rows = np.column_stack([places, scores.max(axis=1), scores.argmax(axis=1)])
        return rows[rows[:, 2] >= min_score]


def _load(name: str, find: Callable[[], _Found], options: DetectorOptions) -> Detector:
    with _user_code(f"cannot load the detector {name}"):
        function, uses = find()
        inspect.signature(function).bind("an image")
    if returned.is_ultralytics_model(function):
        raise ValueError("it is an Ultralytics model, not a function; give its .pt file")
    stated = {key: value for key in _STATED if isinstance(value := getattr(function, key, None), tuple)}
    options = options.with_defaults(stated)
    if options.device not in ("cpu", "auto"):
        raise ValueError("a function chooses its own device; --resource runs it on the workers that have one")
    return (FunctionClassifier if options.stride else FunctionDetector)(name, function, uses, options)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """An Ultralytics model that has been tried holds a lock, in a part that it makes again."""
        if not (returned.is_ultralytics_model(value) and value.predictor):
            return super().reducer_override(value)
        fresh = copy.copy(value)
        fresh.predictor = None
        return fresh.__reduce_ex__(cloudpickle.DEFAULT_PROTOCOL)


def from_callable(function: Callable[..., Any]) -> Choice:
    name = getattr(function, "__name__", type(function).__name__)
    with _user_code(f"cannot send the detector {name} to the workers"):
        _Pickler(file := io.BytesIO()).dump(function)
    pickled = file.getvalue()
    module = getattr(function, "__module__", None) or ""
    return _choice(name, partial(_unpickle, pickled), pickled, _module_code(module))


def from_file(path: str, code: bytes, attribute: str) -> Choice:
    return _choice(f"{path}:{attribute}", partial(_run_file, path, code, attribute), code)


def from_module(module: str, attribute: str) -> Choice:
    name, find = f"{module}:{attribute}", partial(_import, module, attribute, str(Path.cwd()))
    with _user_code(f"cannot load the detector {name}"):
        find()
    return _choice(name, find, _module_code(module))


def _choice(name: str, find: Callable[[], _Found], *code: bytes) -> Choice:
    return name, partial(_load, name, find), (name, *code)


def _module_code(module: str) -> bytes:
    path = getattr(sys.modules.get(module), "__file__", None)
    return Path(path).read_bytes() if path and Path(path).is_file() else b""


def _run_file(path: str, code: bytes, attribute: str) -> _Found:
    module = types.ModuleType(f"msr_batch_detector_{uuid.uuid4().hex}")
    module.__file__ = path
    sys.modules[module.__name__] = module  # dataclasses and pickle look their module up
    with watching(path, str(Path(path).parent)) as uses:
        exec(compile(code, path, "exec"), module.__dict__)
        uses.add_source(code, Path(path).parent)
    if not hasattr(module, attribute):
        raise AttributeError(f"the file defines no {attribute}")
    return getattr(module, attribute), uses


def _import(module: str, attribute: str, folder: str) -> _Found:
    with watching(f"{folder}:{module}", folder) as uses:
        function = attrgetter(attribute)(importlib.import_module(module))
        uses.add_modules([module])
    return function, uses


def _unpickle(pickled: bytes) -> _Found:
    """The pickle holds a closure's values, but of modules and files only the names."""
    words = {word for _, word, _ in pickletools.genops(pickled) if isinstance(word, str)}
    with watching(digest(pickled)) as uses:
        function = cloudpickle.loads(pickled)
        uses.add_modules(words & set(sys.modules))
        for word in words:
            uses.add_weights(word, Path.cwd())
    return function, uses


@contextmanager
def _user_code(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise DetectorError(f"{what}: {type(error).__name__}: {error}") from error
