"""Tiny ONNX models."""

import numpy as np
import onnx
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
        _tensors(constants),
    )
    return _save(path, graph, {"names": names})


def write_convolutional(path, outlier=0, masks=False):
    """Raw YOLOv8 of any size, whose 16 px cells score by their red. An `outlier` channel spoils int8.

    Its masks, if any, hold what is not green.
    """
    first = np.zeros((8, 3, 1, 1), np.float32)
    first[0, 0], first[1, 1] = 1, outlier
    second, last = np.zeros((8, 8, 16, 16), np.float32), np.zeros((5, 8, 1, 1), np.float32)
    second[0, 0], last[4, 0] = 1 / 256, 20
    constants = {
        "w1": first,
        "w2": second,
        "w3": last,
        "b3": np.float32([30] * 4 + [-15]),
        "flat": [1, 5, -1],
    }
    constants |= {"down": 2, "across": 3, "steps": np.float32([[16, 0, 0, 0, 0], [0, 16, 0, 0, 0]])}
    x_step, y_step = constants.pop("steps")[..., None, None]
    constants |= {"x_step": x_step, "y_step": y_step, "scale": np.float32([0, 0, 16, 16, 1])[:, None, None]}
    constants |= {"middle": np.float32([8, 8, 0, 0, 0])[:, None, None]}
    steps = [
        ("Conv", "images w1", "c1", {}),
        ("Relu", "c1", "r1", {}),
        ("Conv", "r1 w2", "c2", {"strides": [16, 16]}),
        ("Relu", "c2", "r2", {}),
        ("Conv", "r2 w3 b3", "c3", {}),
        ("Sigmoid", "c3", "ones", {}),  # but for the last channel, which is the score
        ("CumSum", "ones across", "columns", {}),
        ("CumSum", "ones down", "rows", {}),
        ("Mul", "columns x_step", "x", {}),
        ("Mul", "rows y_step", "y", {}),
        ("Mul", "ones scale", "rest", {}),
        ("Sum", "x y rest", "far", {}),
        ("Sub", "far middle", "centred", {}),
        ("Reshape", "centred flat", "output0", {}),
    ]
    outputs = [_port("output0", [1, 5 + masks, "anchors"])]
    if masks:
        constants |= {"w4": np.float32([0, -1, 0]).repeat(16).reshape(1, 3, 4, 4), "b4": np.float32([8])}
        constants |= {"first": [0], "flat": [1, 6, -1]}
        steps[-1:] = [
            ("Conv", "images w4 b4", "output1", {"strides": [4, 4]}),
            ("Gather", "ones first", "weight", {"axis": 1}),
            ("Concat", "centred weight", "longer", {"axis": 1}),
            ("Reshape", "longer flat", "output0", {}),
        ]
        outputs.append(_port("output1", [1, 1, "rows", "columns"]))
    nodes = [helper.make_node(kind, inputs.split(), [output], **more) for kind, inputs, output, more in steps]
    ends = [_port("images", [1, 3, "height", "width"])], outputs
    graph = helper.make_graph(nodes, "convolutional", *ends, _tensors(constants))
    task = "segment" if masks else "detect"
    return _save(path, graph, {"names": "{0: 'red'}", "imgsz": "[256, 256]", "task": task})


