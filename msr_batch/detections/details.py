"""Move, scale and clip outlines and key points."""

import numpy as np
import shapely

from msr_batch.detections import boxes
from msr_batch.detections.tracing import polygonal


def moved(outlines: np.ndarray, shift: np.ndarray, divisor: np.ndarray | float = 1.0) -> np.ndarray:
    """Each shifted by its own (x, y), and then divided by its own."""
    points, row = shapely.get_coordinates(outlines, return_index=True)
    divisor = np.broadcast_to(divisor, shift.shape)
    return shapely.set_coordinates(outlines.copy(), (points + shift[row]) / divisor[row])


def moved_keypoints(
    keypoints: np.ndarray, shift: np.ndarray, divisor: np.ndarray | float = 1.0
) -> np.ndarray:
    result, divisor = keypoints.copy(), np.broadcast_to(divisor, shift.shape)
    for index, points in enumerate(keypoints):
        if points is not None:
            result[index] = np.column_stack([(points[:, :2] + shift[index]) / divisor[index], points[:, 2]])
    return result


def clipped(outlines: np.ndarray, rects: np.ndarray) -> np.ndarray:
    """None where nothing is left. Points stay as they are."""
    result = outlines.copy()
    over = (boxes.room(shapely.bounds(outlines), rects) < 0).any(axis=1) & (
        shapely.get_dimensions(outlines) == 2
    )
    if over.any():
        result[over] = polygonal(shapely.intersection(outlines[over], rectangles(rects[over])))
    return result


def rectangles(rects: np.ndarray) -> np.ndarray:
    return shapely.box(*rects.clip(-boxes.FAR, boxes.FAR).T)
