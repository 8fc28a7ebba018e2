"""Enlarge the coarse masks that models give, each only where its object is, and trace them."""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np

from msr_batch.detections import predictions

Size = tuple[int, int]


def from_prototypes(found: np.ndarray, weights: np.ndarray, prototypes: np.ndarray, size_xy: Size) -> None:
    """YOLO's: each mask's logits are a weighted sum of the `prototypes` (n, y, x), which all share."""
    weights = weights.astype(np.float32, copy=False)

    def logits(number: int, rows: slice, columns: slice) -> np.ndarray:
        near = prototypes[:, rows, columns]
        return (weights[number] @ near.reshape(len(near), -1)).reshape(near.shape[1:])

    _outline(found, logits, prototypes.shape[1:], size_xy)


def from_logits(found: np.ndarray, grids: np.ndarray, size_xy: Size) -> None:
    """Each has a grid of logits that spans the input."""
    _outline(found, lambda number, rows, columns: grids[number, rows, columns], grids.shape[1:], size_xy)


def from_box_grids(found: np.ndarray, grids: np.ndarray, size_xy: Size) -> None:
    """Each has a grid of probabilities that spans its box, as Mask R-CNN has before it pastes them."""
    corners = np.nan_to_num(found["box"])
    rects = np.floor(corners + np.array([0, 0, 1, 1])).clip(0, np.tile(size_xy, 2)).astype(int)
    patches = []
    for grid, box, rect in zip(grids.astype(np.float32), corners, rects, strict=True):
        step = (box[2:] - box[:2]) / grid.shape[::-1]
        placing = np.column_stack([np.diag(step), box[:2] - rect[:2] + (step - 1) / 2])
        patches.append(cv2.warpAffine(grid, placing, np.maximum(rect[2:] - rect[:2], 1).tolist()))
    predictions.with_masks(found, patches, rects[:, :2])


def boxed(scores: np.ndarray, labels: np.ndarray, grids: np.ndarray, size_xy: Size) -> np.ndarray:
    """Predictions from a model that gives only grids of logits. One with an empty mask is no object."""
    import shapely  # boxes need none of it

    cells = np.array([cv2.boundingRect((grid > 0).view(np.uint8)) for grid in grids]).reshape(-1, 4)
    reach = np.hstack([cells[:, :2] - 1, cells[:, :2] + cells[:, 2:] + 1])
    scale = np.tile(np.divide(size_xy, grids.shape[:0:-1]), 2)
    found = predictions.from_rows(np.column_stack([reach * scale, scores, labels]))
    from_logits(found, grids, size_xy)
    found["box"] = shapely.bounds(found["outline"])
    return found[~shapely.is_missing(found["outline"])]


def _outline(
    found: np.ndarray, logits: Callable[[int, slice, slice], np.ndarray], cells_yx: Size, size_xy: Size
) -> None:
    """The pixels centred in each box that a bilinear enlargement of its whole grid would put over 0."""
    rects = np.ceil(np.nan_to_num(found["box"]).clip(0, np.tile(size_xy, 2)) - 0.5).astype(int)
    patches = []
    for number, (x0, y0, x1, y1) in enumerate(rects.tolist()):
        if x1 <= x0 or y1 <= y0:
            patches.append(np.zeros((1, 1), bool))
            continue
        rows, down = _blend(y0, y1, cells_yx[0], size_xy[1])
        columns, across = _blend(x0, x1, cells_yx[1], size_xy[0])
        patches.append(down @ logits(number, rows, columns) @ across.T > 0)
    predictions.with_masks(found, patches, rects[:, :2])


def _blend(start: int, stop: int, cells: int, pixels: int) -> tuple[slice, np.ndarray]:
    """Along one axis: the cells that these pixels draw on, and their weights as (pixel, cell)."""
    before, weights = _weights(cells, pixels)
    near = slice(before[start], before[stop - 1] + 2)
    return near, weights[start:stop, near]


@lru_cache(16)
def _weights(cells: int, pixels: int) -> tuple[list[int], np.ndarray]:
    places = ((np.arange(pixels) + 0.5) * cells / pixels - 0.5).clip(0, cells - 1)
    weights = (1 - np.abs(places[:, None] - np.arange(cells))).clip(0)
    return places.astype(int).tolist(), weights.astype(np.float32)
