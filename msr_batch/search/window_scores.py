"""Score a job's windows on the workers, and ask the stored scores for crops and ranks."""

from collections.abc import Mapping, Sequence

import numpy as np

from msr_batch.crops.cutting import CROP
from msr_batch.detections import boxes
from msr_batch.digest import digest
from msr_batch.engine.runner import Runner
from msr_batch.engine.task import Task
from msr_batch.request import Request
from msr_batch.scorers.protocol import Scorer
from msr_batch.stages import map_store
from msr_batch.stages.cropping import Stored, Wanted, crop_windows, look_up
from msr_batch.stages.pyramids import build_pyramids
from msr_batch.stages.scoring import Batch, Scored, batches, score, tiles_of

_CROPPED_TOGETHER = 16


class WindowScores:
    def __init__(self, request: Request, runner: Runner, skipped: Mapping[int, str]) -> None:
        self.request, self.runner, self.job, self.rules = request, runner, request.job, request.rules
        # Skipped scenes leave their batches afterwards, so that the records of the others still serve.
        every = batches(tiles_of(self.job, max(self.rules.grid.size_xy)), self.job.tile_size)
        kept = (
            [tile for tile in batch if self.job.octaves[tile.octave].scene not in skipped] for batch in every
        )
        self.batches, self.skipped = list(filter(None, kept)), skipped
        self._last_crops = "", np.empty(0, CROP)
        build_pyramids(runner, self.job, skipped)

    def score(self, scorer: Scorer, only: list[Batch] | None = None) -> Scored:
        """Maps are stored when the whole job is scored."""
        among = only or self.batches
        if not among:  # every scene was skipped
            return Scored.of(scorer, [], [], iter(()))
        return self.score_each([scorer] * len(among), among, {} if only else self._map_stores(scorer))

    def score_each(
        self, scorers: Sequence[Scorer], among: list[Batch], stores: Mapping[int, map_store.MapStore]
    ) -> Scored:
        """Each batch by its own scorer."""
        tasks = [
            Task(
                score,
                (tiles, scorer, self.rules.grid, [stores.get(tile.octave) for tile in tiles]),
                self.job.pixels_digest(tile.octave for tile in tiles),
                sum(tile.rect.area for tile in tiles),
            )
            for scorer, tiles in zip(scorers, among, strict=True)
        ]
        stage = "scoring" if scorers[0].is_fitted else "saliency"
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
            Task(map_store.prepare_maps, (scene, octaves, scorer), None, exclusive=True)
            for scene, octaves in numbers.items()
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

    def crops_for(self, scored: Scored, wanted: Wanted, earlier: np.ndarray) -> np.ndarray:
        """Crops for the wanted windows, less those that the `earlier` crops answer for."""
        if (key := digest(scored.records, wanted, earlier)) != self._last_crops[0]:
            near = self.by_batch(scored.batches, earlier["octave"], earlier["rect"])
            parts = [(stored, earlier[held]) for stored, held in zip(self.stored(scored), near, strict=True)]
            # One batch takes less time to plan than its task takes to start.
            size = np.clip(len(parts) // max(2 * self.runner.workers.slots(), 1), 1, _CROPPED_TOGETHER)
            tasks = [
                Task(crop_windows, (parts[at : at + size], wanted), None) for at in range(0, len(parts), size)
            ]
            self._last_crops = (
                key,
                np.concatenate([record["crops"] for record in self.runner.run("planning", tasks)]),
            )
        return self._last_crops[1]

    def ranks(self, scored: Scored, octave: np.ndarray, box: np.ndarray) -> np.ndarray:
        """The share of all windows that would select the centre of each box."""
        if not len(box):
            return np.empty(0)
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
