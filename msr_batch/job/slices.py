"""The job's slices that hold data, in an order that does not depend on its tiles."""

from collections.abc import Sequence

import numpy as np

from msr_batch.detections import boxes
from msr_batch.grid import Octave, SliceGrid
from msr_batch.job.scoring import Scored
from msr_batch.selection.findings import Findings


class Slices:
    def __init__(self, survey: Scored, grid: SliceGrid, octaves: Sequence[Octave]) -> None:
        self._grid, self._extents = grid, np.array([octave.extent_xy for octave in octaves])
        self._counts = grid.count_xy(self._extents)
        self._firsts = np.append(0, self._counts.prod(axis=1).cumsum())
        self._keys, order = np.unique(
            self._key(survey.slices["octave"], survey.slices["core"]), return_index=True
        )
        self.crops, self.peaks = survey.slices[order], survey.peaks[order]

    def __len__(self) -> int:
        return len(self.crops)

    def holding(self, findings: Findings) -> np.ndarray:
        """For each detection, the slice whose core holds it. One centred on nodata goes to the next slice."""
        return np.searchsorted(self._keys, self._key(*findings.in_octave(findings.detections))).clip(
            max=len(self) - 1
        )

    def _key(self, octave: np.ndarray, box: np.ndarray) -> np.ndarray:
        x, y = self._grid.owner_xy(boxes.centres(box), self._extents[octave]).T
        return self._firsts[octave] + y * self._counts[octave, 0] + x
