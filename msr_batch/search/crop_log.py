"""Every crop that the detector has been run on, and what it saw there."""

import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from msr_batch.crops.cutting import CROP, Look
from msr_batch.crops.findings import Findings
from msr_batch.crops.second_looks import second_looks
from msr_batch.detections.in_area import centred_in_area
from msr_batch.detections.sightings import SIGHTING, concatenate
from msr_batch.detections.storing import arrays_of, restored
from msr_batch.digest import digest
from msr_batch.engine.records import Record, Records
from msr_batch.engine.runner import Runner
from msr_batch.engine.task import Task
from msr_batch.errors import SourceError
from msr_batch.grid import hull_of
from msr_batch.request import Request
from msr_batch.slicing.canvases import ROUNDS_LEFT
from msr_batch.slicing.protocol import Assignment
from msr_batch.stages.merging import Seen
from msr_batch.stages.workspace import FastCopy

NO_CROPS = np.empty(0, np.intp)
_Started = tuple[np.ndarray, float, str]  # a task's crops, its canvases and its key


def forget_answers(request: Request) -> None:
    """So that later searches use none of the detector's recorded answers."""
    Records(request.job.out).write_note(f"changes-{request.detector}", uuid.uuid4().hex)


def answers_of(request: Request) -> str:
    """Changes when the detector's answers may have."""
    assert request.job.recipe is not None
    return digest(
        request.job.recipe.contents, Records(request.job.out).read_note(f"changes-{request.detector}")
    )


