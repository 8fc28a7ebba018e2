"""Turn the score thresholds that an ONNX export has built in into inputs, so that they can be lowered."""

import numpy as np

_SIGNS = (b"NonMaxSuppression", b"'nms': True")
_RESHAPING = {"Cast", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze"}


def with_open_thresholds(model: bytes) -> tuple[bytes, dict[str, np.ndarray]]:
    """The model, and the value that each of its new inputs had."""
    if not any(sign in model for sign in _SIGNS):
        return model, {}
    import onnx  # slow to import, and most models need none of it

    graph, opened = (parsed := onnx.load_from_string(model)).graph, dict[str, np.ndarray]()
    makers = {name: node for node in graph.node for name in node.output}
    constants = {each.name: each for each in graph.initializer} | {
        name: node.attribute[0].t
        for name, node in makers.items()
        if node.op_type == "Constant" and node.attribute[0].name == "value"
    }

    def origin(name: str) -> str:
        while name in makers and makers[name].op_type in _RESHAPING:
            name = makers[name].input[0]
        return makers[name].op_type if name in makers else ""

    for node in graph.node:
        # Ultralytics compares the best class's score, and others leave it to the suppression.
        compares = node.op_type == "Greater" and origin(node.input[0]) == "ReduceMax"
        if not (compares or (node.op_type == "NonMaxSuppression" and len(node.input) == 5)):
            continue
        if (constant := constants.get(node.input[-1])) is None:
            continue
        if (value := onnx.numpy_helper.to_array(constant)).size == 1 and 0 < value.item() < 1:
            node.input[-1] = name = f"msr_batch_threshold_{len(opened)}"
            graph.input.append(onnx.helper.make_tensor_value_info(name, constant.data_type, value.shape))
            opened[name] = value
    return parsed.SerializeToString() if opened else model, opened
