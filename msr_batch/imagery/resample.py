"""Resampling whose result at a pixel does not depend on the patch that the pixel was read in."""

import cv2
import numpy as np

from msr_batch.grid import Rect
from msr_batch.imagery.raster import Patch


def halve(patch: Patch) -> Patch:
    """The next level: means of 2 x 2 pixels, in which nodata has no weight."""
    if patch.cover is None:
        return Patch(_mean_of_four(patch.pixels), None)
    weight = patch.cover[..., None].astype(np.float32)
    share = _mean_of_four(weight)
    means = _mean_of_four(patch.pixels * weight) / np.maximum(share, 0.25)
    dtype = patch.pixels.dtype
    pixels = (means if dtype.kind == "f" else np.floor(means + 0.5)).astype(dtype)
    # Rounded so that only a wholly empty pixel is 0 and only a wholly valid one is 255.
    cover = np.where(share == 255, 255, np.minimum(np.ceil(share), 254))
    return Patch(pixels, cover[..., 0].astype(np.uint8))


def _mean_of_four(pixels: np.ndarray) -> np.ndarray:
    height, width, bands = pixels.shape
    if height % 2 or width % 2:
        pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
    if pixels.dtype == np.uint8 and bands in (1, 3, 4):
        return np.atleast_3d(cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    rows = pixels[::2].astype(np.result_type(pixels, np.float32)) + pixels[1::2]
    means = (rows[:, ::2] + rows[:, 1::2]) / 4
    return (means if pixels.dtype.kind == "f" else np.floor(means + 0.5)).astype(pixels.dtype, copy=False)


def rescale(patch: Patch, held: Rect, wanted: Rect, factor: float) -> Patch:
    """Interpolate `wanted`, on a grid `factor` times as fine, from an 8-bit patch that covers `held`."""

    def positions(start: int, stop: int, origin: int) -> np.ndarray:
        exact = (np.arange(start, stop) + 0.5) / factor - 0.5
        return (np.round(exact * 32) / 32 - origin).astype(np.float32)

    x, y = np.meshgrid(positions(wanted.x0, wanted.x1, held.x0), positions(wanted.y0, wanted.y1, held.y0))

    def sample(values: np.ndarray) -> np.ndarray:
        return cv2.remap(values, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    return Patch(np.atleast_3d(sample(patch.pixels)), None if patch.cover is None else sample(patch.cover))
