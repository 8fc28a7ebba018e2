"""A five-layer convolutional network. NumPy gives its gradients, and onnxruntime runs it over images.

Its two outputs are the logit that an object is centred in a window, and the log of its size over USUAL_SIZE.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import isqrt, prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

CHANNELS = 4  # red, green, blue and MSR
WINDOW = 32  # the pixels that one output sees
CELL = 8  # and the step between outputs
USUAL_SIZE = 16
HALO = (WINDOW - CELL) // 2
_LAYERS = ((4, 2, 16), (3, 2, 24), (3, 2, 48), (3, 1, 64), (1, 1, 2))  # kernel, stride, width
# The slope of each layer's output below zero. The first keeps magnitudes: an edge is one of either sign.
_LEAKS = (-1, 0, 0, 0, 1)
_INPUTS = (CHANNELS, *(width for *_, width in _LAYERS))
# A layer is one matrix: a row for each (y, x, channel) of its kernel, and a last row of biases.
SHAPES = tuple((side**2 * _INPUTS[index] + 1, width) for index, (side, _, width) in enumerate(_LAYERS))
PARAMETERS = sum(map(prod, SHAPES))
_MIDDLE, _SPREAD = 128, 64
_STRIP = 16  # rows of cells in one call, so that the layers stay in the processor's cache


def to_bytes(layers: Sequence[np.ndarray]) -> bytes:
    return b"".join(layer.astype("<f4").tobytes() for layer in layers)


def from_bytes(weights: bytes) -> list[np.ndarray]:
    parts = np.split(np.frombuffer(weights, "<f4").copy(), np.cumsum(list(map(prod, SHAPES)))[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, SHAPES, strict=True)]


def turned(weights: bytes, quarters: int) -> bytes:
    """The network as it would answer for images turned by these quarters of a circle."""
    layers = from_bytes(weights)
    for layer, (side, _, _) in zip(layers, _LAYERS, strict=True):
        layer[:-1] = np.rot90(layer[:-1].reshape(side, side, -1), quarters).reshape(layer[:-1].shape)
    return to_bytes(layers)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits.clip(-30, 30)))


def normalise(pixels: np.ndarray) -> np.ndarray:
    return (pixels - np.float32(_MIDDLE)) / np.float32(_SPREAD)


def kernel_columns(values: np.ndarray, layer: int) -> np.ndarray:
    """For values (channel, y, x, n), a column of what the layer's kernel sees at each of its places."""
    side, stride, _ = _LAYERS[layer]
    windows = sliding_window_view(values, (side, side), axis=(1, 2))[:, ::stride, ::stride]
    return windows.transpose(4, 5, 0, 1, 2, 3).reshape(side * side * len(values), -1)


def _scatter(columns: np.ndarray, layer: int, shape: tuple[int, ...]) -> np.ndarray:
    """The transpose of `kernel_columns`: add each entry to the value that it came from."""
    side, stride, _ = _LAYERS[layer]
    channels, height, _, count = shape
    places = (height - side) // stride + 1
    taps, values = (
        columns.reshape(side, side, channels, places, places, count),
        np.zeros(shape, columns.dtype),
    )
    for y, x in np.ndindex(side, side):
        values[:, y : y + stride * places : stride, x : x + stride * places : stride] += taps[y, x]
    return values


def forward(
    layers: Sequence[np.ndarray], windows: np.ndarray
) -> tuple[np.ndarray, Callable[..., list[np.ndarray]]]:
    """Outputs (2, n) for normalised windows, and a function from a loss's slopes at them to its gradients.

    `windows` is (channel, y, x, n): with n last, every copy moves long runs of memory.
    """
    values, columns, gates, shapes = windows, [], [], []
    for index, (layer, leak) in enumerate(zip(layers, _LEAKS, strict=True)):
        shapes.append(values.shape)
        columns.append(kernel_columns(values, index))
        values = layer[:-1].T @ columns[-1]
        values += layer[-1, :, None]
        gates.append((values > 0).view(np.int8) * np.int8(1 - leak) + np.int8(leak))
        values *= gates[-1]
        side = isqrt(values.shape[1] // windows.shape[3])
        values = values.reshape(len(values), side, side, -1)

    def backward(slopes: np.ndarray) -> list[np.ndarray]:
        gradients, slopes = [], slopes.copy()
        for index in reversed(range(len(layers))):
            slopes = slopes.reshape(gates[index].shape)
            slopes *= gates[index]
            gradients.append(np.vstack([columns[index] @ slopes.T, slopes.sum(axis=1)]))
            if index:
                slopes = _scatter(layers[index][:-1] @ slopes, index, shapes[index])
        return gradients[::-1]

    return values.reshape(len(values), -1), backward


def outputs(weights: bytes, images: np.ndarray) -> np.ndarray:
    """As (2, n, y, x), for 8-bit images (n, y, x, channel) that have a halo around their cells."""
    run, rows = _compiled(weights), (images.shape[1] - 2 * HALO) // CELL
    strips = (images[:, top * CELL : (top + _STRIP) * CELL + 2 * HALO] for top in range(0, rows, _STRIP))
    return np.concatenate(
        [run(np.ascontiguousarray(strip.transpose(0, 3, 1, 2))) for strip in strips], axis=2
    )


@lru_cache(maxsize=4)
def _compiled(weights: bytes) -> Callable[[np.ndarray], np.ndarray]:
    from onnx import TensorProto, helper, numpy_helper  # only the workers wait for these

    from msr_batch.runtime import session

    layers = from_bytes(weights)
    layers[0][:-1] /= _SPREAD
    layers[0][-1] -= _MIDDLE * layers[0][:-1].sum(axis=0)
    nodes, constants = [helper.make_node("Cast", ["images"], ["in0"], to=TensorProto.FLOAT)], []
    for index, (layer, (side, stride, width)) in enumerate(zip(layers, _LAYERS, strict=True)):
        kernel = layer[:-1].reshape(side, side, -1, width).transpose(3, 2, 0, 1)
        constants += [
            numpy_helper.from_array(kernel, f"w{index}"),
            numpy_helper.from_array(layer[-1], f"b{index}"),
        ]
        names = [f"in{index}", f"w{index}", f"b{index}"]
        nodes.append(helper.make_node("Conv", names, [f"out{index}"], strides=[stride, stride]))
        nodes.append(
            helper.make_node("LeakyRelu", [f"out{index}"], [f"in{index + 1}"], alpha=float(_LEAKS[index]))
        )
    images = helper.make_tensor_value_info("images", TensorProto.UINT8, [None, CHANNELS, None, None])
    output = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "tuned", [images], [output], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    compiled = session(model.SerializeToString())
    return lambda strip: compiled.run(None, {"images": strip})[0].swapaxes(0, 1)
