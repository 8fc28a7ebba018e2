"""The pyramid stage: ingest what is not tiled, then store the reduced levels."""

import uuid
from collections.abc import Iterator
from math import ceil, log2
from typing import TYPE_CHECKING

import numpy as np

from msr_batch.digest import digest
from msr_batch.grid import Rect
from msr_batch.imagery.raster import Header, Patch
from msr_batch.imagery.resample import halve
from msr_batch.job.records import Record
from msr_batch.job.task import Task
from msr_batch.job.workspace import Job, Workspace

if TYPE_CHECKING:
    from msr_batch.job.runner import Runner

_COARSEST = 5  # one pixel of a coarser level would be too little of a tile to be worth a file
_STRIP = 512
_WIDEST_STRIP = 2**17


def levels_from(first: int, header: Header) -> tuple[int, ...]:
    """From `first` down to the level that is about one chunk."""
    last = ceil(log2(max(header.width, header.height) / _STRIP))
    first = min(first, _COARSEST)
    return tuple(range(first, min(max(first, last), _COARSEST) + 1))


def build_pyramids(runner: "Runner", job: Job) -> dict[int, str]:
    """Gives each pyramid's identity. Records name it, so that they do not outlive a deleted store."""
    copies = {scene: copy for scene, copy in enumerate(job.copies) if copy}
    made = runner.run("pyramid", [Task(prepare, (scene,), None) for scene in copies])
    identities = {scene: str(record["identity"]) for scene, record in zip(copies, made, strict=True)}
    ingesting, reducing = [], []
    for scene, copy in copies.items():
        header, depends_on = job.scenes[scene].header, digest(identities[scene], scene)
        if 0 in copy.levels:
            ingesting += [
                Task(ingest, (scene, part), depends_on, part.area) for part in _parts(header, job.tile_size)
            ]
        if max(copy.levels) > 0:
            tiles = header.bounds().split(job.tile_size, job.tile_size)
            reducing += [Task(reduce, (scene, tile), depends_on, tile.area) for tile in tiles]
    runner.run("ingest", ingesting)
    runner.run("pyramid", reducing)
    return identities


def _parts(header: Header, tile_size: int) -> Iterator[Rect]:
    """Parts of a source that can each be decoded once, with no regard to the others."""
    width = tile_size if header.access == "tiles" else header.width
    return header.bounds().split(width, header.height if header.access == "stream" else tile_size)


def prepare(workspace: Workspace, scene: int) -> Record:
    from msr_batch.imagery import pyramid

    job = workspace.job
    copy = job.copies[scene]
    assert copy is not None
    group = copy.open()
    if "identity" not in group.attrs:
        pyramid.create(group, job.scenes[scene].header, copy.levels, job.tile_size)
        group.attrs.update({"source": job.scenes[scene].name, "identity": uuid.uuid4().hex})
    return {"identity": np.array(group.attrs["identity"])}


def ingest(workspace: Workspace, scene: int, part: Rect) -> Record:
    pyramid, reader = workspace.pyramid(scene), workspace.reader(scene, ())
    bands = range(len(pyramid.header.colours))
    for strip in part.split(part.width if reader.scene.header.access == "stream" else _WIDEST_STRIP, _STRIP):
        pixels, cover = reader.read_level(0, strip, bands)
        # In pieces, since writing makes copies.
        for piece in strip.split(16 * _STRIP, _STRIP):
            place = piece.within(strip).yx
            pyramid.write(0, piece, Patch(pixels[place], None if cover is None else cover[place]))
    return {}


def reduce(workspace: Workspace, scene: int, tile: Rect) -> Record:
    pyramid = workspace.pyramid(scene)
    reader = workspace.reader(scene, (0,) if 0 in pyramid.header.levels else ())
    bands, finer = range(len(pyramid.header.colours)), dict[int, Patch]()
    for level in filter(None, pyramid.header.levels):
        rect = tile.scale(0.5**level)
        finer = {level: halve(finer[level - 1]) if finer else reader.read_level(level, rect, bands)}
        pyramid.write(level, rect, finer[level])
    return {}
