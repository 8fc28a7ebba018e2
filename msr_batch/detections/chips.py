"""Small images of detections."""

import cv2
import numpy as np

from msr_batch.detections import boxes
from msr_batch.grid import Rect
from msr_batch.imagery.reader import Reader

_AROUND, _LEAST_AROUND = 0.25, 12  # of the box's longer side, and in pixels


def chip_rect(box: np.ndarray, bounds: Rect) -> Rect:
    """A square around the box."""
    side = (box[2:] - box[:2]).max()
    reach = side / 2 + max(_AROUND * side, _LEAST_AROUND)
    square = np.tile(boxes.centres(box), 2) + reach * boxes.OUTWARD
    return Rect(*boxes.snap_outward(square, 1).tolist()).clip(bounds)


def chip_png(reader: Reader, box: np.ndarray) -> bytes:
    """In the source's own pixels."""
    view, rect = reader.scene.view, chip_rect(box, reader.scene.header.bounds())
    pixels = view.render(reader.read_level(0, rect, view.shown)).pixels
    return cv2.imencode(".png", pixels[..., ::-1])[1].tobytes()
