"""Trace masks into polygons that lie within a pixel of their edges."""

from collections.abc import Sequence

import cv2
import numpy as np
import shapely

_TOLERANCE = 0.4  # px, on top of the half pixel that smoothing may move an edge
_TOLERANCE_SHARE = 0.04  # of area over perimeter, so that small and thin shapes keep their area
_BOTH_BYTES = np.uint16(0x101)  # doubles a row more quickly than resizing does


def trace(patches: Sequence[np.ndarray], origins: np.ndarray) -> np.ndarray:
    """A valid polygon or multipolygon for each boolean patch, with its corner at its origin, or None."""
    outlines = np.full(len(patches), None)
    contours: list[np.ndarray] = []
    owners, holes, pixels = [], [], np.zeros(len(patches))
    for number, patch in enumerate(patches):
        pixels[number] = np.count_nonzero(patch)
        for contour, is_hole in _contours(patch) if pixels[number] else ():
            contours.append(contour)
            owners.append(number)
            holes.append(is_hole)
    if not contours:
        return outlines
    owner, shell = np.array(owners), ~np.array(holes)
    points, ring, lengths = _smoothed(*_corners(contours))
    perimeters = np.bincount(owner, lengths, len(patches))
    tolerances = np.minimum(_TOLERANCE_SHARE * pixels[owner] / perimeters[owner], _TOLERANCE)
    points, ring = _simplified(points, ring, tolerances)
    rings = shapely.linearrings(points + origins[owner].take(ring, axis=0), indices=ring)
    polygons, owner = shapely.polygons(rings, indices=np.cumsum(shell) - 1), owner[shell]
    alone = np.bincount(owner)[owner] == 1
    outlines[owner[alone]] = polygons[alone]
    if not alone.all():
        shapely.multipolygons(polygons[~alone], indices=owner[~alone], out=outlines)
    return valid(outlines)


def valid(outlines: np.ndarray) -> np.ndarray:
    """Repaired in place, where a ring touches itself."""
    broken = ~shapely.is_valid(outlines) & ~shapely.is_missing(outlines)
    if broken.any():
        # Buffering is several times quicker, but can drop one side of a ring that crosses itself.
        repaired = shapely.buffer(outlines[broken], 0)
        lost = ~np.isclose(
            shapely.area(repaired), shapely.area(outlines[broken]), 1e-3, 0
        ) | shapely.is_empty(repaired)
        repaired[lost] = shapely.make_valid(outlines[broken][lost])
        outlines[broken] = polygonal(repaired)
    return outlines


def polygonal(shapes: np.ndarray) -> np.ndarray:
    """Without the lines and points that an overlay can leave, in place. None where no area is left."""
    for index in np.flatnonzero(shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION):
        parts = shapely.get_parts(shapely.get_parts(shapes[index]))
        parts = parts[shapely.area(parts) > 0]
        shapes[index] = parts[0] if len(parts) == 1 else shapely.MultiPolygon(list(parts))
    shapes[~(shapely.area(shapes) > 0)] = None
    return shapes


def _contours(patch: np.ndarray) -> list[tuple[np.ndarray, bool]]:
    """Each shell and then its holes, at twice the size: OpenCV follows pixels' centres, not their edges."""
    doubled = np.multiply(patch, _BOTH_BYTES, order="C").view(np.uint8).repeat(2, axis=0)
    contours, links = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    if len(contours) == 1:
        return [(contours[0], False)]
    places = [
        (number if shell < 0 else shell, shell >= 0, number)
        for number, shell in enumerate(links[0, :, 3].tolist())
    ]
    return [(contours[number], is_hole) for _, is_hole, number in sorted(places)]


def _corners(contours: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The corners of the pixels' edges, as x + iy, and the ring of each."""
    points = ((np.concatenate(contours) + 1) >> 1).astype(np.float32).view(np.complex64).ravel()
    ring = _rings(contours)
    moved = points != points[_neighbours(ring)[0]]
    return points[moved], ring[moved]


def _rings(parts: list[np.ndarray]) -> np.ndarray:
    return np.arange(len(parts)).repeat([len(each) for each in parts])


def _neighbours(ring: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The point before each in its ring, and the one after."""
    before, after = np.arange(len(ring)) - 1, np.arange(len(ring)) + 1
    first = np.flatnonzero(np.diff(ring, prepend=-1))
    last = np.append(first[1:], len(ring)) - 1
    before[first], after[last] = last, first
    return before, after


def _smoothed(points: np.ndarray, ring: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Stairs become slopes through the middles of their edges, and true corners stay.

    Gives points, their rings, and the length of each ring.
    """
    before, after = _neighbours(ring)
    edge = points[after] - points
    length = np.abs(edge)
    step = (length == 1) & ((edge[before] * edge[after].conj()).real > 0)
    corner = ~(step | step[before])
    smooth = (points + 0.5 * edge).repeat(1 + corner)
    smooth[np.flatnonzero(corner) + np.arange(corner.sum())] = points[corner]
    return smooth.view(np.float32).reshape(-1, 2), ring.repeat(1 + corner), np.bincount(ring, length)


def _simplified(
    points: np.ndarray, ring: np.ndarray, tolerances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    ends = np.cumsum(np.bincount(ring)).tolist()
    rings = []
    for start, stop, tolerance in zip([0, *ends], ends, tolerances.tolist(), strict=False):
        fewer = cv2.approxPolyDP(points[start:stop], tolerance, True)
        rings.append(fewer if len(fewer) > 3 else points[start:stop, None])
    return np.concatenate(rings)[:, 0], _rings(rings)
