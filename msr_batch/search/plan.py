"""Forecast what each way to a recall would cost, from a sample of slices, and choose the cheapest."""

from dataclasses import dataclass
from math import exp, prod

import numpy as np

from msr_batch.crops.cutting import HALF_PHASE
from msr_batch.grid import PHASE, SliceGrid
from msr_batch.request import Request
from msr_batch.search import policy
from msr_batch.search.audit import Goal, Sample
from msr_batch.stages.workspace import FastCopy


@dataclass(frozen=True)
class Plan:
    detector_ms: float | None = None
    copy: FastCopy | None = None
    selects: bool = False
    grids: tuple[SliceGrid, ...] = ()  # for looking everywhere: the cheapest, and then safer ones
    fallback: float = 0  # the canvases that the first of those takes
    selected: float = 0  # and those that a selection is likely to take

    @property
    def exact_ms(self) -> float:
        return self.detector_ms or policy.USUAL_MS

    @property
    def canvas_ms(self) -> float:
        return self.exact_ms / (policy.COPY_GAINS[self.copy.precision] if self.copy else 1)


def choose_plan(
    request: Request,
    goal: Goal,
    sample: Sample,
    slices: int,
    plan: Plan,
    preparing_ms: float,
) -> Plan:
    """`preparing_ms` is what a selection would cost before its first crop: fitting, and scoring."""
    ms, each, copy = plan.exact_ms, plan.canvas_ms, plan.copy
    objects, left = len(sample.box) * slices / sample.size, slices - sample.size
    overhead = policy.ROUNDS + policy.PER_OBJECT * objects
    exact = left * (ms + policy.READING)
    shares = _covering_shares(request, goal, sample, bool(copy)) if request.slicing.packs else {}
    costs = {grid: slices * (share * each + policy.READING) + overhead for grid, share in shares.items()}
    grids = tuple(
        grid for grid in sorted(costs, key=costs.__getitem__) if costs[grid] < policy.WORTH_COVERING * exact
    )

    # Its audit grows, since skipped objects come in clusters, and each round decodes much of the scene again.
    selecting = preparing_ms + slices * (_selected_share(request, sample) * each + 2 * policy.READING)
    selecting += 2 * overhead + sample.size * ms / 2
    several = max(len(request.call.classes or request.labels), len(set(sample.labels.tolist()))) > 1
    worth = policy.WORTH_SELECTING_CLASSES if several else policy.WORTH_SELECTING
    selects = selecting < worth * min([exact, *costs.values()]) or "scorer" in request.chosen.model_fields_set
    if objects > policy.MOST_OBJECTS:
        return Plan(ms)
    selected = slices * _selected_share(request, sample) + sample.size / 2 if selects else 0
    return Plan(ms, copy, selects, grids, slices * shares[grids[0]] if grids else 0, selected)


def _covering_shares(request: Request, goal: Goal, sample: Sample, has_copy: bool) -> dict[SliceGrid, float]:
    """Of the exhaustive run's canvases: the best overlap for each size of input, and that run's own grid."""
    own = request.rules.grid
    shares = {own: 1.0} if has_copy else {}
    if goal.is_fine or request.settings.overlap is not None:
        return shares
    extents, sides = request.job.octaves.extents, sample.box[:, 2:] - sample.box[:, :2]
    large = request.takes_any_size and (np.median(extents, axis=0) >= 2 * np.array(own.large_xy)).all()
    # Most of nearly every object must show on one side of a seam, or it may be noticed on neither.
    least = np.quantile(sides.max(axis=1), 0.9) / policy.SIZE_PER_OVERLAP
    for size_xy in [own.size_xy, own.large_xy][: 1 + large]:
        grids = [
            SliceGrid(size_xy, overlap, HALF_PHASE)
            for overlap in policy.OVERLAPS
            if least <= overlap < own.overlap
        ]
        options = {grid: _covering_share(request, grid, sample) for grid in grids}
        shares |= {grid: options[grid] for grid in sorted(options, key=options.__getitem__)[:1]}
    return shares


def _covering_share(request: Request, grid: SliceGrid, sample: Sample) -> float:
    own, extents = request.rules.grid, request.job.octaves.extents
    counts = grid.count_xy(extents)
    size = np.array(grid.size_xy)
    last = np.minimum(extents + PHASE - (counts - 1) * grid.step_xy, size)
    lengths = (counts - 1) * size + size / (size // last)  # with what cannot be filled beside the last ones
    pixels = lengths.prod(axis=1).sum() / request.slicing.slices
    pixels /= policy.LARGE_INPUT_GAIN if grid.size_xy != own.size_xy else 1
    # An object gets a second look if no input shows it whole, or if it is weak and near a seam.
    room, sides = 2 * request.rules.enough_room, sample.box[:, 2:] - sample.box[:, :2]
    near = (1.1 * sides - grid.overlap).clip(0) + max(room - grid.overlap, 0) * sample.near_misses / len(
        sides
    ) / 2
    looks = (near / grid.step_xy).sum(axis=1).clip(max=1) * np.maximum(1.4 * sides + PHASE, room).prod(axis=1)
    return float(pixels + looks.sum() / sample.size) / prod(own.size_xy)


def _selected_share(request: Request, sample: Sample) -> float:
    if not request.slicing.packs:
        return policy.SHARE_OF_WINDOWS
    tight = np.square(np.maximum(1.2 * (sample.box[:, 2:] - sample.box[:, :2]).max(axis=1), 1.5 * PHASE))
    crowding = tight.sum() / sample.size / prod(request.rules.grid.size_xy)
    return 1 - exp(-policy.SEARCH_FACTOR * crowding) + policy.CLUTTER
