"""A run's detections with their verdicts, the objects that were drawn, and the queues to review."""

import threading
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import shapely
from pydantic import BaseModel

from msr_batch import storage
from msr_batch.detections import boxes, ids
from msr_batch.detections.parquet import CORNERS
from msr_batch.digest import digest
from msr_batch.errors import SettingsError
from msr_batch.imagery.places.georeference import Georeference, crs_of
from msr_batch.report.result import Result
from msr_batch.reviews.matching import match
from msr_batch.reviews.verdicts import Kind, Sitting, Verdict, read_verdicts
from msr_batch.viewer.objects import Classes, Objects, batches_of
from msr_batch.viewer.places import footprint, metres_per_pixel
from msr_batch.viewer.sheet import Sheet, touching

# What is known of a detection. One that is `drawn` has been replaced by a drawn object.
STATES: tuple[Kind, ...] = ("withdrawn", "right", "wrong", "relabelled", "drawn")
OPEN, RIGHT, WRONG, RELABELLED, REPLACED = range(len(STATES))
Queue = Literal["unsure", "random"]
_CELL = 8  # px. A detection keeps its turn in the random queue while its centre stays in one.


class Filter(BaseModel):
    min_score: float = -np.inf
    hidden: list[int] = []  # classes

    def passes(self, label: np.ndarray, score: np.ndarray) -> np.ndarray:
        return ~(score < self.min_score) & ~np.isin(label, self.hidden)


