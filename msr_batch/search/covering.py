"""Look everywhere, more cheaply than the exhaustive run: with a thin overlap, a fast copy, or both."""

from dataclasses import replace

import numpy as np

from msr_batch.crops.cutting import HALF_PHASE, Look, slice_crops
from msr_batch.detections import boxes
from msr_batch.errors import DetectorError
from msr_batch.grid import PHASE, SliceGrid
from msr_batch.search import policy
from msr_batch.search.audit import GiveUp, Goal, Verdict
from msr_batch.search.control import reach_recall
from msr_batch.search.forecast import Step
from msr_batch.search.state import Search


def cover_everything(search: Search, goal: Goal) -> Verdict | GiveUp:
    """Each grid is first tried where the audit has objects, so that a harmful one costs little."""
    places = search.sample(max(search.drawn, goal.audit_size(search.population, np.inf))).richest(
        policy.TRIAL_SLICES
    )
    for number, grid in enumerate(grids := search.plan.grids):
        search.use_plan(replace(search.plan, selects=False, grids=grids[number:]))
        inputs, tried = _inputs(search, grid, search.order[places])
        if _is_harmful(search, inputs[tried], places):
            search.forget_crops(slices_too=True)
            continue
        search.cover(inputs[~tried], last=True)
        search.mark_progress()
        return reach_recall(search, goal, (Step(0, 1, len(search.findings.detections), 1),))
    return GiveUp("the detector gave other answers when the slices were cut differently")


def _is_harmful(search: Search, inputs: np.ndarray, places: np.ndarray) -> bool:
    try:
        alone = search.cover(inputs, last=False)
    except DetectorError:  # such as a model that only claims to take any size; the exact run will tell
        return True
    return search.compared(search.result(), alone, places).is_harmful


def _inputs(search: Search, grid: SliceGrid, sampled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those over slices that hold data and have not been searched. Also marks those over `sampled` ones."""
    octaves = search.request.job.octaves
    counts = grid.count_xy(octaves.extents)
    octave, place = boxes.runs(counts.prod(axis=1))
    index_xy = np.column_stack(np.divmod(place, counts[octave, 0])[::-1])
    inputs = slice_crops(grid, octave, index_xy, octaves.extents[octave])
    if grid != search.request.rules.grid:
        # What lies past a scene's edge is left off, so that other scenes' inputs can share the canvas.
        edges = boxes.snap_outward(octaves.bounds[octave] + HALF_PHASE * boxes.OUTWARD, PHASE)
        inputs["rect"], inputs["look"] = boxes.intersection(inputs["rect"], edges), Look.GLANCE
    i, j = search.slices.under(octave, inputs["core"] - boxes.OUTWARD)
    wanted = np.unique(i[np.isin(j, search.order)])
    return inputs[wanted], np.isin(wanted, i[np.isin(j, sampled)])
