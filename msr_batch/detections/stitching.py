"""Tell by their outlines which pieces are of one object, and make one polygon of them."""

import numpy as np
import shapely

from msr_batch.detections import boxes
from msr_batch.detections.details import rectangles
from msr_batch.detections.tracing import polygonal

_GAP = 3  # px. A mask may stop this short of its crop's edge, and crops that share no more only abut.
_STRAIGHT = 0.05  # px: a vertex this close to a line is only where a seam crossed it


def fit(found: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """The IoU of each pair where both crops saw, among the parts that meet.

    One crop may show a ring as two arcs where the next shows one, so a part that the other lacks is no fault.
    """
    common = boxes.intersection(found["seen"][i], found["seen"][j])
    thin = _thin(common)
    band = rectangles(common + _GAP * boxes.OUTWARD * np.tile(thin, 2))
    a, b = shapely.intersection([found["outline"][i], found["outline"][j]], band)
    abut = thin.any(axis=1)
    for each in (a, b):
        each[abut] = shapely.intersection(_grown(each[abut], 2 * _GAP), band[abut])
    a, b = polygonal(a), polygonal(b)
    (shared, first), (_, second) = _meeting(a, b), _meeting(b, a)
    return shared / np.maximum(first + second - shared, 1e-9) * ~thin.all(axis=1)


def _thin(common: np.ndarray) -> np.ndarray:
    return common[:, 2:] - common[:, :2] <= _GAP


def _grown(shapes: np.ndarray, distance: float) -> np.ndarray:
    return shapely.buffer(shapes, distance, join_style="mitre")


def _meeting(own: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The area that each shares with the other, and that of its parts which share any."""
    parts, pair = shapely.get_parts(own, return_index=True)
    shared = np.nan_to_num(shapely.area(shapely.intersection(parts, other[pair])))
    return np.bincount(pair, shared, len(own)), np.bincount(
        pair, shapely.area(parts) * (shared > 0), len(own)
    )


def stitched(pieces: np.ndarray) -> shapely.Geometry:
    """Pieces that overlap leave no seam. Those that abut may leave a crack, which is filled."""
    whole = shapely.union_all(pieces["outline"])
    i, j = np.triu_indices(len(pieces), 1)
    common = boxes.intersection(pieces["seen"][i], pieces["seen"][j])
    seams = common[_thin(common).any(axis=1) & (common[:, 2:] >= common[:, :2]).all(axis=1)]
    if len(seams):
        closed = _grown(_grown(whole, _GAP), -_GAP)
        whole |= closed & shapely.union_all(rectangles(seams + _GAP * boxes.OUTWARD))
    return polygonal(np.array([shapely.simplify(whole, _STRAIGHT)]))[0]


def goes_on(outline: shapely.Geometry, seen: np.ndarray) -> bool:
    """Whether it reaches the edge of what these crops saw, which may be inside the box around them."""
    return shapely.dwithin(shapely.union_all(rectangles(seen)).boundary, outline, 1)
