"""Saliency and window scores in `scenes.zarr`, for people to look at. No stage reads them back."""

import uuid
from dataclasses import dataclass

import numpy as np

from msr_batch.digest import digest
from msr_batch.engine.records import Record
from msr_batch.grid import Rect
from msr_batch.imagery.scene import Scene
from msr_batch.scorers.protocol import Scorer, Scores
from msr_batch.stages.workspace import Copy, Workspace


@dataclass(frozen=True)
class MapStore:
    """The maps of one scorer on one octave."""

    group: Copy
    scale: float
    identity: str

    def write(self, workspace: Workspace, tile: Rect, scorer: Scorer, scores: Scores) -> None:
        """`scores` start at the tile's corner, and may reach past it."""
        for name, scale_xy in _layers(scorer).items():
            array = workspace.array(self.group, f"{name}/{self.scale:g}/{name}")
            rect = tile.scale(*scale_xy).clip(Rect(0, 0, *array.shape[::-1]))
            values = scores.saliency if name == "saliency" and scores.saliency is not None else scores.windows
            array[rect.yx] = values[: rect.height, : rect.width].astype(np.float32, copy=False)


def _layers(scorer: Scorer) -> dict[str, tuple[float, float]]:
    """The scale of each against the octave."""
    (across, down), beta = scorer.lattice.stride_xy, scorer.map_scale
    return {"scores": (1 / across, 1 / down)} | ({"saliency": (beta, beta)} if beta else {})


def can_store(scorer: Scorer, tile_size: int) -> bool:
    """A cell that spans two tiles would be written by two tasks."""
    return not any(tile_size % stride for stride in scorer.lattice.stride_xy)


def group_of(copy: Copy, scene: Scene, scorer: Scorer) -> Copy:
    """Other settings give another name, so that they never mix with or replace these."""
    return Copy(copy.store, f"{copy.path}/{scorer.name}-{digest(scorer, scene.identity)[:8]}", ())


def prepare_maps(workspace: Workspace, scene: int, octaves: list[int], scorer: Scorer) -> Record:
    from msr_batch.imagery.levels.geozarr import GridGroup

    job = workspace.job
    copy, georeference = job.copies[scene], job.scenes[scene].header.georeference
    assert copy is not None
    group = group_of(copy, job.scenes[scene], scorer).open()
    identities = []
    for octave in (job.octaves[number] for number in octaves):
        key = f"identity at {octave.scale:g}"
        if key not in group.attrs:
            for layer, (across, down) in _layers(scorer).items():
                zoom_x, zoom_y = job.scenes[scene].zoom_xy
                cell_xy = 1 / (octave.scale * across * zoom_x), 1 / (octave.scale * down * zoom_y)
                bounds = octave.bounds(across) if layer == "saliency" else octave.bounds().scale(across, down)
                grid = GridGroup(group, f"{layer}/{octave.scale:g}", bounds, cell_xy, georeference)
                grid.add(layer, "float32", (round(job.tile_size * across), round(job.tile_size * down)))
            group.attrs[key] = uuid.uuid4().hex
        identities.append(group.attrs[key])
    return {"identities": np.array(identities)}
