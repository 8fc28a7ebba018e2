"""`msr-batch plan`: a run's size, from headers alone, and its time, from a trial on this machine."""

import dataclasses
import time
from contextlib import suppress
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from msr_batch.crops.cutting import slice_crops
from msr_batch.engine.cluster import Workers, connect, local_workers
from msr_batch.grid import Rect
from msr_batch.imagery.scene import Scene
from msr_batch.report.words import counted, duration
from msr_batch.request import Request, read_request
from msr_batch.scorers.saliency import surveyor
from msr_batch.search import policy
from msr_batch.slicing.canvases import MOST_CANVASES

if TYPE_CHECKING:
    from msr_batch.engine.cluster import Client

_TRIAL_SIDE = 2048
_MOST_SHOWN = 20
_GOOD_SHARE = 0.25  # of the detector's work, in a default run on sparse objects
_THIN_SHARE = 0.75
_START, _FITS = 6, 12  # seconds, on any number of workers
_COPY, _THIN, _SKIPPING = "a quicker copy of the model", "a thinner overlap", "skipping what looks empty"


@dataclass(frozen=True, repr=False)
class Estimate:
    scenes: int
    pixels: int
    slices: int
    tasks: int  # of an exhaustive run
    file_bytes: int
    decoded_bytes: int
    stored_bytes: int  # before compression
    slots: int
    seconds: float  # of an exhaustive run
    least_seconds: float  # if the shortcuts work well
    shortcuts: tuple[str, ...]  # that the run will weigh
    images: tuple[str, ...]  # a line on each scene
    notes: tuple[str, ...]  # on what was left out

    def __repr__(self) -> str:
        files, decoded, stored = (
            tqdm.format_sizeof(each, "B") for each in (self.file_bytes, self.decoded_bytes, self.stored_bytes)
        )
        pixels, cores = tqdm.format_sizeof(self.pixels, "px"), counted(self.slots, "core")
        lines = [
            f"{counted(self.scenes, 'scene')}, {pixels}, {counted(self.slices, 'slice')}",
            *(f"  {line}" for line in self.images[:_MOST_SHOWN]),
            *[f"  and {self.scenes - _MOST_SHOWN:,} more"] * (self.scenes > _MOST_SHOWN),
            *(f"Note: {note}." for note in self.notes[:_MOST_SHOWN]),
            *[f"There are {len(self.notes):,} notes in all."] * (len(self.notes) > _MOST_SHOWN),
            f"Tasks: about {self.tasks:,}",
            f"To read: {files} of files, {decoded} once decoded",
            f"To store: up to {stored}",
            f"Time on {cores} like this machine's: about {duration(self.seconds)} for every slice",
        ]
        if self.least_seconds < 0.9 * self.seconds:
            lines[-1] += f", and down to {duration(self.least_seconds)} with shortcuts"
        if self.shortcuts:
            lines.append(
                f"Shortcuts that the run chooses from, by its first slices: {'; '.join(self.shortcuts)}"
            )
        return "\n".join(lines)


