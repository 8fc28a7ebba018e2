"""The pyramid stage: ingest what is not tiled, then store the reduced levels."""

import re
from collections.abc import Callable, Container, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from math import ceil, log2
from typing import TYPE_CHECKING

from msr_batch import storage
from msr_batch.digest import digest
from msr_batch.engine.records import Record
from msr_batch.engine.task import Task
from msr_batch.grid import Rect
from msr_batch.imagery.levels.resample import halve
from msr_batch.imagery.raster import Header, Patch
from msr_batch.imagery.reader import level_for, needs_ingest
from msr_batch.imagery.scene import Scene
from msr_batch.stages.workspace import Copy, Job, Workspace

if TYPE_CHECKING:
    from msr_batch.engine.runner import Runner

_COARSEST = 5  # one pixel of a coarser level would be too little of a tile to be worth a file
_STRIP = 512
_AROUND_AREA = 2048
_WIDEST_STRIP = 2**17


def levels_from(first: int, header: Header) -> tuple[int, ...]:
    """From `first` down to the level that is about one chunk."""
    last = ceil(log2(max(header.width, header.height) / _STRIP))
    first = min(first, _COARSEST)
    return tuple(range(first, min(max(first, last), _COARSEST) + 1))


def build_pyramids(runner: Runner, job: Job, skipped: Container[int] = ()) -> None:
    """These tasks leave no records: each writes what the store lacks, so a damaged one is mended."""
    copies = {scene: copy for scene, copy in enumerate(job.copies) if copy and scene not in skipped}
    runner.run("pyramid", [Task(prepare, (scene,), None, exclusive=True) for scene in copies])

    def tasks(function: Callable[..., Record], scene: int, rects: Iterable[Rect]) -> list[Task]:
        reach = _reach(job.scenes[scene])
        files = job.scenes[scene].files
        needed = (rect for rect in rects if rect.clip(reach).area and len(files.under(rect)))
        return [Task(function, (scene, rect), None, rect.area) for rect in needed]

    ingesting, reducing = [], []
    for scene, copy in copies.items():
        header = job.scenes[scene].header
        if 0 in copy.levels:
            ingesting += tasks(copy_part, scene, _parts(header, job.tile_size))
        if max(copy.levels) > 0:
            reducing += tasks(reduce, scene, header.bounds().split(job.tile_size, job.tile_size))
    runner.run("ingest", ingesting)
    runner.run("pyramid", reducing)


def _reach(scene: Scene) -> Rect:
    """The source's pixels that a search of its area of interest depends on."""
    return scene.wanted(scene.bounds).grow(_AROUND_AREA).scale(1 / scene.zoom_xy[0], 1 / scene.zoom_xy[1])


def _parts(header: Header, tile_size: int) -> Iterator[Rect]:
    """Parts of a source that can each be decoded once, with no regard to the others."""
    width = tile_size if header.access == "tiles" else header.width
    return header.bounds().split(width, header.height if header.access == "stream" else tile_size)


def copy_of(scene: Scene, store: str, finest_scale: float, tile_size: int) -> Copy:
    """With the levels that a scorer at this scale needs, and level 0 too if the source is not tiled."""
    first = 0 if needs_ingest(scene.header) else max(level_for(finest_scale * max(scene.zoom_xy)), 1)
    levels = levels_from(first, scene.header)
    stem = re.sub(r"[^\w-]+", "_", storage.name_of(scene.name).stem)[:40].strip("_")
    return Copy(store, f"{stem}-{digest(scene.fingerprint, levels, tile_size, _reach(scene))[:8]}", levels)


def prepare(workspace: Workspace, scene: int) -> Record:
    from msr_batch.imagery.levels import pyramid

    job = workspace.job
    copy = job.copies[scene]
    assert copy is not None
    group = copy.open()
    if not all(f"{level}/data" in group for level in copy.levels) or "source" not in group.attrs:
        pyramid.create(group, job.scenes[scene].header, copy.levels, job.tile_size)
        group.attrs["source"] = job.scenes[scene].name
    return {}


def copy_part(workspace: Workspace, scene: int, part: Rect) -> Record:
    if (pyramid := workspace.pyramid(scene)).holds(0, part):
        return {}
    reader, bands = workspace.reader(scene, ()), range(len(pyramid.header.colours))

    def write(strip: Rect, patch: Patch) -> None:
        for piece in strip.split(16 * _STRIP, _STRIP):  # in pieces, since writing makes copies
            pyramid.write(0, piece, patch.part(piece.within(strip)))

    # A stream is one task, so each strip is written while the next is decoded.
    with ThreadPoolExecutor(1) as writer:
        writing: list[Future[None]] = []
        width = part.width if reader.scene.header.access == "stream" else _WIDEST_STRIP
        for strip in part.split(width, _STRIP):
            patch = reader.read_level(0, strip, bands)
            if writing:
                writing.pop().result()
            writing.append(writer.submit(write, strip, patch))
        writing.pop().result()
    return {}


def reduce(workspace: Workspace, scene: int, tile: Rect) -> Record:
    pyramid = workspace.pyramid(scene)
    if all(pyramid.holds(level, tile.scale(0.5**level)) for level in pyramid.header.levels if level):
        return {}
    reader = workspace.reader(scene, (0,) if 0 in pyramid.header.levels else ())
    bands, finer = range(len(pyramid.header.colours)), dict[int, Patch]()
    for level in filter(None, pyramid.header.levels):
        rect = tile.scale(0.5**level)
        finer = {level: halve(finer[level - 1]) if finer else reader.read_level(level, rect, bands)}
        pyramid.write(level, rect, finer[level])
    return {}
