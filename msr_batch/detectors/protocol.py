"""What a detector back end provides."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

DEFAULT_SIZE = 640


class Detector(Protocol):
    size_xy: tuple[int, int]  # of its input
    min_score: float  # the usual threshold for this kind of detector
    max_score: float

    @property
    def labels(self) -> Mapping[int, str]:
        """A class that is not here is labelled by its number."""

    def detect(self, canvases: np.ndarray, min_score: float) -> list[np.ndarray]:
        """From RGB uint8 (n, y, x, 3): for each canvas, rows of x_min, y_min, x_max, y_max, score, class."""


@dataclass(frozen=True)
class Recipe:
    """All that a worker with no shared disk needs to load a detector."""

    name: str
    fingerprint: str  # changes when the detector's answers may
    load: Callable[[], Detector]
