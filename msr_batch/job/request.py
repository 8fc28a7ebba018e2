"""Check a job's settings, scenes, detector and output, all before a cluster starts."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from msr_batch import storage
from msr_batch.config import Settings
from msr_batch.detectors import find_detector
from msr_batch.digest import digest
from msr_batch.errors import SettingsError
from msr_batch.grid import PHASE, Octave, SliceGrid
from msr_batch.imagery.reader import SMALL_SCENE, level_for, needs_ingest
from msr_batch.imagery.scene import Scene, describe, find_sources
from msr_batch.job.pyramids import levels_from
from msr_batch.job.records import Records
from msr_batch.job.workspace import Copy, Job
from msr_batch.selection.profile import Profile
from msr_batch.selection.rules import Rules

OUTPUTS = ("detections.parquet", "report.json", "report.html", "profile", "scenes.zarr")
_FEW_SCENES = 16


@dataclass(frozen=True)
class Request:
    settings: Settings
    job: Job
    rules: Rules
    labels: Mapping[int, str]
    profile: Profile | None
    started: float  # by time.perf_counter

    def stores_maps(self, octave: Octave) -> bool:
        return octave.scale == 1 or self.settings.store_maps or octave.bounds().area >= SMALL_SCENE


def read_request(sources: Any, values: dict[str, Any], has_client: bool) -> Request:
    started = time.perf_counter()
    settings = Settings.parse(sources=sources, **values)
    profile = Profile.read(settings.profile) if settings.profile else None
    if profile:
        settings = settings.over(profile.settings)
    if has_client and (settings.workers or settings.scheduler):
        raise SettingsError("give a client, workers or a scheduler, but only one of them")

    scenes = tuple(describe(source, settings.bands) for source in find_sources(settings.sources))
    recipe = find_detector(settings.detector, settings.input_size, settings.merge_iou)
    detector = recipe.load()
    min_score = detector.min_score if settings.min_score is None else settings.min_score
    if min_score > detector.max_score:
        raise SettingsError(
            f"--min-score {min_score:g}: this detector's scores run from 0 to {detector.max_score:g}"
        )
    rules = Rules(
        _grid(detector.size_xy, settings.overlap), min_score, settings.merge_iou, settings.class_blind
    )

    out = storage.absolute(settings.out)
    Records(out).claim([f"{out}/{name}" for name in OUTPUTS])
    copies = tuple(_copy(scene, out, settings, len(scenes)) for scene in scenes)
    job = Job(out, settings.tile_size, scenes, copies, _octaves(scenes, settings), recipe)
    return Request(settings, job, rules, detector.labels, profile, started)


def _grid(size_xy: tuple[int, int], overlap: int | None) -> SliceGrid:
    side = min(size_xy)
    if overlap is not None and overlap > side - PHASE:
        raise SettingsError(
            f"--overlap {overlap}: with an input of {side} px it can be at most {side - PHASE}"
        )
    return SliceGrid(size_xy, side // 5 if overlap is None else overlap)


def _octaves(scenes: Sequence[Scene], settings: Settings) -> tuple[Octave, ...]:
    scales = [settings.octave_step**step for step in range(settings.octaves)]
    every = (
        Octave(number, scale, scene.header.bounds())
        for number, scene in enumerate(scenes)
        for scale in scales
    )
    return tuple(octave for octave in every if octave.scale == 1 or octave.extent_xy.min() >= PHASE)


def _copy(scene: Scene, out: str, settings: Settings, scenes: int) -> Copy | None:
    """A store for each of many small scenes would cost more than the search."""
    if scene.header.bounds().area < SMALL_SCENE and scenes > _FEW_SCENES and not settings.store_maps:
        return None
    levels = levels_from(0 if needs_ingest(scene.header) else max(level_for(settings.beta), 1), scene.header)
    stem = re.sub(r"[^\w-]+", "_", PurePosixPath(scene.name).stem)[:40].strip("_")
    return Copy(
        f"{out}/scenes.zarr", f"{stem}-{digest(scene.fingerprint, levels, settings.tile_size)[:8]}", levels
    )
