"""Tiny ONNX models."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def write_yolo(path, side=256, batch="batch", names="{0: 'red', 1: 'blue'}"):
    """Raw YOLOv8. Each 16 px cell is an anchor, whose class scores are its mean red and its mean blue."""
    y, x = np.mgrid[8:side:16, 8:side:16].reshape(2, 1, -1)
    anchors = np.stack([x, y, x * 0 + 16, y * 0 + 16], axis=1).astype(np.float32)
    constants = {"anchors": anchors, "colours": np.array([0, 2]), "flat": np.array([0, 2, -1])}
    constants |= {"first": np.array([0, 0, 0, 0]), "zero": np.float32(0)}
    nodes = [
        helper.make_node("AveragePool", ["images"], ["means"], kernel_shape=[16, 16], strides=[16, 16]),
        helper.make_node("Gather", ["means", "colours"], ["two"], axis=1),
        helper.make_node("Reshape", ["two", "flat"], ["scores"]),
        helper.make_node("Gather", ["scores", "first"], ["four"], axis=1),
        helper.make_node("Mul", ["four", "zero"], ["zeros"]),
        helper.make_node("Add", ["zeros", "anchors"], ["boxes"]),
        helper.make_node("Concat", ["boxes", "scores"], ["output0"], axis=1),
    ]
    graph = helper.make_graph(
        nodes,
        "cells",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, [batch, 3, side, side])],
        [helper.make_tensor_value_info("output0", TensorProto.FLOAT, [batch, 6, anchors.shape[2]])],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    return _save(path, graph, {"names": names})


def write_fixed(path, outputs, takes_sizes=False, **metadata):
    """Gives these outputs, each (1, ...), for a 64 px input."""
    nodes = [
        helper.make_node("Constant", [], [name], value=numpy_helper.from_array(value))
        for name, value in outputs.items()
    ]
    inputs = [helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, 64, 64])]
    inputs += [helper.make_tensor_value_info("orig_target_sizes", TensorProto.INT64, [1, 2])] * takes_sizes
    results = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in outputs.items()
    ]
    return _save(path, helper.make_graph(nodes, "fixed", inputs, results), metadata)


def write_echo(path):
    """End to end: one box, whose corners are the first pixel's three values as the model got them."""
    constants = {
        "starts": [0, 0],
        "ends": [1, 1],
        "axes": [2, 3],
        "shape": [1, 1, 3],
        "rest": np.float32([[[999, 1, 0]]]),
    }
    nodes = [
        helper.make_node("Slice", ["images", "starts", "ends", "axes"], ["pixel"]),
        helper.make_node("Reshape", ["pixel", "shape"], ["values"]),
        helper.make_node("Concat", ["values", "rest"], ["output0"], axis=2),
    ]
    ends = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in (("images", [1, 3, 64, 64]), ("output0", [1, 1, 6]))
    ]
    initial = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    return _save(path, helper.make_graph(nodes, "echo", ends[:1], ends[1:], initial), {"end2end": "True"})


def _save(path, graph, metadata):
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata)
    path.write_bytes(model.SerializeToString())
    return path