def retype_input(path, kind, axes):
    """Make a model of (batch, band, y, x) from 0 to 1 take these axes, and in uint8 or floats."""
    model = onnx.load(path)
    [port] = model.graph.input
    sides = dict(zip("NCHW", port.type.tensor_type.shape.dim, strict=True))
    shape = [sides[axis].dim_value or sides[axis].dim_param for axis in axes]
    steps = [
        helper.make_node("Cast", ["given"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Div", ["floats", "white"], ["shares"]),
        helper.make_node("Unsqueeze", ["shares", "front"], ["batch"])
        if len(axes) == 3
        else helper.make_node("Identity", ["shares"], ["batch"]),
        helper.make_node(
            "Transpose", ["batch"], [port.name], perm=[f"N{axes[-3:]}".index(a) for a in "NCHW"]
        ),
    ]
    for step in reversed(steps):
        model.graph.node.insert(0, step)
    model.graph.initializer.extend(
        _tensors({"white": np.float32(255 if kind == "UINT8" else 1), "front": [0]})
    )
    port.CopyFrom(_port("given", shape, getattr(TensorProto, kind)))
    onnx.save(model, path)
    return path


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


def write_echo(path, labels=None):
    """One box. Its first three sides are 20, 20 and 40, plus the first pixel's values as the model got them.

    It is end to end, unless it is given `labels` to go beside it, as MMDeploy's are.
    """
    constants = {"starts": [0, 0], "ends": [1, 1], "axes": [2, 3], "shape": [1, 1, 3]}
    constants |= {"base": np.float32([20, 20, 40]), "rest": np.float32([[[60, 1] + [0] * (labels is None)]])}
    nodes = [
        helper.make_node("Slice", ["images", "starts", "ends", "axes"], ["pixel"]),
        helper.make_node("Reshape", ["pixel", "shape"], ["values"]),
        helper.make_node("Add", ["values", "base"], ["sides"]),
        helper.make_node("Concat", ["sides", "rest"], ["dets"], axis=2),
    ]
    results = [_port("dets", [1, 1, 5 + (labels is None)])]
    if labels is not None:
        constants["labels"] = labels
        results.append(_port("labels", [1, 1], TensorProto.INT64))
    graph = helper.make_graph(nodes, "echo", [_port("images", [1, 3, 64, 64])], results, _tensors(constants))
    return _save(path, graph, {"end2end": "True"} if labels is None else {})


def write_forgetful(path, places):
    """End to end, for any batch. Its box scores an input's mean, only in the first `places` of a batch."""
    constants = {"box": np.float32([[[8, 8, 24, 24, 0, 0]]]), "score": np.float32([[[0, 0, 0, 0, 1, 0]]])}
    constants |= {"rows": [-1, 1, 1], "first": 0, "zero": np.float32(0)}
    constants |= {"places": np.float32(places)}
    nodes = [
        helper.make_node("ReduceMean", ["images"], ["mean"], axes=[1, 2, 3]),
        helper.make_node("Reshape", ["mean", "rows"], ["means"]),
        helper.make_node("Pow", ["means", "zero"], ["ones"]),
        helper.make_node("CumSum", ["ones", "first"], ["place"]),
        helper.make_node("LessOrEqual", ["place", "places"], ["answered"]),
        helper.make_node("Where", ["answered", "means", "zero"], ["kept"]),
        helper.make_node("Mul", ["kept", "score"], ["scores"]),
        helper.make_node("Add", ["scores", "box"], ["output0"]),
    ]
    ends = [_port("images", ["batch", 3, 64, 64])], [_port("output0", ["batch", 1, 6])]
    return _save(path, helper.make_graph(nodes, "forgetful", *ends, _tensors(constants)), {"end2end": "True"})


def write_suppressing(path, threshold):
    """As MMDeploy's: of three boxes that score 0.9, 0.45 and 0.1, those that pass a built-in threshold."""
    dets = np.float32([[[0, 0, 9, 9, 0.9], [20, 0, 29, 9, 0.45], [40, 0, 49, 9, 0.1]]])
    constants = {"all": dets, "boxes": dets[..., :4], "scores": dets[None, ..., 4], "classes": [[0, 1, 2]]}
    constants |= {"most": [100], "iou": np.float32([0.5]), "least": np.float32([threshold]), "last": 2}
    nodes = [
        helper.make_node("NonMaxSuppression", ["boxes", "scores", "most", "iou", "least"], ["chosen"]),
        helper.make_node("Gather", ["chosen", "last"], ["numbers"], axis=1),
        helper.make_node("Gather", ["all", "numbers"], ["dets"], axis=1),
        helper.make_node("Gather", ["classes", "numbers"], ["labels"], axis=1),
    ]
    results = [_port("dets", [1, "n", 5]), _port("labels", [1, "n"], TensorProto.INT64)]
    graph = helper.make_graph(nodes, "nms", [_port("input", [1, 3, 64, 64])], results, _tensors(constants))
    return _save(path, graph, {})


def _port(name, shape, kind=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


def _tensors(constants):
    return [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]


def _save(path, graph, metadata):
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata)
    path.write_bytes(model.SerializeToString())
    return path
