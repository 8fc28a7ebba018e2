"""The pilot: whole slices that show what the objects look like, and how tightly they can be cropped."""

from math import ceil, exp

import numpy as np

from msr_batch.crops.cutting import HALF_PHASE, Cropping, Look, crops_around
from msr_batch.crops.findings import Findings, compare
from msr_batch.detections import boxes
from msr_batch.detections.sightings import is_cut
from msr_batch.scorers.tuned.scorer import beta_for, for_small_objects
from msr_batch.search.control import TOO_FEW, TOO_SMALL, Goal, ScanEverything
from msr_batch.search.state import JobGround

_FIRST_WAVE = 64
_ENOUGH_OBJECTS, _ENOUGH_PLACES = 40, 12
_FEWEST_OBJECTS = 30
_LARGEST = 0.2  # of the slices
# What selection costs, in slices of a usual detector.
_COARSE_FIT, _FINE_FIT = 90, 150
_CLUTTER = 0.1  # for each slice: scoring it, and crops that hold nothing
_SEARCH_FACTOR = 4  # over that of tight crops of the objects alone, until crops start to overlap
_LEAST_GAIN = 0.25
_TRIAL_OBJECTS, _TRIAL_CANVASES = 200, 1
_TRIAL_CHANGES = 0.04


def run_pilot(ground: JobGround, goal: Goal | None, rng: np.random.Generator) -> None:
    """Waves of slices, half uniform and half likelier the higher their MSR, until there is enough to fit."""
    slices = ground.slices
    largest = ceil(_LARGEST * len(slices))
    ranks = np.argsort(np.argsort(-slices.peaks, kind="stable"))
    sample = list[int]()
    while True:
        counts, size = ground.counts(), len(slices) - ground.population
        if counts.sum() >= _ENOUGH_OBJECTS and np.count_nonzero(counts) >= _ENOUGH_PLACES:
            break
        if size >= largest:
            if goal and counts.sum() < _FEWEST_OBJECTS:
                raise ScanEverything(TOO_FEW)
            break
        wave = min(size // 2 if size >= _FIRST_WAVE else _FIRST_WAVE - size, largest - size)
        uniform, rest = np.split(ground.order, [wave // 2])
        odds = 1 / (ranks[rest] + len(slices) / 10)
        guided = rng.choice(rest, wave - len(uniform), replace=False, p=odds / odds.sum())
        ground.run_whole("pilot", np.concatenate([uniform, guided]))
        sample += uniform.tolist()
    if goal:
        audit = goal.audit_size(ground.population, 1.5 * counts.sum() * len(slices) / size)
        if not ground.search.rules.sliding:
            _must_promise(ground, audit, counts[sample].mean())


def _must_promise(ground: JobGround, audit: int, density: float) -> None:
    """Give up while all that was run serves an exhaustive search too. `density` is in objects a slice."""
    pilot, slices = ground.findings, len(ground.slices)
    tight = _crops_of(pilot, np.ones(len(pilot.detections), bool), HALF_PHASE, first_cropping(pilot))
    crowding = ground.search.cost(tight) / len(pilot.detections) * density
    searched = 1 - exp(-_SEARCH_FACTOR * crowding)
    fit = _FINE_FIT if for_small_objects(beta_for(object_sizes(pilot))) else _COARSE_FIT
    if audit + fit + (searched + _CLUTTER) * ground.population > ground.population - _LEAST_GAIN * slices:
        crowded = searched * ground.population > audit + fit
        raise ScanEverything("there are objects nearly everywhere" if crowded else TOO_SMALL)


def object_sizes(findings: Findings) -> np.ndarray:
    return np.sqrt(boxes.area(findings.in_octave(findings.detections)[1]))


def first_cropping(findings: Findings) -> Cropping:
    """A glance need show only most of a typical object, since one that is cut gets a second look."""
    size = float(np.median(object_sizes(findings))) / HALF_PHASE
    margin = max(int(size / 2.5 + 0.25), 1)
    return Cropping(margin * HALF_PHASE, HALF_PHASE)


def try_croppings(ground: JobGround, stride: int, rng: np.random.Generator) -> tuple[Cropping, list[str]]:
    """Pack some of the pilot's objects with ever wider margins, until the detector finds them as before."""
    pilot, search = ground.findings, ground.search
    first = cropping = first_cropping(pilot)
    side, whole = min(search.rules.grid.size_xy), rng.permutation(np.flatnonzero(~is_cut(pilot.detections)))
    count = np.clip(
        _TRIAL_CANVASES * (side / (stride + 2 * first.margin)) ** 2, _FEWEST_OBJECTS, _TRIAL_OBJECTS
    )
    tried = np.isin(np.arange(len(pilot.detections)), whole[: int(count)])
    while stride + 2 * cropping.margin <= 0.7 * side:
        packed = search.findings(search.run("pilot", _crops_of(pilot, tried, stride, cropping)))
        packed = search.settle(packed, cropping.phase, follow_hints=False)
        matched, kept = compare(pilot, packed)
        added = ~kept & pilot.searched(*packed.in_octave(packed.detections))
        # So few objects cannot tell flicker from harm. The audit judges those near the threshold.
        lost, gained = (
            (changed & (each.detections["score"] >= search.rules.flickers_below)).sum()
            for changed, each in ((tried & ~matched, pilot), (added, packed))
        )
        if max(lost, gained) <= _TRIAL_CHANGES * tried.sum() + 1:
            note = (
                f"packing disturbed the detector, so the margin is {cropping.margin} px, not {first.margin}"
            )
            return cropping, [note] * (cropping != first)
        cropping = Cropping(2 * cropping.margin)
    why = "packing disturbed the detector" if cropping != first else "the objects are too large to pack"
    return Cropping(side), [f"{why}, so only whole slices were run"]


def _crops_of(findings: Findings, chosen: np.ndarray, stride: int, cropping: Cropping) -> np.ndarray:
    """The crops that a flawless scorer would ask for: of the cells at the middle of each object."""
    octave, box = findings.in_octave(findings.detections[chosen])
    middles = 0.85 * np.tile(boxes.centres(box), 2) + 0.15 * box
    rects = cropping.around(boxes.snap_outward(middles, stride))
    rects = rects.clip(max=np.tile(rects[:, :2] + findings.rules.grid.size_xy, 2))
    return crops_around(octave, rects, cropping.margin, findings.rules.grid, Look.GLANCE)
