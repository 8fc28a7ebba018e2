"""A small convolutional network that describes itself, and that onnxruntime runs over images.

Its two outputs are the logit that an object is centred in a window, and the log of its size over USUAL_SIZE.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

CHANNELS = 3
CELL = 8  # pixels between outputs
USUAL_SIZE = 16
_MIDDLE, _SPREAD = 128, 64
_STRIP = 16  # rows of cells in one call, so that the layers stay in the processor's cache


class Layer(NamedTuple):
    side: int  # of its kernel
    stride: int
    width: int
    leak: int  # the slope of its output below zero


def shapes_of(layers: Sequence[Layer]) -> list[tuple[int, int]]:
    """A layer is one matrix: a row for each (y, x, channel) of its kernel, and a last row of biases."""
    inputs = CHANNELS, *(layer.width for layer in layers)
    return [(layer.side**2 * inputs[index] + 1, layer.width) for index, layer in enumerate(layers)]


def window_of(layers: Sequence[Layer]) -> int:
    """The pixels that one output sees."""
    side = 1
    for layer in reversed(layers):
        side = (side - 1) * layer.stride + layer.side
    return side


@dataclass(frozen=True)
class Network:
    beta: float  # the scale at which it sees an octave
    layers: tuple[Layer, ...]
    turns: int  # its answer is the mean over these many quarter turns
    weights: bytes = field(repr=False)
    offset: float = 0  # which puts its scores on one scale with those of other networks

    @property
    def halo(self) -> int:
        return (window_of(self.layers) - CELL) // 2

    def matrices(self) -> list[np.ndarray]:
        shapes = shapes_of(self.layers)
        parts = np.split(np.frombuffer(self.weights, "<f4").copy(), np.cumsum(list(map(prod, shapes)))[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]

    def outputs(self, images: np.ndarray, turns: int) -> np.ndarray:
        """As (2, n, y, x), for 8-bit images (n, y, x, channel) that have a halo around their cells."""
        runs, halo, parts = [_compiled(self, turn) for turn in range(turns)], 2 * self.halo, []
        for top in range(0, images.shape[1] - halo, _STRIP * CELL):
            strip = np.ascontiguousarray(images[:, top : top + _STRIP * CELL + halo].transpose(0, 3, 1, 2))
            parts.append(np.mean([run(strip) for run in runs], axis=0))
        return np.concatenate(parts, axis=2)


def to_bytes(matrices: Sequence[np.ndarray]) -> bytes:
    return b"".join(matrix.astype("<f4").tobytes() for matrix in matrices)


def turned(matrix: np.ndarray, side: int, quarters: int) -> np.ndarray:
    """A layer as it would answer for images turned by these quarters of a circle."""
    kernel = np.rot90(matrix[:-1].reshape(side, side, -1), quarters)
    return np.vstack([kernel.reshape(matrix[:-1].shape), matrix[-1]])


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits.clip(-30, 30)))


def normalise(pixels: np.ndarray) -> np.ndarray:
    return (pixels - np.float32(_MIDDLE)) / np.float32(_SPREAD)


@lru_cache(maxsize=12)
def _compiled(network: Network, turn: int) -> Callable[[np.ndarray], np.ndarray]:
    from onnx import TensorProto, helper, numpy_helper  # only the workers wait for these

    from msr_batch.runtime import session

    matrices = network.matrices()
    matrices[0][:-1] /= _SPREAD
    matrices[0][-1] -= _MIDDLE * matrices[0][:-1].sum(axis=0)
    nodes, constants = [helper.make_node("Cast", ["images"], ["in0"], to=TensorProto.FLOAT)], []
    for index, (side, stride, width, leak) in enumerate(network.layers):
        matrix = turned(matrices[index], side, turn)
        kernel = matrix[:-1].reshape(side, side, -1, width).transpose(3, 2, 0, 1)
        constants += [
            numpy_helper.from_array(kernel, f"w{index}"),
            numpy_helper.from_array(matrix[-1], f"b{index}"),
        ]
        names = [f"in{index}", f"w{index}", f"b{index}"]
        nodes.append(helper.make_node("Conv", names, [f"out{index}"], strides=[stride, stride]))
        nodes.append(helper.make_node("LeakyRelu", [f"out{index}"], [f"in{index + 1}"], alpha=float(leak)))
    images = helper.make_tensor_value_info("images", TensorProto.UINT8, [None, CHANNELS, None, None])
    output = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "tuned", [images], [output], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    compiled = session(model.SerializeToString())
    return lambda strip: compiled.run(None, {"images": strip})[0].swapaxes(0, 1)
