"""RGB pixels as the bytes of a picture's file."""

import cv2
import numpy as np


def png(pixels: np.ndarray) -> bytes:
    """They may have opacity as a fourth band."""
    order = cv2.COLOR_RGBA2BGRA if pixels.shape[2] == 4 else cv2.COLOR_RGB2BGR
    return cv2.imencode(".png", cv2.cvtColor(pixels, order))[1].tobytes()


def jpeg(pixels: np.ndarray, quality: int) -> bytes:
    return _jpeg(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), quality)


def fine_jpeg(pixels: np.ndarray) -> bytes:
    """Good enough to train on. It overwrites the pixels, which may be too many to copy."""
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR, pixels)
    return _jpeg(bgr, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)


def _jpeg(bgr: np.ndarray, quality: int, *options: int) -> bytes:
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality, *options])[1].tobytes()
