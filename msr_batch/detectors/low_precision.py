"""Run an ONNX model in int8 or bfloat16, with OpenVINO."""

import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np

from msr_batch.detectors.pixels import Pixels, arranged

# Importing OpenVINO would report to its makers. Without this package it cannot.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino  # noqa: E402
import openvino.opset13 as operations  # noqa: E402

Inputs = dict[str, np.ndarray]
Ranges = Sequence[Sequence[float]]  # the least and the greatest value of each tensor that becomes 8-bit
_ONE_CORE = {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1, "ENABLE_CPU_PINNING": False}
# These only move values. Rounding before them lets it be done within the convolution that makes the values.
_MOVES = {"MaxPool", "Interpolate", "Split", "VariadicSplit", "StridedSlice", "Slice"}


def has_bfloat16() -> bool:
    return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _has_vnni() -> bool:
    names = {cv2.getHardwareFeatureName(number) for number in range(64) if cv2.checkHardwareSupport(number)}
    return bool(names & {"AVX512VNNI", "AVX_VNNI"})


class Session:
    """Runs as onnxruntime's sessions do. It is in int8 if it is given `ranges`, and else in bfloat16.

    It takes the image as (batch, y, x, band) and scales it itself, which is quicker than NumPy.
    """

    def __init__(self, model: bytes, ranges: Ranges | None, pixels: Pixels) -> None:
        self._model, self._ranges, self._pixels, self._requests = model, ranges, pixels, dict[Any, Any]()

    def run(self, outputs: list[str], inputs: Inputs) -> list[np.ndarray]:
        key = threading.get_ident(), *(value.shape for value in inputs.values())
        if key not in self._requests:
            self._requests[key] = _compiled(
                self._graph_for(inputs), "bf16" if self._ranges is None else "f32"
            )
        results = self._requests[key].infer(inputs, share_inputs=True)
        return [results[name] for name in outputs]

    def _graph_for(self, inputs: Inputs) -> openvino.Model:
        (name, axes, is_bgr, scale, mean, std), ours = self._pixels, self._pixels.canvas_axes
        graph = _graph(self._model, inputs | {name: arranged(inputs[name], ours, axes)})
        if self._ranges is not None:
            _quantise(graph, self._ranges)
        whole = openvino.preprocess.PrePostProcessor(graph)
        image = whole.input(name)
        image.tensor().set_element_type(openvino.Type(inputs[name].dtype)).set_layout(openvino.Layout(ours))
        image.model().set_layout(openvino.Layout(axes))
        steps = image.preprocess().convert_element_type(openvino.Type.f32).scale(scale)
        for values, step in ((mean, steps.mean), (std, steps.scale)):
            if values:
                step(np.broadcast_to(values, inputs[name].shape[-1]).tolist())
        if is_bgr:
            steps.reverse_channels()
        return whole.build()


def calibrate(model: bytes, samples: Sequence[Inputs]) -> list[list[float]]:
    graph, extremes = _graph(model, samples[0]), (operations.reduce_min, operations.reduce_max)
    every_axis = np.arange(4)
    probes = [
        extreme(tensor, every_axis) for tensor in _rounded(_convolutions(graph)) for extreme in extremes
    ]
    if not probes:
        raise ValueError("it has no convolutions")
    request = _compiled(openvino.Model(probes, graph.get_parameters()), "bf16" if has_bfloat16() else "f32")
    seen = np.array([request.infer(sample).to_tuple() for sample in samples], float)
    return np.column_stack([seen[:, ::2].min(axis=0), seen[:, 1::2].max(axis=0)]).tolist()


def _graph(model: bytes, inputs: Inputs) -> openvino.Model:
    """For inputs of just these shapes, which compiles to quicker code."""
    graph = openvino.Core().read_model(model)
    graph.reshape({name: list(value.shape) for name, value in inputs.items()})
    return graph


def _compiled(graph: openvino.Model, precision: str) -> Any:
    settings = _ONE_CORE | {"INFERENCE_PRECISION_HINT": precision}
    return openvino.Core().compile_model(graph, "CPU", settings).create_infer_request()


def _convolutions(graph: openvino.Model) -> list[Any]:
    """All but the last ones, whose small errors would go straight into the boxes and scores."""
    inner, found = set[str](), []
    for node in reversed(graph.get_ordered_ops()):
        kind = node.get_type_name()
        is_convolution = kind in ("Convolution", "GroupConvolution") and _has_weights(node)
        if is_convolution and node.get_name() in inner:
            found.append(node)
        if kind != "ShapeOf" and (is_convolution or node.get_name() in inner):
            inner |= {each.get_node().get_name() for each in node.input_values()}
    return [node for node in found[::-1] if node.get_type_name() == "Convolution"]


def _has_weights(node: Any) -> bool:
    """Of its own. One with a single output is part of decoding the boxes."""
    shape = node.get_input_partial_shape(1)
    return shape.is_static and len(shape) >= 4 and shape.to_shape()[0] > 1


def _rounded(convolutions: list[Any]) -> list[Any]:
    """The tensors that become 8-bit, each once."""

    def sources(tensor: Any) -> Iterator[Any]:
        node = tensor.get_node()
        if node.get_type_name() not in {"Concat", *_MOVES}:
            yield tensor
            return
        for each in node.input_values()[: None if node.get_type_name() == "Concat" else 1]:
            yield from sources(each)

    tensors = (tensor for node in convolutions for tensor in sources(node.input_value(0)))
    return list({(each.get_node().get_name(), each.get_index()): each for each in tensors}.values())


def _quantise(graph: openvino.Model, ranges: Ranges) -> None:
    convolutions = _convolutions(graph)
    for tensor, (low, high) in zip(_rounded(convolutions), ranges, strict=True):
        step = max(high - min(low, 0), 1e-6) / 255
        zero = np.ceil(-min(low, 0) / step)  # a level of its own, since padding is zero
        limits, readers = (
            np.array([-zero * step, (255 - zero) * step], np.float32),
            tensor.get_target_inputs(),
        )
        rounded = operations.fake_quantize(tensor, *limits, *limits, 256)
        for reader in readers:
            reader.replace_source_output(rounded.output(0))
    # Without VNNI, pairs of products are summed in 16 bits, which only weights of 7 bits cannot overflow.
    room = 1 if _has_vnni() else 127 / 63
    for node in convolutions:
        weights = node.input_value(1)
        most = room * np.abs(weights.get_node().get_data()).max(axis=(1, 2, 3), keepdims=True) + np.float32(
            1e-9
        )
        node.input(1).replace_source_output(
            operations.fake_quantize(weights, -most, most, -most, most, 255).output(0)
        )
    graph.validate_nodes_and_infer_types()
