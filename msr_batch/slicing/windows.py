"""A per-window detector judges windows one by one, so a window's answer does not depend on its crop.

Its slices are those of full resolution, each through all octaves, since one object passes in several.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from msr_batch.crops.cutting import Look, window_crops
from msr_batch.crops.findings import Findings
from msr_batch.crops.rules import Rules
from msr_batch.detections import boxes
from msr_batch.grid import neighbourhoods
from msr_batch.scorers.tuned.scorer import UprightScorer
from msr_batch.slicing.protocol import Assignment, Slicing
from msr_batch.stages.classifying import classify

_TASK_SIDE = 2048  # of the part of a scene whose windows go together, through all octaves


class WindowRules(Rules):
    def score_at(self, odds: Any, scores: np.ndarray) -> np.ndarray:
        return scores


class _WindowFindings(Findings):
    @property
    def standing(self) -> np.ndarray:
        return self.sightings

    @property
    def candidates(self) -> np.ndarray:
        return self.sightings


class Windows(Slicing):
    packs, findings, tuned_scorer = False, _WindowFindings, UprightScorer

    @property
    def slices(self) -> int:
        return int(
            self.rules.grid.count_xy(self.octaves.extents[self.octaves.scales == 1]).prod(axis=1).sum()
        )

    @cached_property
    def _slice_area(self) -> float:
        """Of the cells that the average slice has, in all its octaves."""
        cells = boxes.area(self.lattice.fitting(self.octaves.extents)).sum()
        return max(cells, 1) * np.prod(self.lattice.stride_xy) / self.slices

    def cost(self, crops: np.ndarray) -> float:
        return float(boxes.area(crops["core"].astype(np.int64)).sum() / self._slice_area)

    def assignments(self, crops: np.ndarray, slots: int, batch_size: int) -> Iterator[Assignment]:
        """By place rather than by octave, so that the source is decoded once for them all."""
        places = boxes.centres(crops["core"]) / self.octaves.scales[crops["octave"], None]
        groups = neighbourhoods(self.octaves.scenes[crops["octave"]], places.astype(int), _TASK_SIDE)
        parts = (crops[members] for _, members in groups)
        tasks = [Assignment(part, self.cost(part), classify, part) for part in parts]
        return iter(sorted(tasks, key=lambda task: -task.canvases))  # so that workers finish together

    def whole(self, slices: np.ndarray) -> np.ndarray:
        lattice, octaves = self.lattice, self.octaves
        owner, depth = boxes.runs(np.bincount(octaves.scenes)[octaves.scenes[slices["octave"]]])
        octave = slices["octave"][owner] + depth
        cores = slices["core"][owner] * octaves.scales[octave, None]
        cells = np.ceil((cores - np.tile(lattice.middle_xy, 2)) / np.tile(lattice.stride_xy, 2)).astype(int)
        cells = boxes.intersection(cells, lattice.fitting(octaves.extents[octave]))
        some = boxes.area(cells) > 0
        return window_crops(octave[some], cells[some], lattice, Look.SLICE)

    def in_slice_octave(self, findings: Findings, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.octaves.first_of(found["scene"]), found["box"]
