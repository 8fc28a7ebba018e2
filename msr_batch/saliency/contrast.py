"""Contrast normalisation of one 8-bit grey block (thesis, 4.5)."""

from collections.abc import Callable

import cv2
import numpy as np

_CELL = 64
_BINS = 96
_LIMIT = 0.3


def stretch(grey: np.ndarray) -> np.ndarray:
    return cv2.normalize(grey, np.empty_like(grey), 0, 255, cv2.NORM_MINMAX)


def equalise_locally(grey: np.ndarray, limit: float = _LIMIT) -> np.ndarray:
    """CLAHE. A bin may hold from an even share of a cell (`limit` 0) up to all of it (1)."""
    height, width = grey.shape
    rows, columns = -(-height // _CELL), -(-width // _CELL)
    bins = grey.astype(np.intp) * _BINS // 256
    padded = np.pad(bins, ((0, rows * _CELL - height), (0, columns * _CELL - width)), "symmetric")
    cells = np.arange(rows * columns).reshape(rows, columns).repeat(_CELL, 0).repeat(_CELL, 1)
    counts = np.bincount((cells * _BINS + padded).ravel(), minlength=rows * columns * _BINS)
    shares = np.minimum(counts.reshape(rows, columns, _BINS) / _CELL**2, limit + (1 - limit) / _BINS)
    curves = 255 * np.cumsum(shares + (1 - shares.sum(axis=2, keepdims=True)) / _BINS, axis=2)

    def nearest_cells(length: int, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
        weight, first = np.modf(np.clip((np.arange(length) + 0.5) / _CELL - 0.5, 0, count - 1))
        return [(first.astype(int), 1 - weight), (np.minimum(first + 1, count - 1).astype(int), weight)]

    blended = np.zeros(grey.shape)
    for row, row_weight in nearest_cells(height, rows):
        for column, column_weight in nearest_cells(width, columns):
            blended += np.outer(row_weight, column_weight) * curves[row[:, None], column, bins]
    return np.rint(blended).astype(np.uint8)


CONTRASTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "none": lambda grey: grey,
    "stretch": stretch,
    "he": cv2.equalizeHist,
    "ahe": lambda grey: equalise_locally(grey, limit=1),
    "clahe": equalise_locally,
    "clahe+he": lambda grey: cv2.equalizeHist(equalise_locally(grey)),
}
