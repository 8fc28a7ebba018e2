"""Constant false alarm rate: find what is much brighter than the clutter around it."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from msr_batch.config import DetectorOptions
from msr_batch.detections.predictions import from_rows
from msr_batch.detectors.opencv import cpu_only
from msr_batch.detectors.protocol import CanvasDetector, input_size
from msr_batch.grid import Rect

_SMOOTHING = 2.0  # against speckle, in pixels
_CELL = 8
_CENTRES = np.s_[_CELL // 2 :: _CELL, _CELL // 2 :: _CELL]
_CELLS = 25  # clutter is judged over this many cells a side, of which a target must fill under half
_QUIETEST = 4  # the least swing of clutter assumed, in grey levels
_SKIRT = 2.5  # a target extends to where it is this many swings above the clutter
_OUTLINE = 0.3  # or to this share of its peak, so that a bright one does not take in its side lobes
_EVEN_ODDS = 5.0  # swings above the clutter for a score of 0.5
_RING = 24
_SMALLEST = 30  # pixels
_LARGEST = (_CELL * _CELLS) ** 2 // 2
_LONGEST_CUT = 96  # pixels of the input's edge that a target may take up
_FLAT = np.ones((17, 17), np.uint8)


class Cfar(CanvasDetector):
    """Medians stand in for the usual guard band, so that no target size need be given."""

    min_score, suits_threads = 0.5, True

    def __init__(self, name: str, model: str, options: DetectorOptions) -> None:
        cpu_only(options)
        self.size_xy, self.labels = input_size(options), {0: "target"}

    def detect(self, canvases: np.ndarray, min_score: float) -> list[np.ndarray]:
        found = (_targets(cv2.cvtColor(canvas, cv2.COLOR_RGB2GRAY)) for canvas in canvases)
        return [each[each["score"] >= min_score] for each in found]


def _targets(grey: np.ndarray) -> np.ndarray:
    smooth = cv2.GaussianBlur(grey, (0, 0), _SMOOTHING)
    level, swing = _clutter(smooth)
    blank, ground = _blank_and_ground(grey)
    if blank.any():
        _judge_by_itself(ground, smooth, level, swing)
        # Blur and compression smear a bright fill into the ground.
        level = np.maximum(level, cv2.dilate(grey * blank, _FLAT))
    excess = cv2.subtract(smooth, level)
    count, parts, stats, _ = cv2.connectedComponentsWithStats((excess > _SKIRT * swing).astype(np.uint8))
    bounds, rows = Rect(0, 0, *grey.shape[::-1]), []
    for part in range(1, count):
        x, y, width, height, area = stats[part].tolist()
        if area < _SMALLEST:
            continue
        near = Rect(x, y, x + width, y + height).grow(_RING).clip(bounds)
        inside = parts[near.yx] == part
        own = excess[near.yx] * inside
        # On land much of the ring is bright too, though the wider median may be the sea's.
        around = ~blank[near.yx] if ground[near.yx][inside].any() else np.s_[:]
        ring = np.percentile((excess[near.yx] * ~inside)[around], 90)
        strength = own.max() / max(swing[near.yx][inside].mean(), ring)
        left, top, width, height = cv2.boundingRect((own >= _OUTLINE * own.max()).astype(np.uint8))
        x, y = near.x0 + left, near.y0 + top
        rows.append([x, y, x + width, y + height, strength / (strength + _EVEN_ODDS), 0])
    return from_rows(np.reshape(rows, (-1, 6)))


def _blank_and_ground(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What is perfectly flat, as nodata is, and what lies beside that. Both are too large for a target."""
    flat = (cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _FLAT) == 0).astype(np.uint8)
    blank = _large(cv2.dilate(flat, _FLAT)) if flat.any() else flat > 0
    return blank, _large((~blank).astype(np.uint8)) if blank.any() else ~blank


def _large(mask: np.ndarray) -> np.ndarray:
    count, parts, stats, _ = cv2.connectedComponentsWithStats(mask)
    cut = np.bincount(np.concatenate([parts[0], parts[-1], parts[:, 0], parts[:, -1]]), minlength=count)
    return np.take((stats[:, 4] > _LARGEST) | (cut > _LONGEST_CUT), parts.astype(int)) & (mask > 0)


def _judge_by_itself(ground: np.ndarray, smooth: np.ndarray, level: np.ndarray, swing: np.ndarray) -> None:
    """Redo the clutter of the ground with its own cells only, or it would stand out from the nodata."""
    unknown = cv2.erode(ground.astype(np.uint8), _FLAT)[_CENTRES] == 0
    blurred = cv2.dilate(ground.astype(np.uint8), _FLAT) > 0
    for result, cells, least in zip((level, swing), _cells(smooth), (0, _QUIETEST), strict=True):
        marked = np.pad(np.where(unknown, np.uint16(256), cells), _CELLS // 2, "symmetric")
        windows = sliding_window_view(marked, (_CELLS, _CELLS)).reshape(*cells.shape, -1)
        middle = (windows < 256).sum(axis=2, keepdims=True) // 2
        medians = np.take_along_axis(np.sort(windows, axis=2), middle, axis=2).clip(least, 255)
        np.copyto(result, cv2.resize(medians.astype(np.uint8), smooth.shape[::-1]), where=blurred)


def _cells(smooth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The grey level of each, and the range within it."""
    swings = cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, np.ones((_CELL, _CELL), np.uint8))
    return smooth[_CENTRES], swings[_CENTRES]


def _clutter(smooth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each pixel, the usual grey level nearby and the usual range within a cell."""
    levels, swings = _cells(smooth)

    def local_median(cells: np.ndarray) -> np.ndarray:
        reach = _CELLS // 2
        mirrored = cv2.copyMakeBorder(cells, reach, reach, reach, reach, cv2.BORDER_REFLECT)
        return cv2.resize(cv2.medianBlur(mirrored, _CELLS)[reach:-reach, reach:-reach], smooth.shape[::-1])

    return local_median(levels), np.maximum(local_median(swings), _QUIETEST)
