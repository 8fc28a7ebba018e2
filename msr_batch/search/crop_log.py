"""The state of a job's search, and the steps that extend it: score, plan, and run crops."""

import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType

import numpy as np

from msr_batch.crops.cutting import CROP, Look
from msr_batch.crops.findings import Findings
from msr_batch.crops.second_looks import second_looks
from msr_batch.detections import boxes
from msr_batch.detections.sightings import SIGHTING
from msr_batch.digest import digest
from msr_batch.engine.records import Records
from msr_batch.engine.runner import Runner
from msr_batch.engine.task import Task
from msr_batch.request import Request
from msr_batch.scorers.protocol import Scorer
from msr_batch.slicing.protocol import ROUNDS_LEFT, Canvases, Lot, Windows
from msr_batch.stages import map_store
from msr_batch.stages.cropping import Stored, Wanted, crop_windows, look_up
from msr_batch.stages.merging import Seen
from msr_batch.stages.pyramids import build_pyramids
from msr_batch.stages.scoring import Batch, Scored, batches, score, tiles_of

NO_CROPS = np.empty(0, np.intp)
_PLANNED_TOGETHER = 16


class Search:
    """Crops are numbered as they are run. Callers hold sets of those numbers."""

    def __init__(
        self, request: Request, runner: Runner, skipped: Mapping[int, str] = MappingProxyType({})
    ) -> None:
        self.request, self.runner, self.job, self.rules = request, runner, request.job, request.rules
        self.skipped, self.records = skipped, Records(self.job.out)
        job = self.job
        # Skipped scenes leave their batches afterwards, so that the records of the others still serve.
        every = batches(tiles_of(job, max(self.rules.grid.size_xy)), job.tile_size)
        self.batches = [
            kept
            for batch in every
            if (kept := [tile for tile in batch if job.octaves[tile.octave].scene not in skipped])
        ]
        scenes = [scene.identity for scene in job.scenes]
        self._identities = [digest(scenes[octave.scene], octave) for octave in job.octaves]
        self.imagery = digest(self._identities)
        assert job.recipe is not None
        self.detector = digest(job.recipe.fingerprint, request.call.classes)
        self._changes = f"changes-{self.detector}"
        self._answers = digest(job.recipe.contents, self.records.read_note(self._changes))
        self.reused = 0.0
        self.dispatch = Windows(request) if self.rules.sliding else Canvases(request)
        self.cost = self.dispatch.cost
        self.crops, self._sightings = np.empty(0, CROP), np.empty(0, SIGHTING)
        self.seen: list[Seen] = []  # the tasks that saw something
        self._slice_numbers: dict[bytes, int] = {}
        self._last_plan = "", np.empty(0, CROP)
        self.canvases = Counter[str]()  # for each stage
        self.whole_work = self._packed_cost = 0.0
        build_pyramids(runner, job, skipped)

    def _imagery_of(self, octaves: Iterable[int]) -> str:
        """So that a changed scene spoils only the records of the tasks that read it."""
        return digest([self._identities[octave] for octave in sorted(set(octaves))])

    def _lots(self, crops: np.ndarray) -> Iterator[Lot]:
        """The cluster's size shapes the tasks. A run that continues keeps the first, to find its records."""
        slots = max(self.runner.workers.slots(), 2)
        if self.cost(crops) > 2 * ROUNDS_LEFT:  # or else each task is one canvas anyway
            slots = self.records.first_choice(f"slots-{digest(crops, self.detector)}", slots)
        return self.dispatch.lots(crops, slots)

    def forget_answers(self) -> None:
        """So that later searches use none of the detector's recorded answers."""
        self.records.write_note(self._changes, uuid.uuid4().hex)

    @property
    def work(self) -> float:
        return sum(self.canvases.values())

    @property
    def fill(self) -> float | None:
        """The share of the packed canvases that crops cover."""
        return (
            self._packed_cost / (self.work - self.whole_work)
            if self._packed_cost and not self.rules.sliding
            else None
        )

    def score(self, scorer: Scorer, only: list[Batch] | None = None) -> Scored:
        """Maps are stored when the whole job is scored."""
        among = only or self.batches
        return self.score_each([scorer] * len(among), among, {} if only else self._map_stores(scorer))

    def score_each(
        self, scorers: Sequence[Scorer], among: list[Batch], stores: Mapping[int, map_store.MapStore]
    ) -> Scored:
        """Each batch by its own scorer."""
        tasks = [
            Task(
                score,
                (tiles, scorer, self.rules.grid, [stores.get(tile.octave) for tile in tiles]),
                self._imagery_of(tile.octave for tile in tiles),
                sum(tile.rect.area for tile in tiles),
            )
            for scorer, tiles in zip(scorers, among, strict=True)
        ]
        stage = "scoring" if scorers[0].name == "tuned" else "saliency"
        return Scored.of(scorers[0], among, tasks, self.runner.stream(stage, tasks))

    def _map_stores(self, scorer: Scorer) -> dict[int, map_store.MapStore]:
        job, numbers = self.job, dict[int, list[int]]()
        for number, octave in enumerate(job.octaves if map_store.can_store(scorer, job.tile_size) else ()):
            if (
                job.copies[octave.scene]
                and octave.scene not in self.skipped
                and self.request.stores_maps(octave)
            ):
                numbers.setdefault(octave.scene, []).append(number)
        tasks = [
            Task(map_store.prepare_maps, (scene, octaves, scorer), None) for scene, octaves in numbers.items()
        ]
        stores = {}
        for (scene, octaves), record in zip(numbers.items(), self.runner.run("pyramid", tasks), strict=True):
            copy = job.copies[scene]
            assert copy is not None
            group = map_store.group_of(copy, job.scenes[scene], scorer)
            for number, identity in zip(octaves, record["identities"].tolist(), strict=True):
                stores[number] = map_store.MapStore(group, job.octaves[number].scale, identity)
        return stores

    def stored(self, scored: Scored) -> list[Stored]:
        lattice = scored.scorer.lattice
        return [
            (*each, self.rules.grid, lattice) for each in zip(scored.records, scored.batches, strict=True)
        ]

    def by_batch(self, among: list[Batch], octave: np.ndarray, rects: np.ndarray) -> list[np.ndarray]:
        """For each batch, the indices of the rectangles that its tiles or their slices may touch."""
        table = np.array(
            [(index, *tile.rect, tile.octave) for index, batch in enumerate(among) for tile in batch]
        )
        reach = table[:, 1:5] + np.array([0, 0, *self.rules.grid.size_xy])
        tile, rect = boxes.touching_pairs(reach, rects, table[:, 5], octave)
        starts = np.searchsorted(table[tile, 0], np.arange(1, len(among)))
        return [np.unique(indices) for indices in np.split(rect, starts)]

    def plan(self, scored: Scored, wanted: Wanted, earlier: np.ndarray) -> np.ndarray:
        """Crops for the wanted windows, less those that the `earlier` crops answer for."""
        if (key := digest(scored.records, wanted, earlier)) != self._last_plan[0]:
            near = self.by_batch(scored.batches, earlier["octave"], earlier["rect"])
            parts = [(stored, earlier[held]) for stored, held in zip(self.stored(scored), near, strict=True)]
            # One batch takes less time to plan than its task takes to start.
            size = np.clip(len(parts) // max(2 * self.runner.workers.slots(), 1), 1, _PLANNED_TOGETHER)
            tasks = [
                Task(crop_windows, (parts[at : at + size], wanted), None) for at in range(0, len(parts), size)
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
            Task(look_up, (stored, octave[held], centres[held]), None)
            for stored, held in zip(self.stored(scored), near, strict=True)
            if len(held)
        ]
        for held, record in zip(filter(len, near), self.runner.run("planning", tasks), strict=True):
            best[held] = np.fmax(best[held], record["scores"])
        return scored.ranking.share(best)

    def run(self, stage: str, crops: np.ndarray, fetch: bool = True) -> np.ndarray:
        """Detect in the crops, and give their numbers. A slice is never run twice.

        Without `fetch`, the sightings stay in the records.
        """
        known, fresh, asked = [], np.ones(len(crops), bool), set[bytes]()
        for index in np.flatnonzero(crops["look"] == Look.SLICE).tolist():
            name = crops[index].tobytes()
            known += [self._slice_numbers[name]] if name in self._slice_numbers else []
            fresh[index] = name not in self._slice_numbers and name not in asked
            asked.add(name)
        new, first, started = crops[fresh], len(self.crops), list[tuple[np.ndarray, str]]()
        records = self.runner.run(stage, self._tasks(stage, self._lots(new), started, fetch), self.cost(new))
        found, number = [self._sightings], first
        for (placed, key), record in zip(started, records, strict=True):
            if fetch:
                record["sightings"]["crop"] += number
                found.append(record["sightings"])
            self.seen += [Seen(key, number, number + len(placed))] if record["count"] else []
            number += len(placed)
            self.reused += float(record.get("reused", 0))
        self._sightings = np.concatenate(found)
        self.crops = np.concatenate([self.crops, *(placed for placed, _ in started)])
        for index in (first + np.flatnonzero(self.crops["look"][first:] == Look.SLICE)).tolist():
            self._slice_numbers[self.crops[index].tobytes()] = index
        return np.concatenate([np.array(known, np.intp), np.arange(first, number)])

    def _tasks(
        self, stage: str, lots: Iterator[Lot], started: list[tuple[np.ndarray, str]], fetch: bool
    ) -> Iterator[Task]:
        """The crops and the key of each go to `started`."""
        withheld = () if fetch else ("sightings",)
        for crops, canvases, function, argument in lots:
            whole = crops["look"] == Look.SLICE
            self.canvases[stage] += canvases  # type: ignore[assignment]
            self.whole_work += self.cost(crops[whole])
            self._packed_cost += self.cost(crops[~whole])
            depends_on = digest(self._imagery_of(crops["octave"].tolist()), self._answers)
            task = Task(function, (argument, self.request.call), depends_on, self.cost(crops), True, withheld)
            started.append((crops, task.key))
            yield task

    def findings(self, *numbers: np.ndarray) -> Findings:
        chosen = np.unique(np.concatenate(numbers))
        sightings = self._sightings[np.isin(self._sightings["crop"], chosen)]
        return Findings(self.rules, self.job.octaves, self.crops, chosen, sightings)

    def settle(self, findings: Findings, phase: int, follow_hints: bool) -> Findings:
        """Take second looks until none is due."""
        while len(due := second_looks(findings, phase, follow_hints)):
            findings = self.findings(findings.numbers, self.run("second looks", due))
        return findings
