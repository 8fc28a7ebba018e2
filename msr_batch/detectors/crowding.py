"""Run a canvas again in parts, where it holds more objects than the model can give boxes."""

import numpy as np

from msr_batch.detections import boxes, predictions
from msr_batch.detectors.protocol import CanvasDetector
from msr_batch.errors import DetectorError
from msr_batch.grid import Rect

_SMALLEST = 16
_SLACK = 4  # two parts may each put one object's centre just inside the other


def uncapped(
    detector: CanvasDetector,
    canvas: np.ndarray,
    found: np.ndarray,
    lowest: float,
    min_score: float,
    core: Rect | None = None,
) -> np.ndarray:
    """All its predictions, given those of one call. A part is shown in place, with the rest blanked."""
    bounds = Rect(0, 0, *detector.size_xy)
    core = core or bounds
    if not detector.most_boxes or np.count_nonzero(found["score"] >= min_score) < detector.most_boxes:
        return found
    if max(core.width, core.height) <= _SMALLEST:
        raise DetectorError(
            f"the model gives its limit of {detector.most_boxes} boxes everywhere; raise --min-score"
        )
    envelopes = predictions.envelopes(found)
    reach = int(np.quantile(envelopes[:, 2:] - envelopes[:, :2], 0.99) / 2) + 2 * _SLACK
    wide, halves = core.width >= core.height, []
    for half in core.split(-(-core.width // (1 + wide)), -(-core.height // (2 - wide))):
        shown, part = half.grow(reach).clip(bounds).yx, np.empty_like(canvas)
        part[:] = np.median(canvas[::8, ::8], axis=(0, 1))
        part[shown] = canvas[shown]
        [seen] = detector.detect(part[None], lowest)
        seen = uncapped(detector, canvas, seen, lowest, min_score, half)
        halves.append(seen[boxes.holds(np.array(half.grow(_SLACK)), boxes.centres(seen["box"]))])
    first, second = halves
    repeated = boxes.match(first["box"], second["box"], first["label"], second["label"])[1]
    parts = np.concatenate([first, second[~repeated]])
    # The few that are larger than the parts' overlap were seen whole at first, and in pieces since.
    large = found[(envelopes[:, 2:] - envelopes[:, :2]).max(axis=1) > 2 * reach]
    i, j = boxes.touching_pairs(parts["box"], large["box"], parts["label"], large["label"])
    return np.concatenate([np.delete(parts, i[boxes.iou(parts["box"][i], large["box"][j]) > 0.2]), large])