class CropLog:
    """Crops are numbered as they are run. Callers hold sets of those numbers."""

    def __init__(self, request: Request, runner: Runner) -> None:
        self.request, self.runner, self.job, self.rules = request, runner, request.job, request.rules
        self.records, self.cost = Records(self.job.out), request.slicing.cost
        self.answers = answers_of(request)
        self.unread: dict[int, str] = {}  # why, for each scene that has failed under --skip-unreadable
        self.crops, self._sightings = np.empty(0, CROP), np.empty(0, SIGHTING)
        self.seen: list[Seen] = []  # the tasks that saw something
        self._slice_numbers: dict[bytes, int] = {}
        self.canvases = Counter[str]()  # for each stage
        self.lift = 0.0  # added to the log odds of all but the exact slices' scores
        self.copy: FastCopy | None = None
        self.whole_work = self._packed_cost = self.reused = 0.0

    @property
    def work(self) -> float:
        return sum(self.canvases.values())

    @property
    def fill(self) -> float | None:
        """The share of the packed canvases that crops cover."""
        packed = self._packed_cost and self.request.slicing.packs
        return self._packed_cost / (self.work - self.whole_work) if packed else None

    def use_copy(self, copy: FastCopy | None) -> None:
        """For all later crops that are not marked as exact."""
        self.copy, exact = copy, self.crops["exact"]
        self._slice_numbers = {name: number for name, number in self._slice_numbers.items() if exact[number]}

    def _assignments(self, crops: np.ndarray) -> Iterator[Assignment]:
        """The cluster's size shapes the tasks. A run that continues keeps the first, to find its records."""
        slots = max(self.runner.workers.slots(), 2)
        if self.cost(crops) > 2 * ROUNDS_LEFT:  # or else each task is one canvas anyway
            slots = self.records.first_choice(f"slots-{digest(crops, self.answers)}", slots)
        for exact in (True, False):
            chosen = crops[crops["exact"] == exact]
            yield from self.request.slicing.assignments(chosen, slots, self.request.call.batch_size)

    def run(self, stage: str, crops: np.ndarray, fetch: bool = True) -> np.ndarray:
        """Detect in the crops, and give their numbers. A slice is never run twice.

        Without `fetch`, the sightings stay in the records.
        """
        crops = crops.copy()
        crops["exact"] |= self.copy is None
        known, fresh, asked = [], np.ones(len(crops), bool), set[bytes]()
        for index in np.flatnonzero(crops["look"] == Look.SLICE).tolist():
            name = crops[index].tobytes()
            known += [self._slice_numbers[name]] if name in self._slice_numbers else []
            fresh[index] = name not in self._slice_numbers and name not in asked
            asked.add(name)
        first = len(self.crops)
        started, records = self._detect(stage, crops[fresh], fetch)
        found, number = [self._sightings], first
        for (placed, canvases, key), record in zip(started, records, strict=True):
            whole = placed["look"] == Look.SLICE
            self.canvases[stage] += canvases  # type: ignore[assignment]
            self.whole_work += self.cost(placed[whole])
            self._packed_cost += self.cost(placed[~whole])
            if fetch:
                record["sightings"]["crop"] += number
                found.append(restored(record, "sightings"))
            self.seen += [Seen(key, number, number + len(placed))] if record["count"] else []
            number += len(placed)
            self.reused += float(record.get("reused", 0))
        self._sightings = concatenate(found)
        self.crops = np.concatenate([self.crops, *(placed for placed, *_ in started)])
        for index in (first + np.flatnonzero(self.crops["look"][first:] == Look.SLICE)).tolist():
            self._slice_numbers[self.crops[index].tobytes()] = index
        return np.concatenate([np.array(known, np.intp), np.arange(first, number)])

    def _detect(self, stage: str, crops: np.ndarray, fetch: bool) -> tuple[list[_Started], list[Record]]:
        """A scene that fails is blank from then on. Without its crops, all other tasks would be new ones."""
        while True:
            started = list[_Started]()
            try:
                tasks = self._tasks(self._assignments(crops), started, fetch)
                return started, self.runner.run(stage, tasks, self.cost(crops))
            except SourceError:
                failed, scenes = self.runner.unreadable, self.job.scenes
                whole = ((n, scene.source.location) for n, scene in enumerate(scenes) if not scene.tiles)
                unread = {number: failed[location] for number, location in whole if location in failed}
                if not (
                    self.request.settings.skip_unreadable and len(self.unread) < len(unread) < len(scenes)
                ):
                    raise
                self.unread = unread

    def _tasks(
        self, assignments: Iterator[Assignment], started: list[_Started], fetch: bool
    ) -> Iterator[Task]:
        withheld = () if fetch else arrays_of("sightings")
        for crops, canvases, function, argument in assignments:
            blank = tuple(sorted(self.unread.keys() & self.job.octaves.scenes[crops["octave"]].tolist()))
            depends_on = digest(self.job.pixels_digest(crops["octave"].tolist()), self.answers)
            call = replace(self.request.call, copy=None if crops["exact"][0] else self.copy, blank=blank)
            place = partial(self.place_of, crops)
            task = Task(function, (argument, call), depends_on, self.cost(crops), True, withheld, place)
            started.append((crops, canvases, task.key))
            yield task

    def place_of(self, crops: np.ndarray) -> str:
        """In the pixels of the first one's source."""
        octave = self.job.octaves[first := crops["octave"][0]]
        scene, same = self.job.scenes[octave.scene], crops["octave"] == first
        hull = hull_of(crops["rect"][same]).scale(*(1 / (octave.scale * zoom) for zoom in scene.zoom_xy))
        pixels = tuple(map(int, hull.clip(scene.header.bounds())))
        return f"{pixels} in {scene.name}" + ", or in the scenes or octaves after it" * (not same.all())

    def findings(self, *numbers: np.ndarray) -> Findings:
        chosen = np.unique(np.concatenate(numbers))
        slices = chosen[self.crops["look"][chosen] == Look.SLICE]
        twins, copied = self.crops[slices], slices[~self.crops["exact"][slices]]
        (wanted := self.crops[copied])["exact"] = True
        # Where both the model and its copy have seen a slice, the model's word counts.
        counted = np.setdiff1d(chosen, copied[np.isin(wanted, twins)])
        sightings = self._sightings[np.isin(self._sightings["crop"], counted)]
        if self.lift:
            cheap = ~np.isin(sightings["crop"], slices[self.crops["exact"][slices]])
            scores, odds = sightings["score"][cheap], np.exp(self.lift)
            sightings["score"][cheap] = scores * odds / (1 + scores.clip(0, 1) * (odds - 1))
        in_area = partial(centred_in_area, self.job.scenes)
        return self.request.slicing.findings(
            self.rules, self.job.octaves, self.crops, chosen, sightings, in_area
        )

    def looks_due(self, findings: Findings, phase: int, follow_hints: bool) -> np.ndarray:
        return second_looks(findings, phase, follow_hints) if self.request.slicing.packs else self.crops[:0]

    def settle(self, findings: Findings, phase: int, follow_hints: bool) -> Findings:
        """Take second looks until none is due."""
        while len(due := self.looks_due(findings, phase, follow_hints)):
            findings = self.findings(findings.numbers, self.run("second looks", due))
        return findings
