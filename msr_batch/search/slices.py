"""The job's slices that hold data, in an order that does not depend on its tiles."""

from functools import cached_property

import numpy as np

from msr_batch.crops.findings import Findings
from msr_batch.detections import boxes
from msr_batch.slicing.protocol import Slicing
from msr_batch.stages.scoring import Scored


class Slices:
    def __init__(self, survey: Scored, slicing: Slicing) -> None:
        self._slicing, self._grid, octaves = slicing, slicing.rules.grid, slicing.octaves
        self._counts = self._grid.count_xy(octaves.extents)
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

    def whole(self, chosen: np.ndarray, exact: bool = True) -> np.ndarray:
        crops = self._slicing.whole(self._crops[chosen])
        crops["exact"] = exact
        return crops

    def under(self, octave: np.ndarray, rects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a rectangle and a slice whose core it touches."""
        return boxes.touching_pairs(rects, self._crops["core"], octave, self._crops["octave"])

    def holding(self, findings: Findings, found: np.ndarray) -> np.ndarray:
        """For each box, the slice whose core holds it. One centred on nodata goes to the next slice."""
        place = self._slicing.in_slice_octave(findings, found)
        return np.searchsorted(self._keys, self._key(*place)).clip(max=len(self) - 1)

    def _key(self, octave: np.ndarray, box: np.ndarray) -> np.ndarray:
        x, y = self._grid.owner_xy(boxes.centres(box), self._slicing.octaves.extents[octave]).T
        return self._firsts[octave] + y * self._counts[octave, 0] + x
