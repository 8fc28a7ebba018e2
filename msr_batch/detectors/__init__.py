"""Detector back ends, and the choice of one from the user's SPEC. Each is imported when it is chosen."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

from msr_batch import storage
from msr_batch.config import DetectorOptions
from msr_batch.detectors import function
from msr_batch.detectors.external_weights import with_weights
from msr_batch.detectors.protocol import Detector, Recipe
from msr_batch.detectors.returned import is_ultralytics_model
from msr_batch.digest import digest
from msr_batch.errors import DetectorError, explained
from msr_batch.locations import shown
from msr_batch.options import flag, suggestion

_PLUGINS = "msr_batch.detectors"
_BUILT_IN = {"cfar": "cfar:Cfar", "hog": "hog:Hog", "cascade": "cascade:Cascade"}
_BY_SUFFIX = {
    ".onnx": "onnx:OnnxDetector",
    ".pt": "ultralytics:UltralyticsDetector",
    ".xml": "cascade:Cascade",
}
_SHAPING = {"input_size", "stride", "merge_iou", "layout", "channel_order", "pixel_scale", "mean", "std"}
_PASSED = {"device", "batch_size", "names"}
_ONNX_ONLY = ("layout", "channel_order", "pixel_scale", "mean", "std")


def find_detector(spec: str | Callable[..., Any], settings: DetectorOptions) -> Recipe:
    given = {name: value for name in _SHAPING | _PASSED if (value := getattr(settings, name))}
    options = DetectorOptions(**given)
    name, make, content = _choose(spec)
    if not name.lower().endswith(".onnx") and (idle := [key for key in _ONNX_ONLY if getattr(options, key)]):
        raise DetectorError(f"{flag(idle[0])} is for ONNX models, and would do nothing for {name}")
    if options.names and name.startswith("hf:"):  # they may be its prompts
        content = content, options.names
    fingerprint = digest(content, options.model_dump(include=_SHAPING))
    return Recipe(name, fingerprint, partial(_load, name, make), options)


def _load(name: str, make: Callable[[DetectorOptions], Detector], options: DetectorOptions) -> Detector:
    with explained(DetectorError, f"cannot use the model {name}"):
        return make(options)


def _choose(spec: str | Callable[..., Any]) -> tuple[str, Callable[[DetectorOptions], Detector], Any]:
    """Its name, what makes it, and what tells it from others."""
    if is_ultralytics_model(spec):
        from msr_batch.detectors.ultralytics import as_file_or_weights

        name, weights = as_file_or_weights(spec)
        return (name, _maker(_BY_SUFFIX[".pt"], name, weights), weights) if weights else _choose(name)
    if callable(spec):
        return function.from_callable(spec)
    name, (kind, _, argument) = shown(spec), spec.partition(":")
    if kind == "hf" and argument:
        from msr_batch.detectors.huggingface import from_name

        return name, *from_name(argument)
    if kind in _BUILT_IN and not (kind == "cfar" and argument):
        model = _read(argument) if storage.suffix(argument) else argument
        return name, _maker(_BUILT_IN[kind], name, model), (kind, model)
    if storage.suffix(spec) in _BY_SUFFIX:
        model = _read(spec)
        return name, _maker(_BY_SUFFIX[storage.suffix(spec)], name, model), model
    module, _, attribute = spec.rpartition(":")
    if storage.suffix(module) == ".py":
        return function.from_file(shown(storage.absolute(module)), _read(module), attribute)
    if module and all(part.isidentifier() for part in (*module.split("."), attribute)):
        return function.from_module(module, attribute)
    plugins = entry_points(group=_PLUGINS)
    if spec in plugins.names:
        return spec, *function.from_module(plugins[spec].module, plugins[spec].attr)[1:]
    known = [*_BUILT_IN, *plugins.names]
    raise DetectorError(
        f"unknown detector {name}: give model.onnx, model.pt, hf:NAME, file.py:function, "
        f"package.module:function, or one of {', '.join(known)}{suggestion(spec, known)}"
    )


def _maker(back_end: str, name: str, model: bytes | str) -> Callable[[DetectorOptions], Detector]:
    return partial(resolve_name(f"{__name__}.{back_end}"), name, model)


def _read(path: str) -> bytes:
    with explained(DetectorError, f"cannot open the detector {path}", path):
        content = storage.read_bytes(location := storage.absolute(path))
        return with_weights(content, location) if storage.suffix(path) == ".onnx" else content
