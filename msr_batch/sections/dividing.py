"""Which scenes are searched together. Those that an earlier run searched together stay so."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from msr_batch.config import JobSettings
from msr_batch.digest import OWN_CODE, digest
from msr_batch.engine.records import Records
from msr_batch.grid import Octaves
from msr_batch.request import Request
from msr_batch.search.crop_log import answers_of
from msr_batch.sections.finished import Finished
from msr_batch.stages.workspace import Job

# Large, since the rarer the objects, the more slices a shortcut needs to be checked against.
MOST_SCENES, MOST_SLICES = 10_000, 2**19
_CHECKED = 8
# These change no scene's detections, or else they are in the digest of the scene or the detector.
_IMMATERIAL = {*JobSettings.model_fields, "format", "merge_scenes", "skip_unreadable", "dates", "height"}
_IMMATERIAL |= {"aoi", "exclude", "detector", "profile", "names", "classes"}


class Section(NamedTuple):
    scenes: list[int]
    record: str  # where it is stored once it has been searched


class Division:
    """`finished` holds the sections that earlier runs stored, and `waiting` the others."""

    def __init__(self, request: Request, skipped: Sequence[int] = ()) -> None:
        self._request, self._records = request, Records(request.job.out)
        settings, fitted = request.settings, request.profile and request.profile.fitted
        shaping = settings.model_dump(exclude={*_IMMATERIAL, "recall", "confidence"})
        shaping["min_score"] = request.rules.min_score  # by number, since names may pass to other classes
        chose_scorer = "scorer" in request.chosen.model_fields_set
        self._terms = digest(
            OWN_CODE, answers_of(request), shaping, request.call, chose_scorer, fitted and fitted.weights
        )
        self.finished, self.waiting, self._noted = list[Finished](), list[Section](), list[list[str]]()
        free = {key: number for number, key in enumerate(self._keys)}
        for keys in self._records.read_note(f"sections-{self._terms}") or []:
            numbers = np.array([free.get(key, -1) for key in keys])
            # A job of one section goes through its tasks' records again, which also mends its store.
            stored = keys != self._keys and Finished.find(self._records, self._record(keys))
            kept = stored and stored.among(np.where(np.isin(numbers, skipped), -1, numbers))
            proven = kept and not (settings.confidence and kept.share_kept < 1)  # for the scenes that it had
            if kept and proven and (kept.witnesses or request.is_open):
                self.finished.append(kept)
                taken = [self._keys[number] for number in kept.scenes]
            elif numbers.min() >= 0 and not stored:
                self.waiting.append(Section(numbers.tolist(), self._record(taken := keys)))
            else:
                continue
            self._noted.append(keys)
            for key in taken:
                del free[key]
        self._add(list(_groups(request, sorted(free.values()))))

    def split(self, section: Section, parts: int) -> list[Section]:
        self._noted.remove([self._keys[number] for number in section.scenes])
        return self._add([each.tolist() for each in np.array_split(section.scenes, parts)])

    def _add(self, groups: list[list[int]]) -> list[Section]:
        keys = [[self._keys[number] for number in group] for group in groups]
        self._noted += keys
        self._records.write_note(f"sections-{self._terms}", self._noted)
        self.waiting += (new := list(map(Section, groups, map(self._record, keys), strict=True)))
        return new

    def _record(self, keys: list[str]) -> str:
        settings = self._request.settings
        return f"sections/{digest(self._terms, settings.target_recall, settings.confidence, keys)}"

    @cached_property
    def _keys(self) -> list[str]:
        job = self._request.job
        return [
            digest(scene.identity, scene.name, copy)
            for scene, copy in zip(job.scenes, job.copies, strict=True)
        ]


def slices_of(request: Request) -> np.ndarray:
    """Of each scene."""
    octaves = request.job.octaves
    return np.bincount(octaves.scenes, request.rules.grid.count_xy(octaves.extents).prod(axis=1))


def _groups(request: Request, scenes: list[int]) -> Iterator[list[int]]:
    """Of about one size, so that the last is not too small for a shortcut."""
    slices = slices_of(request)[scenes]
    weights = np.maximum(slices / MOST_SLICES, 1 / MOST_SCENES)
    count = max(np.ceil(weights.sum() - 1e-6), 1)
    places = ((weights.cumsum() - weights / 2) * count / (weights.sum() or 1)).astype(int)
    return (np.array(scenes)[places == place].tolist() for place in np.unique(places))


def narrowed(request: Request, scenes: Sequence[int]) -> Request:
    """As if only these had been asked for."""
    job = request.job
    if list(scenes) == list(range(len(job.scenes))):
        return request
    firsts = job.octaves.first_of(np.arange(len(job.scenes) + 1))
    octaves = Octaves(
        dataclasses.replace(octave, scene=new)
        for new, old in enumerate(scenes)
        for octave in job.octaves[firsts[old] : firsts[old + 1]]
    )
    own: dict[str, Any] = {
        name: tuple(getattr(job, name)[number] for number in scenes) for name in ("scenes", "copies")
    }
    return dataclasses.replace(
        request,
        job=dataclasses.replace(job, octaves=octaves, **own),
        slicing=dataclasses.replace(request.slicing, octaves=octaves),
    )


def to_start_with(request: Request) -> Job:
    """What the workers are checked against. They never get all of a job of many sections."""
    count = len(request.job.scenes)
    return narrowed(request, range(0, count, -(-count // _CHECKED) if count > MOST_SCENES else 1)).job
