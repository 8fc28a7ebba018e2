"""An object's shape: its upright `box`, and within that perhaps a turned box, an outline or a point."""

import cv2
import numpy as np

from msr_batch.detections import boxes

POINT_SIDE = 24  # of the box around a point. Two such have an IoU of 0.5 at a third of this apart.
SURE_KEYPOINT = 0.5  # the score from which one counts as visible
_SQUARE = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2
_ASKEW = np.radians(3)


def is_turned(found: np.ndarray) -> np.ndarray:
    return ~np.isnan(found["turned"][:, 4])


def has_details(found: np.ndarray) -> bool:
    """Only then are there fields for outlines and key points, which would slow every copy of plain boxes."""
    return found.dtype.hasobject


def outlines(found: np.ndarray) -> np.ndarray:
    """Shapely's polygons, multipolygons and points. None where there is only a box."""
    return found["outline"] if has_details(found) else np.full(len(found), None)


def keypoints(found: np.ndarray) -> np.ndarray:
    """For each, rows of x, y and score, or None."""
    return found["keypoints"] if has_details(found) else np.full(len(found), None)


def is_point(found: np.ndarray) -> np.ndarray:
    return _dimensions(found) == 0


def is_outlined(found: np.ndarray) -> np.ndarray:
    return _dimensions(found) == 2


def centres(found: np.ndarray) -> np.ndarray:
    """Of their boxes. A point is its own, even where an edge cuts the box around it."""
    result = boxes.centres(found["box"])
    if (points := is_point(found)).any():
        import shapely  # boxes need none of it

        result[points] = shapely.get_coordinates(found["outline"][points])
    return result


def _dimensions(found: np.ndarray) -> np.ndarray:
    if not has_details(found):
        return np.full(len(found), -1, np.int8)
    import shapely  # boxes need none of it

    return shapely.get_dimensions(found["outline"])


def turned_corners(centre: np.ndarray, size: np.ndarray, angle: np.ndarray) -> np.ndarray:
    points = (_SQUARE.real * size[:, :1] + 1j * _SQUARE.imag * size[:, 1:]) * np.exp(1j * angle[:, None])
    return np.dstack([points.real, points.imag]) + centre[:, None]


def corners(found: np.ndarray) -> np.ndarray:
    """As (n, 4, xy)."""
    points, chosen = boxes.corners(found["box"]), is_turned(found)
    turned = found["turned"][chosen].astype(float)
    points[chosen] = turned_corners(found["box"][chosen, :2] + turned[:, :2], turned[:, 2:4], turned[:, 4])
    return points


def turned_around(pieces: np.ndarray, box: np.ndarray) -> np.ndarray:
    """For the rectangle that they make up. The smaller a piece, the less it shows of how the object lies."""
    if len(pieces) == 1:
        return pieces["turned"][0]
    import shapely  # only turned boxes need it

    seen = shapely.box(*pieces["seen"].clip(-boxes.FAR, boxes.FAR).T)
    parts = shapely.intersection(shapely.polygons(corners(pieces)), seen)
    order = np.argsort(-shapely.area(parts), kind="stable")
    parts, seen, turned = parts[order], seen[order], pieces["turned"][order].astype(float)
    parts[1:] = shapely.difference(parts[1:], [shapely.union_all(seen[:k]) for k in range(1, len(seen))])
    points, piece = shapely.get_coordinates(parts, return_index=True)
    # A sliver's rectangle follows the crop's edge. It may lengthen the object, but not widen it.
    askew = np.abs(np.sin(2 * (turned[piece, 4] - turned[0, 4]))) > np.sin(2 * _ASKEW)
    centre, heading = corners(pieces)[order[0]].mean(axis=0), np.exp(1j * turned[0, 4])
    local = ((points - centre) @ [1, 1j]) / heading
    local[askew] = local[askew].real if np.ptp(local.real) > np.ptp(local.imag) else 1j * local[askew].imag
    local *= heading
    middle, size, degrees = cv2.minAreaRect(np.column_stack([local.real, local.imag]).astype(np.float32))
    return np.array([*centre + middle - box[:2], *size, np.radians(degrees)])


def areas(a: np.ndarray, b: np.ndarray, within: np.ndarray | None = None) -> np.ndarray:
    """Pair by pair: what the two share, the first's own, and the second's. Turned ones end at `within`."""
    upright = boxes.intersection(a["box"], b["box"]), a["box"], b["box"]
    result = np.array([boxes.area(box) for box in upright])
    if (turned := is_turned(a) & is_turned(b)).any():
        seen = None if within is None else within[turned]
        result[:, turned] = polygon_areas(corners(a[turned]), corners(b[turned]), seen)
    if (outlined := is_outlined(a) & is_outlined(b)).any():
        import shapely  # boxes need none of it

        first, second = a["outline"][outlined], b["outline"][outlined]
        result[:, outlined] = shapely.area([shapely.intersection(first, second), first, second])
    if (points := is_point(a) & is_point(b)).any():
        result[1:, points] = 1
        result[0, points] = _nearness(a[points], b[points])
    return result


def _nearness(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """What the boxes of two points would share if they lay in a row. A coarser octave's are larger."""
    sides = np.hstack([each["box"][:, 2:] - each["box"][:, :2] for each in (a, b)])
    return (1 - np.hypot(*(centres(a) - centres(b)).T) / sides.max(axis=1, initial=POINT_SIDE)).clip(0)


def iou(found: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    if not has_details(found) and not is_turned(found).any():
        return boxes.iou(found["box"][i], found["box"][j])
    return iou_of(areas(found[i], found[j]))


def polygon_areas(a: np.ndarray, b: np.ndarray, within: np.ndarray | None = None) -> np.ndarray:
    import shapely  # only turned boxes need it

    first, second = shapely.polygons(a), shapely.polygons(b)
    if within is not None:
        seen = shapely.box(*within.clip(-boxes.FAR, boxes.FAR).T)
        first, second = shapely.intersection([first, second], seen)
    return shapely.area([shapely.intersection(first, second), first, second])


def iou_of(measured: np.ndarray) -> np.ndarray:
    shared, first, second = measured
    return shared / np.maximum(first + second - shared, 1e-9)
