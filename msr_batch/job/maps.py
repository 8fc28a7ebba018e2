"""Saliency and window scores in `scenes.zarr`, for people to look at. No stage reads them back."""

import uuid
from dataclasses import dataclass

import numpy as np

from msr_batch.digest import digest
from msr_batch.grid import Rect
from msr_batch.job.records import Record
from msr_batch.job.workspace import Copy, Workspace
from msr_batch.selection.msr_scorer import MsrScorer
from msr_batch.selection.windows import Scorer, Scores


@dataclass(frozen=True)
class MapStore:
    """The maps of one scorer on one octave."""

    group: Copy
    scale: float
    identity: str

    def write(self, workspace: Workspace, tile: Rect, scorer: Scorer, scores: Scores) -> None:
        """`scores` start at the tile's corner, and may reach past it."""
        layers = {"scores": (scores.windows, 1 / scorer.stride)}
        if isinstance(scorer, MsrScorer) and scores.saliency is not None:
            layers["saliency"] = scores.saliency, scorer.beta
        for name, (values, scale) in layers.items():
            array = workspace.array(self.group, f"{name}/{self.scale:g}/{name}")
            rect = tile.scale(scale).clip(Rect(0, 0, *array.shape[::-1]))
            array[rect.yx] = values[: rect.height, : rect.width].astype(np.float32, copy=False)


def group_of(copy: Copy, scorer: Scorer) -> Copy:
    """Other settings give another name, so that they never mix with or replace these."""
    return Copy(copy.store, f"{copy.path}/{scorer.name}-{digest(scorer)[:8]}", ())


def prepare_maps(workspace: Workspace, scene: int, octaves: list[int], scorer: Scorer) -> Record:
    from msr_batch.imagery.geozarr import GridGroup

    job = workspace.job
    copy, georeference = job.copies[scene], job.scenes[scene].header.georeference
    assert copy is not None
    group = group_of(copy, scorer).open()
    scales = {"scores": 1 / scorer.stride} | (
        {"saliency": scorer.beta} if isinstance(scorer, MsrScorer) else {}
    )
    identities = []
    for octave in (job.octaves[number] for number in octaves):
        key = f"identity at {octave.scale:g}"
        if key not in group.attrs:
            for layer, scale in scales.items():
                cell = 1 / (octave.scale * scale)
                grid = GridGroup(group, f"{layer}/{octave.scale:g}", octave.bounds(scale), cell, georeference)
                grid.add(layer, "float32", chunk=round(job.tile_size * scale))
            group.attrs[key] = uuid.uuid4().hex
        identities.append(group.attrs[key])
    return {"identities": np.array(identities)}
