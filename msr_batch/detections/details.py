"""Move and scale outlines and key points."""

import numpy as np
import shapely

from msr_batch.detections import boxes
from msr_batch.detections.tracing import valid


def moved(outlines: np.ndarray, shift: np.ndarray, divisor: np.ndarray | float = 1.0) -> np.ndarray:
    """Each shifted by its own (x, y), and then divided by its own."""
    points, counts = shapely.get_coordinates(outlines), shapely.get_num_coordinates(outlines)
    points += shift.repeat(counts, axis=0)
    if np.all(divisor == 1):
        return shapely.set_coordinates(outlines.copy(), points)
    points /= np.broadcast_to(divisor, shift.shape).repeat(counts, axis=0)
    return valid(shapely.set_coordinates(outlines.copy(), points))  # rounding can make rings that touch cross


def moved_keypoints(
    keypoints: np.ndarray, shift: np.ndarray, divisor: np.ndarray | float = 1.0
) -> np.ndarray:
    result, divisor = keypoints.copy(), np.broadcast_to(divisor, shift.shape)
    for index, points in enumerate(keypoints):
        if points is not None:
            result[index] = np.column_stack([(points[:, :2] + shift[index]) / divisor[index], points[:, 2]])
    return result


def rectangles(rects: np.ndarray) -> np.ndarray:
    return shapely.box(*rects.clip(-boxes.FAR, boxes.FAR).T)
