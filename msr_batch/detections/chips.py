"""Small images of detections."""

import numpy as np

from msr_batch.detections import boxes
from msr_batch.grid import Rect

_AROUND, _LEAST_AROUND = 0.25, 12  # of the box's longer side, and in pixels


def chip_rect(box: np.ndarray, bounds: Rect) -> Rect:
    """A square around the box."""
    side = (box[2:] - box[:2]).max()
    reach = side / 2 + max(_AROUND * side, _LEAST_AROUND)
    square = np.tile(boxes.centres(box), 2) + reach * boxes.OUTWARD
    return Rect(*boxes.snap_outward(square, 1).tolist()).clip(bounds)
