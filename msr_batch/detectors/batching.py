"""Give a model batches only as large as it has been seen to answer rightly.

Some take any batch and answer only for its first few inputs. Blank inputs cannot show that, so real ones do.
"""

from collections.abc import Callable

import numpy as np

from msr_batch.errors import DetectorError

_SCORE_NOISE, _PIXEL_NOISE = 0.02, 2  # a batch is summed in another order


class Batching:
    def __init__(self, detect: Callable[[np.ndarray, float], list[np.ndarray]]) -> None:
        self._detect, self._proven = detect, 1
        self._limit: int | None = None

    def detect(self, canvases: np.ndarray, min_score: float) -> list[np.ndarray]:
        step = self._limit or len(canvases)
        parts = (canvases[start : start + step] for start in range(0, len(canvases), step))
        return [found for part in parts for found in self._part(part, min_score)]

    def _part(self, canvases: np.ndarray, min_score: float) -> list[np.ndarray]:
        if len(canvases) <= self._proven:
            return self._detect(canvases, min_score)
        alone = [self._detect(canvas[None], min_score)[0] for canvas in canvases]
        if telling := [number for number, found in enumerate(alone) if len(_clear(found, min_score))]:
            order = np.resize(telling, len(canvases))  # so that each place in the batch has an object
            try:
                together = self._detect(canvases[order], min_score)
            except DetectorError:
                together = []
            same = [_alike(alone[n], found, min_score) for n, found in zip(order, together, strict=False)]
            if (right := [*same, False].index(False)) == len(canvases):
                self._proven = right
            else:
                self._limit = max(right, 1)  # which is then tried in its turn
        return alone


def _clear(found: np.ndarray, min_score: float) -> np.ndarray:
    return found[found["score"] > min_score + _SCORE_NOISE]


def _alike(first: np.ndarray, second: np.ndarray, min_score: float) -> bool:
    from scipy.spatial import KDTree  # slow to import, and most runs have no batches

    def points(found: np.ndarray) -> np.ndarray:
        return np.column_stack(
            [found["box"] / _PIXEL_NOISE, found["score"] / _SCORE_NOISE, 2 * found["label"]]
        )

    return all(
        (KDTree(points(other)).query(points(_clear(found, min_score)), p=np.inf)[0] <= 1).all()
        for found, other in ((first, second), (second, first))
    )
