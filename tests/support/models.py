"""A tiny ONNX model in the raw YOLOv8 layout."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def write_yolo(path, side=256, batch="batch", names="{0: 'red', 1: 'blue'}"):
    """Each 16 px cell is an anchor, whose class scores are its mean red and its mean blue."""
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
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {"names": names})
    path.write_bytes(model.SerializeToString())
    return path
