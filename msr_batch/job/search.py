"""The state of a job's search, and the steps that extend it: score, plan, and run crops."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np

from msr_batch.detections import boxes
from msr_batch.detections.sightings import SIGHTING
from msr_batch.digest import digest
from msr_batch.job import maps
from msr_batch.job.detecting import detect
from msr_batch.job.planning import look_up, plan
from msr_batch.job.pyramids import build_pyramids
from msr_batch.job.request import Request
from msr_batch.job.runner import Runner
from msr_batch.job.scoring import Batch, Scored, batches, score
from msr_batch.job.task import Task
from msr_batch.selection.crops import CROP, Cropping, Look
from msr_batch.selection.findings import Findings
from msr_batch.selection.packing import pack
from msr_batch.selection.second_looks import second_looks
from msr_batch.selection.windows import Scorer

NO_CROPS = np.empty(0, np.intp)
_MOST_CANVASES = 16


class Search:
    """Crops are numbered as they are run. Callers hold sets of those numbers."""

    def __init__(self, request: Request, runner: Runner) -> None:
        self.request, self.runner, self.job, self.rules = request, runner, request.job, request.rules
        self.batches = list(batches(self.job.octaves, self.job.tile_size))
        self.imagery = digest(
            [(scene.fingerprint, scene.view) for scene in self.job.scenes], self.job.octaves
        )
        self.crops, self._sightings = np.empty(0, CROP), np.empty(0, SIGHTING)
        self._slice_numbers: dict[bytes, int] = {}
        self._last_plan = "", np.empty(0, CROP)
        self.canvases = Counter[str]()  # for each stage
        self._packed_canvases, self._packed_cost = 0, 0.0
        self._pyramids = build_pyramids(runner, self.job)

    @property
    def detector(self) -> str:
        assert self.job.recipe is not None
        return self.job.recipe.fingerprint

    @property
    def fill(self) -> float | None:
        """The share of the packed canvases that crops cover."""
        return self._packed_cost / self._packed_canvases if self._packed_canvases else None

    def score(self, scorer: Scorer, only: list[Batch] | None = None) -> Scored:
        """Maps are stored when the whole job is scored."""
        stores = {} if only else self._map_stores(scorer)
        tasks = [
            Task(
                score,
                (tiles, scorer, self.rules.grid, [stores.get(tile.octave) for tile in tiles]),
                self.imagery,
                sum(tile.rect.area for tile in tiles),
            )
            for tiles in only or self.batches
        ]
        stage = "saliency" if scorer.name == "msr" else "scoring"
        return Scored.of(scorer, only or self.batches, tasks, self.runner.run(stage, tasks))

    def _map_stores(self, scorer: Scorer) -> dict[int, maps.MapStore]:
        numbers: dict[int, list[int]] = {scene: [] for scene in self._pyramids}
        for number, octave in enumerate(self.job.octaves):
            if octave.scene in numbers and self.request.stores_maps(octave):
                numbers[octave.scene].append(number)
        tasks = [
            Task(maps.prepare_maps, (scene, octaves, scorer), None) for scene, octaves in numbers.items()
        ]
        stores = {}
        for (scene, octaves), record in zip(numbers.items(), self.runner.run("pyramid", tasks), strict=True):
            copy = self.job.copies[scene]
            assert copy is not None
            for number, identity in zip(octaves, record["identities"].tolist(), strict=True):
                stores[number] = maps.MapStore(
                    maps.group_of(copy, scorer), self.job.octaves[number].scale, identity
                )
        return stores

    def by_batch(self, among: list[Batch], octave: np.ndarray, rects: np.ndarray) -> list[np.ndarray]:
        """For each batch, the indices of the rectangles that its tiles or their slices may touch."""
        tiles = [(index, *tile.rect, tile.octave) for index, batch in enumerate(among) for tile in batch]
        table = np.array(tiles)
        reach = table[:, 1:5] + np.array([0, 0, *self.rules.grid.size_xy])
        tile, rect = boxes.touching_pairs(reach, rects, table[:, 5], octave)
        starts = np.searchsorted(table[tile, 0], np.arange(1, len(among)))
        return [np.unique(indices) for indices in np.split(rect, starts)]

    def plan(self, scored: Scored, threshold: float, cropping: Cropping, earlier: np.ndarray) -> np.ndarray:
        """Crops for the windows that reach the threshold, less those that the `earlier` crops answer for."""
        settings = self.rules.grid, scored.scorer.stride, threshold, cropping
        if (key := digest(scored.records, settings, earlier)) != self._last_plan[0]:
            near = self.by_batch(scored.batches, earlier["octave"], earlier["core"])
            tasks = [
                Task(plan, (record, tiles, *settings, earlier[indices]), self.imagery)
                for record, tiles, indices in zip(scored.records, scored.batches, near, strict=True)
            ]
            self._last_plan = (
                key,
                np.concatenate([record["crops"] for record in self.runner.run("planning", tasks)]),
            )
        return self._last_plan[1]

    def ranks(self, scored: Scored, octave: np.ndarray, box: np.ndarray) -> np.ndarray:
        """The share of all windows that would select the centre of each box."""
        centres, best = boxes.centres(box), np.full(len(box), -np.inf)
        near = self.by_batch(scored.batches, octave, np.tile(centres, 2))
        tasks = [
            Task(
                look_up,
                (record, tiles, self.rules.grid, scored.scorer.stride, octave[held], centres[held]),
                None,
            )
            for record, tiles, held in zip(scored.records, scored.batches, near, strict=True)
            if len(held)
        ]
        for held, record in zip(filter(len, near), self.runner.run("planning", tasks), strict=True):
            best[held] = np.fmax(best[held], record["scores"])
        return scored.ranking.share(best)

    def cost(self, crops: np.ndarray) -> float:
        """About how many canvases these would take."""
        return float(boxes.area(crops["rect"]).sum() / np.prod(self.rules.grid.size_xy))

    def _numbers_if_run(self, crops: np.ndarray) -> np.ndarray:
        known = np.full(len(crops), -1)
        for index in np.flatnonzero(crops["look"] == Look.SLICE).tolist():
            known[index] = self._slice_numbers.get(crops[index].tobytes(), -1)
        return known

    @property
    def slices_run(self) -> int:
        return len(self._slice_numbers)

    def run(self, stage: str, crops: np.ndarray) -> np.ndarray:
        """Detect in the crops, and give their numbers. A slice is never run twice."""
        known = self._numbers_if_run(crops)
        new, first = crops[known < 0], len(self.crops)
        groups: list[np.ndarray] = []
        records = self.runner.run(stage, self._detection_tasks(stage, new, groups), self.cost(new))
        found, number = [self._sightings], first
        for placed, record in zip(groups, records, strict=True):
            record["sightings"]["crop"] += number
            found.append(record["sightings"])
            number += len(placed)
        self._sightings, self.crops = np.concatenate(found), np.concatenate([self.crops, *groups])
        for index in (first + np.flatnonzero(self.crops["look"][first:] == Look.SLICE)).tolist():
            self._slice_numbers[self.crops[index].tobytes()] = index
        return np.concatenate([known[known >= 0], np.arange(first, number)])

    def _detection_tasks(self, stage: str, crops: np.ndarray, groups: list[np.ndarray]) -> Iterator[Task]:
        """Tasks shrink toward the end, so that workers finish together. Their crops go to `groups`."""
        batch_size, lowest = self.request.settings.batch_size, self.rules.lowest_score
        depends_on, left = digest(self.imagery, self.detector), self.cost(crops)
        canvases = pack(crops, self.rules.grid.size_xy)
        while group := list(
            islice(canvases, -(-int(np.clip(left / 6, 1, _MOST_CANVASES)) // batch_size) * batch_size)
        ):
            placed = np.concatenate(group)[list(CROP.names or ())].astype(CROP)
            groups.append(placed)
            left -= self.cost(placed)
            self.canvases[stage] += len(group)
            self._packed_canvases += len(group) - int(np.count_nonzero(placed["look"] == Look.SLICE))
            self._packed_cost += self.cost(placed[placed["look"] != Look.SLICE])
            yield Task(detect, (group, lowest, batch_size), depends_on, self.cost(placed))

    def findings(self, *numbers: np.ndarray) -> Findings:
        chosen = np.unique(np.concatenate(numbers))
        sightings = self._sightings[np.isin(self._sightings["crop"], chosen)]
        return Findings(self.rules, self.job.octaves, self.crops, chosen, sightings)

    def settle(self, findings: Findings, phase: int, follow_hints: bool) -> Findings:
        """Take second looks until none is due."""
        while len(due := second_looks(findings, phase, follow_hints)):
            findings = self.findings(findings.numbers, self.run("second looks", due))
        return findings
