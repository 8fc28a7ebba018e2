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
    a, b = shapely.intersection([found["outline"][i], found["outline"][j]], rectangles(common))
    for pair in np.flatnonzero(_abut(common).any(axis=1)).tolist():
        a[pair], b[pair] = _contacts(found[[i[pair], j[pair]]], common[pair])
    a, b = polygonal(a), polygonal(b)
    shapely.prepare(shared := polygonal(shapely.intersection(a, b)))
    both = np.nan_to_num(shapely.area(shared))
    return both / np.maximum(_area_meeting(a, shared) + _area_meeting(b, shared) - both, 1e-9)


def _abut(common: np.ndarray) -> np.ndarray:
    """For the rectangles that two crops share: whether they have no width, and no height."""
    return common[..., 2:] - common[..., :2] <= _GAP


def _contacts(pair: np.ndarray, seam: np.ndarray) -> list[shapely.Geometry]:
    """For pieces whose crops abut: where along the seam each reaches it, as bars from one to the other."""
    axis, bounds = int(_abut(seam).argmax()), shapely.bounds(pair["outline"])
    before = pair["seen"][:, axis] < seam[axis]
    depths = np.where(before, bounds[:, axis + 2] - 0.5, bounds[:, axis] + 0.5)
    if _abut(seam).all() or before[0] == before[1] or (np.abs(depths - seam[axis]) > _GAP + 1).any():
        return [shapely.Polygon()] * 2
    contacts = []
    for outline, depth in zip(pair["outline"], depths, strict=True):
        line = seam.clip(-boxes.FAR, boxes.FAR)
        line[axis::2] = depth
        bars = shapely.bounds(shapely.get_parts(outline & shapely.LineString(line.reshape(2, 2))))
        bars[:, axis::2] = depths.min() - _STRAIGHT, depths.max() + _STRAIGHT
        contacts.append(shapely.union_all(shapely.box(*bars[boxes.area(bars) > 0].T)))
    return contacts


def _area_meeting(own: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Of each one's parts that hold some of what it shares."""
    parts, pair = shapely.get_parts(own, return_index=True)
    return np.bincount(pair, shapely.area(parts) * shapely.intersects(shared[pair], parts), len(own))


def stitched(pieces: np.ndarray) -> shapely.Geometry:
    """Pieces that overlap leave no seam. Those that abut may leave a crack, which is closed."""
    i, j = boxes.touching_pairs(pieces["box"], pieces["box"])
    common = boxes.intersection(pieces["seen"][i], pieces["seen"][j])
    seams = np.flatnonzero((i < j) & _abut(common).any(axis=1))
    bridges = [shapely.intersection(*_contacts(pieces[[i[k], j[k]]], common[k])) for k in seams]
    whole = shapely.union_all([*pieces["outline"], *bridges])
    rings = shapely.get_rings(shapely.get_parts(whole))
    bounds = shapely.bounds(rings)
    cracks = rings[(bounds[:, 2:] - bounds[:, :2]).min(axis=1) < 1]  # no hole in a mask is so narrow
    whole = shapely.union_all([whole, *shapely.polygons(cracks)]) if len(cracks) else whole
    return polygonal(np.array([shapely.simplify(whole, _STRAIGHT)]))[0]


def goes_on(outline: shapely.Geometry, seen: np.ndarray) -> bool:
    """Whether it reaches the edge of what these crops saw, which may be inside the box around them."""
    return shapely.dwithin(shapely.union_all(rectangles(seen)).boundary, outline, 1)
