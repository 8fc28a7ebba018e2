"""Keep what lies across the antimeridian together, rather than letting it go round the world."""

import numpy as np

TURN = 360


def near(longitudes: np.ndarray, middle: float) -> np.ndarray:
    return longitudes - TURN * np.round((longitudes - middle) / TURN)


def near_first(longitudes: np.ndarray) -> np.ndarray:
    return longitudes[0] + (longitudes - longitudes[0] + 180) % TURN - 180


def along_rings(longitudes: np.ndarray) -> np.ndarray:
    return np.unwrap(longitudes, period=TURN)


def split(rings: np.ndarray) -> np.ndarray:
    """Shapes from -180 to 180 degrees for rings (n, point, xy), in two parts where one lies across."""
    import shapely  # most workers need none of it

    longitudes = along_rings(rings[..., 0])
    longitudes -= (longitudes.min(axis=1, keepdims=True) + 180) // TURN * TURN
    polygons = shapely.polygons(np.dstack([longitudes, rings[..., 1]]))
    for index in np.flatnonzero(longitudes.max(axis=1) > 180):
        west, east = (polygons[index] & shapely.box(x, -90, x + TURN, 90) for x in (-180, 180))
        polygons[index] = west | shapely.transform(east, lambda points: points - (TURN, 0))
    return polygons
