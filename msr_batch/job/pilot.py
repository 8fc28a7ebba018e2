"""The pilot: whole slices that show what the objects look like, and how tightly they can be cropped."""

from math import ceil

import numpy as np

from msr_batch.detections import boxes
from msr_batch.detections.sightings import is_cut
from msr_batch.grid import PHASE
from msr_batch.job.ground import JobGround
from msr_batch.selection.control import TOO_FEW, Goal, ScanEverything
from msr_batch.selection.crops import HALF_PHASE, Look, combine, make_crops, surround
from msr_batch.selection.findings import Findings, compare

_FIRST_WAVE = 48
_ENOUGH_OBJECTS, _ENOUGH_PLACES = 50, 10
_LARGEST = 0.2  # of the slices
_CROWDED = 0.5  # of the pilot's pixels, in crops of its objects alone
_TRIAL_OBJECTS, _TRIAL_CANVASES = 200, 4
_TRIAL_CHANGES = 0.03


def run_pilot(ground: JobGround, goal: Goal | None, rng: np.random.Generator) -> None:
    """Waves of slices, half uniform and half likelier the higher their MSR, until there is enough to fit."""
    slices = ground.slices
    largest = ceil(_LARGEST * len(slices))
    ranks = np.argsort(np.argsort(-slices.peaks, kind="stable"))
    while True:
        counts, size = ground.counts(), len(slices) - ground.population
        if counts.sum() >= _ENOUGH_OBJECTS and np.count_nonzero(counts) >= _ENOUGH_PLACES:
            break
        if size >= largest:
            if goal and counts.sum() < _ENOUGH_OBJECTS / 2:
                raise ScanEverything(TOO_FEW)
            break
        wave = min(size // 2 if size >= _FIRST_WAVE else _FIRST_WAVE - size, largest - size)
        uniform, rest = np.split(ground.order, [wave // 2])
        odds = 1 / (ranks[rest] + len(slices) / 10)
        guided = rng.choice(rest, wave - len(uniform), replace=False, p=odds / odds.sum())
        ground.run_whole("pilot", np.concatenate([uniform, guided]))
    if goal:
        goal.audit_size(ground.population, 1.5 * counts.sum() * len(slices) / size)
        everything = np.ones(counts.sum(), bool)
        tight = _crops_of(ground.findings, everything, HALF_PHASE, first_margin(ground.findings))
        if ground.search.cost(tight) > _CROWDED * size:
            raise ScanEverything("there are objects nearly everywhere")


def object_sizes(findings: Findings) -> np.ndarray:
    box = findings.in_octave(findings.detections)[1]
    return np.sqrt(boxes.area(box))


def first_margin(findings: Findings) -> int:
    """Enough to show most objects whole. The rest are seen in part, and get a second look."""
    box = findings.in_octave(findings.detections)[1]
    reach = np.quantile((box[:, 2:] - box[:, :2]).max(axis=1), 0.7) / 2
    return max(round(reach / HALF_PHASE), 1) * HALF_PHASE


def try_margins(ground: JobGround, stride: int, rng: np.random.Generator) -> tuple[int, list[str]]:
    """Pack some of the pilot's objects with ever wider margins, until the detector finds them as before."""
    pilot, search = ground.findings, ground.search
    margin, side = first_margin(pilot), min(search.rules.grid.size_xy)
    first, whole = margin, rng.permutation(np.flatnonzero(~is_cut(pilot.detections)))
    count = int(np.clip(_TRIAL_CANVASES * (side / (stride + 2 * margin)) ** 2, _ENOUGH_OBJECTS / 2, _TRIAL_OBJECTS))
    tried = np.isin(np.arange(len(pilot.detections)), whole[:count])
    while stride + 2 * margin <= 0.6 * side:
        packed = search.findings(search.run("pilot", _crops_of(pilot, tried, stride, margin)))
        packed = search.settle(packed, follow_hints=False)
        matched, kept = compare(pilot, packed)
        gained = ~kept & pilot.searched(*packed.in_octave(packed.detections))
        changes = max(np.count_nonzero(tried & ~matched), np.count_nonzero(gained))
        if changes <= _TRIAL_CHANGES * tried.sum() + 1:
            note = f"packing disturbed the detector, so the margin is {margin} px rather than {first}"
            return margin, [note] * (margin != first)
        margin = 2 * margin // PHASE * PHASE
    why = "packing disturbed the detector" if margin != first else "the objects are too large to pack"
    return side, [f"{why}, so only whole slices were run"]


def _crops_of(findings: Findings, chosen: np.ndarray, stride: int, margin: int) -> np.ndarray:
    """The crops that a flawless scorer would ask for."""
    octave, box = findings.in_octave(findings.detections[chosen])
    corners = boxes.centres(box) // stride * stride
    rects, went = combine(surround(np.hstack([corners, corners + stride]), margin), findings.rules.grid.size_xy, octave)
    octave = octave[np.unique(went, return_index=True)[1]]
    return make_crops(octave, rects, rects - margin * boxes.OUTWARD, Look.GLANCE)