def estimate_job(values: dict[str, Any], client: Client | None) -> Estimate:
    with TemporaryDirectory() as scratch:
        request = read_request(values | {"out": scratch}, client)
        survey_cost, detector_cost = _trial(request)
    job, settings, slicing = request.job, request.settings, request.slicing
    slots = local_workers(settings, slicing.slices)
    if client or settings.scheduler:
        with connect(settings, client, 0) as connected:
            slots = max(Workers(connected, None).slots(), 1)

    covered = np.array([s.tiles.covered / s.header.bounds().area if s.tiles else 1 for s in job.scenes])
    share = np.minimum(covered, [scene.share_wanted for scene in job.scenes])
    pixels = np.array([scene.header.bounds().area for scene in job.scenes]) * share
    depth = np.array(
        [len(scene.header.colours) * np.dtype(scene.header.dtype).itemsize for scene in job.scenes]
    )
    levels = np.array([sum(0.25**level for level in copy.levels) if copy else 0 for copy in job.copies])
    searched = float(job.octaves.extents.prod(axis=1) @ share[job.octaves.scenes])
    slices = ceil(slicing.slices * searched / job.octaves.extents.prod(axis=1).sum())
    tiles, beta = ceil(searched / job.tile_size**2), surveyor(settings, slicing.lattice).map_scale or 0
    survey, everything = searched * survey_cost / slots, slices * detector_cost / slots
    shortcuts = _shortcuts(request, slices)
    searching = everything / (policy.COPY_GAINS[request.precisions[0]] if _COPY in shortcuts else 1)
    selected = (settings.budget or _GOOD_SHARE) * searching + (_FITS + 2 * survey) * settings.fits_scorer
    covered_all = searching * (_THIN_SHARE if _THIN in shortcuts else 1)
    least = min(selected, covered_all) + policy.SMALLEST_AUDIT * everything if shortcuts else everything
    return Estimate(
        scenes=len(job.scenes),
        pixels=round(pixels.sum()),
        slices=slices,
        tasks=tiles + ceil(pixels @ (levels > 0) / job.tile_size**2) + ceil(slices / MOST_CANVASES),
        file_bytes=round(share / covered @ [scene.size for scene in job.scenes]),
        decoded_bytes=round(pixels @ depth),
        stored_bytes=round(pixels @ (levels * depth + 4 * beta**2 * (levels > 0))),
        slots=slots,
        seconds=_START + survey + everything,
        least_seconds=_START + survey + min(least, everything),
        shortcuts=shortcuts,
        images=tuple(map(_in_words, job.scenes)),
        notes=(*request.left_out.notes(), *(f"will skip: {why}" for why in request.unopened.values())),
    )


def _shortcuts(request: Request, slices: int) -> tuple[str, ...]:
    settings = request.settings
    if settings.target_recall is None:
        return (_SKIPPING,)
    if settings.target_recall == 1 or slices < policy.SMALLEST_JOB:
        return ()
    possible = {
        _COPY: bool(request.precisions),
        _THIN: request.slicing.packs and settings.overlap is None,
        _SKIPPING: True,
    }
    return tuple(name for name in possible if possible[name])


def _in_words(scene: Scene) -> str:
    header, place = scene.header, scene.header.georeference
    files = counted(sum(len(file.source.parts) for file in scene.files), "file")
    bands = (f"{band + 1} {header.colours[band]}".removesuffix(" undefined") for band in scene.view.bands)
    words = [f"{files} as {counted(len(scene.tiles), 'tile')}" if scene.tiles else files]
    words.append(f"{header.width:,} x {header.height:,} px")
    if place and place.crs_wkt:
        with suppress(Exception):  # a run needs it only for --gsd, which then says what is wrong
            metres = place.metres_per_pixel(header.width / 2, header.height / 2)
            sizes = (np.format_float_positional(size, 3, fractional=False, trim="-") for size in metres)
            words[-1] += f" of {' x '.join(dict.fromkeys(sizes))} m"
    words += [
        f"{header.dtype} bands {', '.join(bands)} of {len(header.colours)}",
        scene.source.date or "no date",
    ]
    return f"{scene.name}: {'; '.join(words)}"


def _trial(request: Request) -> tuple[float, float]:
    """Seconds on one core: to score a pixel, and to search a slice."""
    job, slicing, recipe = request.job, request.slicing, request.job.recipe
    if recipe and request.settings.scheduler:  # its GPU may be the workers' alone
        recipe = dataclasses.replace(recipe, options=recipe.options.model_copy(update={"device": "cpu"}))
    job = dataclasses.replace(job, copies=(None,) * len(job.scenes), recipe=recipe)
    scorer, extent_xy = surveyor(request.settings, slicing.lattice), job.octaves.extents[0]
    corner = Rect(0, 0, _TRIAL_SIDE, _TRIAL_SIDE).clip(job.octaves[0].bounds())

    crops = slicing.whole(slice_crops(request.rules.grid, 0, np.zeros((1, 2), int), extent_xy))

    def search() -> float:
        for task in slicing.assignments(crops, 1, 1):
            task.function(workspace, task.argument, request.call)
        return slicing.cost(crops) or 1

    with job.workspace(Path(job.out, "scratch")) as workspace:
        search()  # the first call is slow
        started = time.perf_counter()
        scorer.score(workspace.octave(0), scorer.lattice.covering(corner))
        scored = time.perf_counter()
        amount = search()
        return (scored - started) / corner.area, (time.perf_counter() - scored) / amount
