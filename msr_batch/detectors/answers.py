"""Refuse boxes that cannot be meant, since they would otherwise end as a wrong count."""

from dataclasses import dataclass

import numpy as np

from msr_batch.detections import boxes, predictions

MOST_BOXES, MOST_OVERLAPS = 50_000, 5_000_000  # for one input
_LARGEST_CLASS = 2**31 - 1
_SAMPLE = 200
_LARGEST_SHARE = 1.5
_NEAR = 0.05  # of the input's side: a model that pads it may see things this far beyond it
_FAR = 256  # px: YOLO can put the centre of an object that the edge cuts nearly this far beyond it
_FEW_CLIPPED = 8


@dataclass
class Inspector:
    """Counts over all of a detector's answers, so that a stray box is dropped and a habit is refused."""

    size_xy: tuple[int, int]
    sure_from: float = -np.inf  # nothing is concluded from weaker boxes
    _seen: int = 0
    _wrong: int = 0
    _clipped: int = 0

    def passed(self, found: np.ndarray) -> np.ndarray:
        """The predictions that show something. A ValueError goes on from "it returned"."""
        found = found[found["box"].any(axis=1) | (found["score"] != 0)]  # zeros pad a list of fixed length
        if not len(found):
            return found
        _check_values(found)
        outer, size = predictions.envelopes(found), np.array(self.size_xy)
        flat = (predictions.sizes(found) <= 0).any(axis=1)
        gap = (np.maximum(outer[:, :2] - size, -outer[:, 2:]) / size).max(axis=1)
        off = (gap > _NEAR) | (np.abs(boxes.centres(outer) - size / 2) > size / 2 + _FAR).any(axis=1)
        clipped = (gap >= 0) & ~off  # a box beyond the edge, or what clipping leaves of one
        sure, good = found["score"] >= self.sure_from, ~(flat | off | clipped)

        corners = found["box"][sure & ~flat]
        if len(corners) and np.abs(corners).max() <= _LARGEST_SHARE and (corners % 1).any():
            raise ValueError(f"{_shown(corners)}, which seems to be in shares of the input and not in pixels")
        self._seen += int(sure.sum())
        wrong, clipped = sure & ~good & ~clipped, sure & clipped
        self._wrong += int(wrong.sum())
        self._clipped += int(clipped.sum())
        if wrong.any() and self._wrong > self._seen / 4:
            if (wrong & off).any():
                raise self._off(found[wrong & off])
            raise ValueError(f"{_shown(found['box'][wrong])}, which has no area, as if it were a point")
        if clipped.any() and self._clipped > max(_FEW_CLIPPED, 0.6 * self._seen):
            raise self._off(found[clipped])
        _check_overlaps(outer[good])
        return found[good]

    def _off(self, found: np.ndarray) -> ValueError:
        return ValueError(
            f"{_shown(found['box'])}, which is off its input of {self.size_xy[0]} x {self.size_xy[1]} px, "
            "as if it were at another scale or from another origin"
        )


def _shown(corners: np.ndarray) -> str:
    return f"the box [{', '.join(f'{value:.4g}' for value in corners[0])}]"


def _check_values(found: np.ndarray) -> None:
    if len(found) > MOST_BOXES:
        raise ValueError(
            f"{len(found):,} boxes for one input, and the limit is {MOST_BOXES:,}; "
            "suppress duplicates, raise --min-score or lower --input-size"
        )
    numbers = found["box"], found["score"], found["label"]
    if not all(np.isfinite(each).all() for each in numbers) or np.isinf(found["angle"]).any():
        raise ValueError("a box that is not finite")
    classes = found["label"]
    if (odd := (classes < 0) | (classes > _LARGEST_CLASS) | (classes % 1 > 0)).any():
        raise ValueError(
            f"the class {classes[odd][0]:.12g}, which is not a whole number from 0 to {_LARGEST_CLASS}"
        )


def _check_overlaps(outer: np.ndarray) -> None:
    """Merging holds every pair that overlaps in memory."""
    if len(outer) ** 2 <= MOST_OVERLAPS:
        return
    sample = outer[:: len(outer) // _SAMPLE]
    each = np.mean([np.count_nonzero(boxes.area(boxes.intersection(outer, box))) for box in sample])
    if each * len(outer) > MOST_OVERLAPS:
        raise ValueError(
            f"{len(outer):,} boxes for one input that each overlap about {each:,.0f} others, and the limit "
            f"is {MOST_OVERLAPS:,} overlaps; suppress duplicates or raise --min-score"
        )
