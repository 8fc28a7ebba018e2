"""How an ONNX model takes its pixels."""

from typing import NamedTuple

import numpy as np


class Pixels(NamedTuple):
    """The input of this name gets (pixels / scale - mean) / std."""

    name: str
    axes: str  # NCHW or NHWC, without the N if it takes a single image
    is_bgr: bool = False
    scale: float = 1
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None

    @property
    def canvas_axes(self) -> str:
        return "NHWC"[-len(self.axes) :]

    def scaled(self, canvases: np.ndarray) -> np.ndarray:
        """From (n, y, x, band) to floats of (n, band, y, x)."""
        batch = np.empty((len(canvases), canvases.shape[3], *canvases.shape[1:3]), np.float32)
        values = batch[:, :: -1 if self.is_bgr else 1]
        np.divide(canvases.transpose(0, 3, 1, 2), np.float32(self.scale), out=values)
        if self.mean:
            values -= np.array(self.mean, np.float32)[:, None, None]
        if self.std:
            values /= np.array(self.std, np.float32)[:, None, None]
        return batch


def arranged(values: np.ndarray, axes: str, wanted: str) -> np.ndarray:
    """With its axes in the wanted order, less a batch of one if that has no N."""
    if len(wanted) < len(axes):
        [values], axes = values, axes[1:]
    return values.transpose([axes.index(axis) for axis in wanted])
