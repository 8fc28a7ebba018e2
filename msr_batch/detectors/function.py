"""A Python function as a detector."""

import importlib
import inspect
import sys
import types
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from msr_batch.detectors.protocol import Recipe
from msr_batch.digest import digest
from msr_batch.errors import DetectorError

_ROW = "rows of six numbers: x_min, y_min, x_max, y_max, score, class"


class FunctionDetector:
    min_score, max_score = 0.0, np.inf

    def __init__(self, name: str, find: Callable[[], Any], size_xy: tuple[int, int]) -> None:
        self._name = name
        self.size_xy = size_xy
        with _user_code(f"cannot load the detector {name}"):
            self._function = find()
            inspect.signature(self._function).bind("an image")
        names = getattr(self._function, "labels", {})
        self.labels = dict(names if isinstance(names, Mapping) else enumerate(names))

    def detect(self, canvases: np.ndarray, min_score: float) -> list[np.ndarray]:
        with _user_code(f"the detector {self._name} failed"):
            answers = [self._function(canvas) for canvas in canvases]
        return [rows[rows[:, 4] >= min_score] for rows in map(self._checked, answers)]

    def _checked(self, answer: Any) -> np.ndarray:
        try:
            rows = np.asarray(list(answer) if isinstance(answer, Iterator) else answer, float)
        except (TypeError, ValueError):
            rows = np.array(np.nan)
        if not rows.size:
            return np.empty((0, 6))
        if rows.ndim != 2 or rows.shape[1] != 6 or not np.isfinite(rows).all() or (rows[:, 5] % 1).any():
            raise DetectorError(f"the detector {self._name} must return {_ROW}, not {answer!r:.80}")
        if (backwards := (rows[:, 2:4] < rows[:, :2]).any(axis=1)).any():
            raise DetectorError(
                f"the detector {self._name} returned a box that ends before it starts, "
                f"{rows[backwards][0, :4].tolist()}; it must return {_ROW}"
            )
        return rows


def from_callable(function: Callable[..., Any], size_xy: tuple[int, int]) -> Recipe:
    name = getattr(function, "__name__", type(function).__name__)
    with _user_code(f"cannot send the detector {name} to the workers"):
        pickled = cloudpickle.dumps(function)
    code = _module_code(getattr(function, "__module__", ""))
    return _recipe(name, partial(cloudpickle.loads, pickled), size_xy, pickled, code)


def from_file(path: str, code: bytes, attribute: str, size_xy: tuple[int, int]) -> Recipe:
    return _recipe(f"{path}:{attribute}", partial(_run_file, path, code, attribute), size_xy, code)


def from_module(module: str, attribute: str, size_xy: tuple[int, int]) -> Recipe:
    name, find = f"{module}:{attribute}", partial(_import, module, attribute, str(Path.cwd()))
    with _user_code(f"cannot load the detector {name}"):
        find()
    return _recipe(name, find, size_xy, _module_code(module))


def _recipe(name: str, find: Callable[[], Any], size_xy: tuple[int, int], *code: bytes) -> Recipe:
    return Recipe(name, digest(name, size_xy, *code), partial(FunctionDetector, name, find, size_xy))


def _module_code(module: str) -> bytes:
    path = getattr(sys.modules.get(module), "__file__", None)
    return Path(path).read_bytes() if path and Path(path).is_file() else b""


def _run_file(path: str, code: bytes, attribute: str) -> Any:
    _allow_imports_from(str(Path(path).parent))
    module = types.ModuleType(f"msr_batch_detector_{uuid.uuid4().hex}")
    module.__file__ = path
    sys.modules[module.__name__] = module  # dataclasses and pickle look their module up
    exec(compile(code, path, "exec"), module.__dict__)
    if not hasattr(module, attribute):
        raise AttributeError(f"the file defines no {attribute}")
    return getattr(module, attribute)


def _import(module: str, attribute: str, folder: str) -> Any:
    _allow_imports_from(folder)
    return getattr(importlib.import_module(module), attribute)


def _allow_imports_from(folder: str) -> None:
    if folder not in sys.path:
        sys.path.append(folder)


@contextmanager
def _user_code(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise DetectorError(f"{what}: {type(error).__name__}: {error}") from error
