"""Outlines for the formats whose polygons have no holes. A cut of no width leads to each hole."""

from collections.abc import Sequence

import numpy as np
import shapely


def rings_without_holes(shape: shapely.Geometry) -> list[np.ndarray]:
    """One for each part, without its closing point."""
    parts = (part for part in shapely.get_parts(shape) if part.area)
    return [
        joined([shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(part)]) for part in parts
    ]


def joined(rings: Sequence[np.ndarray]) -> np.ndarray:
    """Each further ring is visited from the nearest point, there and back."""
    path, *others = rings
    for ring in others:
        from scipy.spatial import KDTree  # slow to import, and most outlines have one ring

        distances, nearest = KDTree(path).query(ring)
        start = int(np.argmin(distances))
        fork = int(np.asarray(nearest)[start])
        path = np.vstack([path[: fork + 1], ring[start:], ring[: start + 1], path[fork:]])
    return path
