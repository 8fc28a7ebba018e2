"""Detector back ends, and the choice of one from the user's SPEC."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msr_batch import storage
from msr_batch.detectors import function
from msr_batch.detectors.cfar import Cfar
from msr_batch.detectors.protocol import DEFAULT_SIZE, Recipe
from msr_batch.digest import digest
from msr_batch.errors import DetectorError, without_secrets

_BUILT_IN = {"cfar": Cfar}


def find_detector(spec: str | Callable[..., Any], size: int | None, merge_iou: float) -> Recipe:
    size_xy = (size or DEFAULT_SIZE,) * 2
    if callable(spec):
        return function.from_callable(spec, size_xy)
    if spec in _BUILT_IN:
        return Recipe(spec, digest(spec, size_xy), partial(_BUILT_IN[spec], size_xy))
    name = without_secrets(spec)
    if name.lower().endswith(".onnx"):
        from msr_batch.detectors.onnx import OnnxDetector  # only its users wait for onnxruntime

        model = _read(spec)
        return Recipe(
            name, digest(model, size, merge_iou), partial(OnnxDetector, name, model, size, merge_iou)
        )
    module, _, attribute = spec.rpartition(":")
    if module.lower().endswith(".py"):
        return function.from_file(storage.absolute(module), _read(module), attribute, size_xy)
    if module and all(part.isidentifier() for part in (*module.split("."), attribute)):
        return function.from_module(module, attribute, size_xy)
    raise DetectorError(
        f"unknown detector {spec}: give model.onnx, file.py:function, package.module:function, "
        f"or a built-in one ({', '.join(_BUILT_IN)})"
    )


def _read(path: str) -> bytes:
    try:
        return storage.read_bytes(storage.absolute(path))
    except FileNotFoundError:
        raise DetectorError(f"cannot open the detector {path}: no such file") from None
    except Exception as error:
        raise DetectorError(f"cannot open the detector {path}: {error}") from None
