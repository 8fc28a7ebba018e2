"""Keep what lies across the antimeridian together, rather than letting it go round the world."""

import numpy as np

TURN = 360


def near(longitudes: np.ndarray, middle: float) -> np.ndarray:
    return longitudes - TURN * np.round((longitudes - middle) / TURN)


def near_first(longitudes: np.ndarray) -> np.ndarray:
    return longitudes[0] + (longitudes - longitudes[0] + 180) % TURN - 180


def along_rings(longitudes: np.ndarray) -> np.ndarray:
    return np.unwrap(longitudes, period=TURN)
