"""Share crops out among detection tasks: on canvases, or as windows."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from msr_batch.crops.cutting import CROP
from msr_batch.crops.packing import pack
from msr_batch.detections import boxes
from msr_batch.engine.records import Record
from msr_batch.grid import neighbourhoods
from msr_batch.request import Request
from msr_batch.stages.classifying import classify
from msr_batch.stages.detecting import detect

MOST_CANVASES = 16
ROUNDS_LEFT = 3  # a task takes no more than this part of each worker's remaining share
WINDOWS_TASK = 2048  # side of the part of a scene whose windows go together, through all octaves


class Lot(NamedTuple):
    """What one task is given."""

    crops: np.ndarray
    canvases: float
    function: Callable[..., Record]
    argument: Any


class Canvases:
    def __init__(self, request: Request) -> None:
        self._size_xy, self._batch = request.rules.grid.size_xy, request.call.batch_size

    def cost(self, crops: np.ndarray) -> float:
        """About how many canvases these would take."""
        return float(boxes.area(crops["rect"].astype(np.int64)).sum() / np.prod(self._size_xy))

    def lots(self, crops: np.ndarray, slots: int) -> Iterator[Lot]:
        """They shrink toward the end, so that workers finish together."""
        canvases, left = pack(crops, self._size_xy), self.cost(crops)
        while True:
            size = int(np.clip(left / (ROUNDS_LEFT * slots), 1, MOST_CANVASES))
            if not (group := list(islice(canvases, -(-size // self._batch) * self._batch))):
                return
            placed = np.concatenate(group)[list(CROP.names or ())].astype(CROP)
            left -= self.cost(placed)
            yield Lot(placed, len(group), detect, group)


class Windows:
    """A canvas stands for as many windows as the average slice has, in all its octaves."""

    def __init__(self, request: Request) -> None:
        self._octaves, lattice = request.job.octaves, request.rules.sliding
        assert lattice is not None
        cells = boxes.area(lattice.fitting(self._octaves.extents)).sum()
        self._unit = max(cells, 1) * np.prod(lattice.stride_xy) / request.slices

    def cost(self, crops: np.ndarray) -> float:
        return float(boxes.area(crops["core"].astype(np.int64)).sum() / self._unit)

    def lots(self, crops: np.ndarray, slots: int) -> Iterator[Lot]:
        """By place rather than by octave, so that the source is decoded once for them all."""
        places = boxes.centres(crops["core"]) / self._octaves.scales[crops["octave"], None]
        groups = neighbourhoods(self._octaves.scenes[crops["octave"]], places.astype(int), WINDOWS_TASK)
        parts = (crops[members] for _, members in groups)
        lots = [Lot(part, self.cost(part), classify, part) for part in parts]
        return iter(sorted(lots, key=lambda lot: -lot.canvases))  # so that workers finish together
