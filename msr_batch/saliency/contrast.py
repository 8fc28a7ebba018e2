"""Contrast normalisation of one 8-bit block (thesis, 4.5)."""

from collections.abc import Callable

import cv2
import numpy as np

_CELL = 64
_BINS = 96
_LIMIT = 0.3
_BIN_OF = (np.arange(256) * _BINS // 256).astype(np.uint8)


def stretch(grey: np.ndarray) -> np.ndarray:
    return cv2.normalize(grey, np.empty_like(grey), 0, 255, cv2.NORM_MINMAX)


def equalise_locally(grey: np.ndarray, limit: float = _LIMIT) -> np.ndarray:
    """CLAHE. A bin may hold from an even share of a cell (`limit` 0) up to all of it (1)."""
    height, width = grey.shape
    rows, columns = -(-height // _CELL), -(-width // _CELL)
    bins = cv2.LUT(grey, _BIN_OF)
    padded = np.pad(bins, ((0, rows * _CELL - height), (0, columns * _CELL - width)), "symmetric")
    cells = padded.reshape(rows, _CELL, columns, _CELL).transpose(0, 2, 1, 3).reshape(-1, _CELL**2)
    counts = np.array([np.bincount(cell.astype(np.intp), minlength=_BINS) for cell in cells]).reshape(
        rows, columns, _BINS
    )
    shares = np.minimum(counts / _CELL**2, limit + (1 - limit) / _BINS)
    curves = 255 * np.cumsum(shares + (1 - shares.sum(axis=2, keepdims=True)) / _BINS, axis=2)

    # Each bin's curve values form a small image, one above the other, in which a pixel is interpolated.
    x, y = (
        np.clip((np.arange(length, dtype=np.float32) + 0.5) / _CELL - 0.5, 0, count - 1)
        for length, count in ((width, columns), (height, rows))
    )
    table = curves.transpose(2, 0, 1).reshape(-1, columns).astype(np.float32)
    down = bins * np.float32(rows) + y[:, None]
    return cv2.convertScaleAbs(cv2.remap(table, np.tile(x, (height, 1)), down, cv2.INTER_LINEAR))


CONTRASTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "none": lambda grey: grey,
    "stretch": stretch,
    "he": cv2.equalizeHist,
    "ahe": lambda grey: equalise_locally(grey, limit=1),
    "clahe": equalise_locally,
    "clahe+he": lambda grey: cv2.equalizeHist(equalise_locally(grey)),
}


def normalise_contrast(pixels: np.ndarray, name: str) -> np.ndarray:
    """Of grey, or of the brightness of RGB."""
    if pixels.ndim == 2 or name == "none":
        return CONTRASTS[name](pixels)
    luma, *chroma = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb))
    return cv2.cvtColor(cv2.merge([CONTRASTS[name](luma), *chroma]), cv2.COLOR_YCrCb2RGB)
