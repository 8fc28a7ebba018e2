"""A detector of boxes gets canvases: a whole slice, or many crops side by side."""

from collections.abc import Iterator
from itertools import islice
from math import prod

import numpy as np

from msr_batch.crops.cutting import CROP
from msr_batch.crops.findings import Findings
from msr_batch.crops.packing import pack
from msr_batch.detections import boxes
from msr_batch.scorers.tuned.scorer import TunedScorer
from msr_batch.slicing.protocol import Assignment, Slicing
from msr_batch.stages.detecting import detect

MOST_CANVASES = 16
_FOR_A_COPY = 3  # times as many, which take as long
ROUNDS_LEFT = 3  # a task takes no more than this part of each worker's remaining share


class Canvases(Slicing):
    packs, findings, tuned_scorer = True, Findings, TunedScorer

    @property
    def slices(self) -> int:
        return int(self.rules.grid.count_xy(self.octaves.extents).prod(axis=1).sum())

    def cost(self, crops: np.ndarray) -> float:
        return float(boxes.area(crops["rect"].astype(np.int64)).sum() / np.prod(self.rules.grid.size_xy))

    def assignments(self, crops: np.ndarray, slots: int, batch_size: int) -> Iterator[Assignment]:
        grid = self.rules.grid
        large = (crops["rect"][:, 2:] - crops["rect"][:, :2] > grid.size_xy).any(axis=1)
        left, most = self.cost(crops), MOST_CANVASES * (1 if crops["exact"].any() else _FOR_A_COPY)
        for chosen, size_xy in ((large, grid.large_xy), (~large, grid.size_xy)):
            canvases, weight = pack(crops[chosen], size_xy), prod(size_xy) / prod(grid.size_xy)
            while True:
                # They shrink toward the end, so that workers finish together.
                size = max(int(min(left / (ROUNDS_LEFT * slots), most) / weight), 1)
                if not (group := list(islice(canvases, -(-size // batch_size) * batch_size))):
                    break
                placed = np.concatenate(group)[list(CROP.names or ())].astype(CROP)
                left -= self.cost(placed)
                yield Assignment(placed, len(group) * weight, detect, (group, size_xy))

    def whole(self, slices: np.ndarray) -> np.ndarray:
        return slices

    def in_slice_octave(self, findings: Findings, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return findings.in_octave(found)
