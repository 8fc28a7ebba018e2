"""The job's slices that hold data, in an order that does not depend on its tiles.

For a per-window detector a slice goes through all octaves, since one object passes in several of them.
"""

from functools import cached_property

import numpy as np

from msr_batch.crops.cutting import Look, window_crops
from msr_batch.crops.findings import Findings
from msr_batch.crops.rules import Rules
from msr_batch.detections import boxes
from msr_batch.grid import Octaves
from msr_batch.stages.scoring import Scored


class Slices:
    def __init__(self, survey: Scored, rules: Rules, octaves: Octaves) -> None:
        self._grid, self._sliding, self._octaves = rules.grid, rules.sliding, octaves
        self._counts = rules.grid.count_xy(octaves.extents)
        self._firsts = np.append(0, self._counts.prod(axis=1).cumsum())
        self._keys, order = np.unique(
            self._key(survey.slices["octave"], survey.slices["core"]), return_index=True
        )
        self._crops, self.peaks = survey.slices[order], survey.peaks[order]
        self.scenes = octaves.scenes[self._crops["octave"]]

    def __len__(self) -> int:
        return len(self._crops)

    @cached_property
    def everything(self) -> np.ndarray:
        return self.whole(np.arange(len(self)))

    def whole(self, chosen: np.ndarray) -> np.ndarray:
        """The crops that search these slices as the exhaustive run does."""
        crops, lattice, octaves = self._crops[chosen], self._sliding, self._octaves
        if not lattice:
            return crops
        owner, depth = boxes.runs(np.bincount(octaves.scenes)[self.scenes[chosen]])
        octave = crops["octave"][owner] + depth
        cores = crops["core"][owner] * octaves.scales[octave, None]
        cells = np.ceil((cores - np.tile(lattice.middle_xy, 2)) / np.tile(lattice.stride_xy, 2)).astype(int)
        cells = boxes.intersection(cells, lattice.fitting(octaves.extents[octave]))
        some = boxes.area(cells) > 0
        return window_crops(octave[some], cells[some], lattice, Look.SLICE)

    def holding(self, findings: Findings) -> np.ndarray:
        """For each detection, the slice whose core holds it. One centred on nodata goes to the next slice."""
        found = findings.detections
        place = (
            (self._octaves.first_of(found["scene"]), found["box"])
            if self._sliding
            else findings.in_octave(found)
        )
        return np.searchsorted(self._keys, self._key(*place)).clip(max=len(self) - 1)

    def _key(self, octave: np.ndarray, box: np.ndarray) -> np.ndarray:
        x, y = self._grid.owner_xy(boxes.centres(box), self._octaves.extents[octave]).T
        return self._firsts[octave] + y * self._counts[octave, 0] + x
