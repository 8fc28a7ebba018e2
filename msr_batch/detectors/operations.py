"""What an ONNX model costs, from its operations: unlike a clock, they give every run the same plan."""

from collections.abc import Mapping
from math import prod

import onnx

# Milliseconds of one core with AVX-512, for each multiplication and for each value that a layer writes.
_MULTIPLICATION, _VALUE = 7.3e-9, 0.67e-6


def reference_ms(model: bytes, input_shapes: Mapping[str, tuple[int, ...]]) -> float | None:
    """For one call with these shapes. None if it has no layers whose size can be worked out."""
    loaded = onnx.load_from_string(model)
    del loaded.graph.value_info[:]
    for port in (port for port in loaded.graph.input if port.name in input_shapes):
        for side, length in zip(port.type.tensor_type.shape.dim, input_shapes[port.name], strict=True):
            side.dim_value = length
    graph = onnx.shape_inference.infer_shapes(loaded, data_prop=True).graph
    shapes = {each.name: list(each.dims) for each in graph.initializer}
    for each in (*graph.value_info, *graph.output):
        shapes[each.name] = [side.dim_value for side in each.type.tensor_type.shape.dim]
    costs = []
    for node in (node for node in graph.node if node.op_type in ("Conv", "MatMul")):
        weights, values = shapes.get(node.input[1], [0, 0]), prod(shapes.get(node.output[0]) or [0])
        depth = prod(weights[1:]) if node.op_type == "Conv" else prod(weights[-2:-1])
        costs.append(values * (depth * _MULTIPLICATION + _VALUE))
    return sum(costs) if 2 * sum(map(bool, costs)) > len(costs) else None
