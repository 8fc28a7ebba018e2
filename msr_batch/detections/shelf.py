"""A job's detections, which may be too many to hold. They lie in records, a chunk in each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from msr_batch.detections import shapes
from msr_batch.detections.files import Files
from msr_batch.detections.sightings import DETECTION, concatenate
from msr_batch.detections.storing import restored, stored
from msr_batch.digest import digest
from msr_batch.engine.records import Records
from msr_batch.imagery.scene import Scene

_MOST_HELD = 500_000
COUNT = np.dtype([("scene", "i4"), ("file", "i4"), ("label", "i4"), ("count", "i8")])  # a file of its scene
_CHUNK, _THINNING, _EXTREMES = 2**17, 64, 16


def renumbered(rows: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """With a new number for each scene. Those of a scene that gets -1 are dropped."""
    rows = rows[numbers[rows["scene"]] >= 0]
    rows["scene"] = numbers[rows["scene"]]
    return rows


def by_scene(parts: Iterable[np.ndarray]) -> np.ndarray:
    rows = concatenate([np.empty(0, DETECTION), *parts])
    return rows[np.argsort(rows["scene"], kind="stable")]


class Chunk(NamedTuple):
    record: str
    scenes: np.ndarray  # the number that each of the record's scenes has now, or -1

    def load(self, records: Records) -> np.ndarray:
        return renumbered(restored(records.load(self.record), "found"), self.scenes)


@dataclass(frozen=True)
class Shelf:
    chunks: tuple[Chunk, ...]
    counts: np.ndarray
    sample: np.ndarray  # even, but with the surest, the least sure and one of each shape

    @classmethod
    def of(cls, parts: Iterable[np.ndarray], scenes: Sequence[Scene], records: Records) -> Shelf:
        files, chunks, counts, samples = Files(scenes), [], [np.empty(0, COUNT)], []
        for found in _chunks(parts):
            own, found["scene"] = np.unique(found["scene"], return_inverse=True)
            records.save(key := f"found/{digest(arrays := stored('found', found))}", arrays)
            found["scene"] = own[found["scene"]]
            chunks.append(Chunk(key, own))
            counts.append(_counted(found, files))
            samples.append(_sample(found))
        return cls(tuple(chunks), np.concatenate(counts), by_scene(samples))

    @classmethod
    def joined(cls, shelves: Sequence[Shelf]) -> Shelf:
        chunks = tuple(chunk for shelf in shelves for chunk in shelf.chunks)
        return cls(chunks, np.concatenate([s.counts for s in shelves]), by_scene(s.sample for s in shelves))

    def renumbered(self, numbers: np.ndarray) -> Shelf:
        moved = (Chunk(key, np.where(scenes >= 0, numbers[scenes], -1)) for key, scenes in self.chunks)
        chunks = tuple(chunk for chunk in moved if chunk.scenes.max() >= 0)
        return Shelf(chunks, renumbered(self.counts, numbers), renumbered(self.sample, numbers))

    def __len__(self) -> int:
        return int(self.counts["count"].sum())

    @property
    def is_large(self) -> bool:
        """Too large to load whole."""
        return len(self) > _MOST_HELD

    def by_class(self) -> dict[int, int]:
        labels, which = np.unique(self.counts["label"], return_inverse=True)
        return dict(zip(labels.tolist(), map(int, np.bincount(which, self.counts["count"])), strict=True))

    def load(self, records: Records) -> np.ndarray:
        return by_scene(chunk.load(records) for chunk in self.chunks)


def _chunks(parts: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    waiting, size = list[np.ndarray](), 0
    for part in parts:
        for start in range(0, len(part), _CHUNK):
            waiting.append(part[start : start + _CHUNK])
            if (size := size + len(waiting[-1])) >= _CHUNK:
                yield by_scene(waiting)
                waiting, size = [], 0
    if waiting:
        yield by_scene(waiting)


def _counted(found: np.ndarray, files: Files) -> np.ndarray:
    keys = (files.holding(found).astype(np.int64) << 32) + found["label"]
    keys, first, sizes = np.unique(keys, return_index=True, return_counts=True)
    counts = np.empty(len(keys), COUNT)
    counts["scene"], counts["label"], counts["count"] = found["scene"][first], found["label"][first], sizes
    counts["file"] = (keys >> 32) - files.firsts[counts["scene"]]
    return counts


def _sample(found: np.ndarray) -> np.ndarray:
    order, posed = (
        np.argsort(found["score"], kind="stable"),
        [each is not None for each in shapes.keypoints(found)],
    )
    kinds = shapes.is_turned(found) + 2 * shapes.is_point(found) + 4 * shapes.is_outlined(found)
    kinds = kinds + 8 * np.array(posed)
    rare = kinds != np.bincount(kinds).argmax()  # each scene gives one of those, since any may leave the job
    specimens = np.unique(kinds + 16 * found["scene"] * rare, return_index=True)[1]
    even = np.arange(0, len(found), _THINNING)
    return found[np.unique(np.concatenate([even, order[:_EXTREMES], order[-_EXTREMES:], specimens]))]
