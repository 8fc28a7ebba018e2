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


def rescale(patch: Patch, held: Rect, wanted: Rect, factor_xy: tuple[float, float]) -> Patch:
    """Interpolate `wanted`, on a grid that is finer by these factors, from a patch that covers `held`."""

    def positions(axis: int) -> np.ndarray:
        exact = (np.arange(wanted[axis], wanted[axis + 2]) + 0.5) / factor_xy[axis] - 0.5
        return (np.round(exact * 32) / 32 - held[axis]).astype(np.float32)

    x, y = np.meshgrid(positions(0), positions(1))

    def sample(values: np.ndarray) -> np.ndarray:
        return cv2.remap(values, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    pixels, cover = patch.pixels, None if patch.cover is None else sample(patch.cover)
    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        # OpenCV interpolates four channels nearly three times as fast as three.
        rgba = sample(cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA))
        return Patch(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), cover)
    values = np.dstack([sample(band.astype(np.float32)) for band in np.moveaxis(pixels, 2, 0)])
    return Patch((values if pixels.dtype.kind == "f" else np.rint(values)).astype(pixels.dtype), cover)