class Reviewing:
    def __init__(self, result: Result, sheet: Sheet, classes: Classes) -> None:
        self._sheet, self._classes, self._sitting = sheet, classes, Sitting(result.location)
        self._lock = threading.Lock()
        layer, verdicts = result.layer(), read_verdicts(result.location)
        self.found = Objects(batches_of(layer), sheet, classes)
        self.label, self.state = self.found.label.copy(), np.zeros(len(self.found), np.uint8)
        self._verdicts: dict[int, Verdict] = {}  # by row
        for row, verdict in match(verdicts, sheet.sources, batches_of(layer, outlines=False)).items():
            self._note(row, verdict)
        own = (each for each in verdicts if each.kind == "drawn" and sheet.sources.of(each) is not None)
        self._drawings = list(own)[::-1]
        self._place_drawings()
        self.unmatched = len({each.key for each in verdicts} - self._keys())

    def shown(self, chosen: Filter, rows: Any = slice(None)) -> np.ndarray:
        """A mask. As in an export, a detection that has been confirmed needs no score."""
        state = self.state[rows]
        score = np.where((state == RIGHT) | (state == RELABELLED), np.inf, self.found.score[rows])
        return chosen.passes(self.label[rows], score) & (state != REPLACED)

    def judge(self, row: int, kind: Kind, label: str | None) -> None:
        found = self.found
        own, box = self._classes.names[found.label[row]], tuple(found.in_files(row).tolist())
        entry = self._sheet.sources.entries[found.file[row]]
        corners = shapely.get_coordinates(found.shapes(np.array([row])))[:4] if found.is_turned else None
        with self._lock:
            earlier = self._verdicts.get(row)
            verdict = Verdict(
                key=earlier.key if earlier and earlier.kind != "drawn" else digest(entry["source"], own, box),
                kind="right" if kind == "relabelled" and label == own else kind,
                source=entry["source"],
                file=entry["files"][0],
                box=box,
                corners=None if corners is None else corners.ravel().tolist(),
                label=own,
                new_label=label if kind == "relabelled" and label != own else None,
            )
            self._sitting.save(verdict)
            self._note(row, verdict)

    def draw(self, file: int, box: np.ndarray, label: str, georeference: Georeference | None) -> int:
        """`box` is on the sheet. Gives the object's number."""
        sheet, entry = self._sheet, self._sheet.sources.entries[file]
        frame = sheet.frames[sheet.sources.scenes[file]]
        box = boxes.intersection(box, frame).round(1)
        if not boxes.area(box):
            raise SettingsError("that box is empty")
        shape = footprint(box - np.tile(frame[:2], 2), georeference)
        crs = georeference and georeference.crs_wkt
        metres = metres_per_pixel(georeference, *(boxes.centres(box) - frame[:2]))
        verdict = Verdict(
            key=uuid.uuid4().hex,
            kind="drawn",
            source=entry["source"],
            file=entry["files"][0],
            box=(box - np.tile(sheet.files[file, :2], 2)).round(1).tolist(),
            label=label,
            geometry=shape.wkt,
            crs=crs_of(crs).to_string() if crs else None,
            size_m=metres and ((box[2:] - box[:2]) * metres).round(3).tolist(),
        )
        with self._lock:
            self._put_drawing(len(self._drawings), verdict)
            return len(self._drawings) - 1

    def redraw(self, number: int, label: str | None) -> None:
        """With no label, it is removed."""
        with self._lock:
            earlier = self._drawings[number]
            changes = {"kind": "drawn" if label else "withdrawn", "label": label or earlier.label}
            self._put_drawing(number, earlier.model_copy(update=changes | {"time": datetime.now(UTC)}))

    def next_in(self, queue: Queue, chosen: Filter, skipped: Sequence[int]) -> int | None:
        """Nothing is skipped in the random queue: a sample without the hard cases would flatter."""
        waiting = (self.state == OPEN) & self._population(chosen)
        if queue == "unsure":
            waiting[list(skipped)] = False
        if not len(rows := np.flatnonzero(waiting)):
            return None
        return int(rows[np.argmin((self._turns if queue == "random" else self.found.score)[rows])])

    def sample(self, chosen: Filter) -> tuple[np.ndarray, np.ndarray, int]:
        """The scores of the random sample, which of it are right, and the number that it was drawn from.

        It is the random queue up to its first gap. So verdicts that were given for another reason do not
        skew it, and it is uniform under any filter.
        """
        population, gap = self._population(chosen), self.next_in("random", chosen, ())
        rows = np.flatnonzero(population if gap is None else population & (self._turns < self._turns[gap]))
        return self.found.score[rows], np.isin(self.state[rows], (RIGHT, REPLACED)), int(population.sum())

    def _population(self, chosen: Filter) -> np.ndarray:
        """By what the detector said, so that no verdict changes it."""
        return chosen.passes(self.found.label, self.found.score) & (self.found.file >= 0)

    @cached_property
    def _turns(self) -> np.ndarray:
        """A random order that comes from each detection's place, and so outlives a rerun."""
        found, names = self.found, [storage.name_of(name).name for name in self._sheet.sources.names]
        labels = ids.source_keys(self._classes.names).view(np.int64)[found.label]
        cells = np.nan_to_num(boxes.centres(found.in_files(slice(None)))) // _CELL
        return ids.distinct(ids.keys_of(ids.source_keys(names)[found.file], labels, cells))

    def _note(self, row: int, verdict: Verdict) -> None:
        self._verdicts[row], self.state[row] = verdict, STATES.index(verdict.kind)
        self.label[row] = self._classes.number(verdict.new_label or verdict.label)

    def _keys(self) -> set[str]:
        return {verdict.key for verdict in (*self._verdicts.values(), *self._drawings)}

    def _put_drawing(self, number: int, verdict: Verdict) -> None:
        self._sitting.save(verdict)
        self._drawings[number : number + 1] = [verdict]
        self._place_drawings()
        for row in [row for row, each in self._verdicts.items() if each.key == verdict.key]:
            del self._verdicts[row]
            self.state[row] = OPEN
        near = np.flatnonzero(touching(self.found.box, self.drawn.box[number]) & (self.state == OPEN))
        sources = [self._sheet.sources.names[file] for file in self.found.file[near]]
        rows = _table(sources, [self._classes.names[n] for n in self.label[near]], self.found.in_files(near))
        for index in match([verdict], self._sheet.sources, [rows]):
            self._note(int(near[index]), verdict)

    def _place_drawings(self) -> None:
        """One that was removed keeps its number, and has no place."""
        sources, all_drawn = self._sheet.sources, self._drawings
        names = [sources.names[sources.of(each) or 0] if each.kind == "drawn" else None for each in all_drawn]
        rows = _table(names, [each.label for each in all_drawn], [each.box for each in all_drawn])
        self.drawn = Objects([rows], self._sheet, self._classes)


def _table(sources: Sequence[str | None], labels: Sequence[str], box: Any) -> pa.Table:
    texts = {"source": pa.array(sources, pa.string()), "label": pa.array(labels, pa.string())}
    return pa.table(texts | dict(zip(CORNERS, np.reshape(box, (-1, 4)).T.astype(float), strict=True)))
