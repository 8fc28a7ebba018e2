"""The layers of a network that is fitted today, and their gradients in NumPy."""

from collections.abc import Callable, Sequence
from math import isqrt

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from msr_batch.scorers.tuned.network import Layer, shapes_of, window_of

# The first keeps magnitudes: an edge is one of either sign.
LAYERS = Layer(4, 2, 16, -1), Layer(3, 2, 24, 0), Layer(3, 2, 48, 0), Layer(3, 1, 64, 0), Layer(1, 1, 2, 1)
SHAPES, WINDOW = shapes_of(LAYERS), window_of(LAYERS)


def kernel_columns(values: np.ndarray, layer: int) -> np.ndarray:
    """For values (channel, y, x, n), a column of what the layer's kernel sees at each of its places."""
    side, stride, *_ = LAYERS[layer]
    windows = sliding_window_view(values, (side, side), axis=(1, 2))[:, ::stride, ::stride]
    return windows.transpose(4, 5, 0, 1, 2, 3).reshape(side * side * len(values), -1)


def _scatter(columns: np.ndarray, layer: int, shape: tuple[int, ...]) -> np.ndarray:
    """The transpose of `kernel_columns`: add each entry to the value that it came from."""
    side, stride, *_ = LAYERS[layer]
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
    for index, (layer, (*_, leak)) in enumerate(zip(layers, LAYERS, strict=True)):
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
