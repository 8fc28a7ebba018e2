"""The pilot: whole slices that show what the objects look like, and how tightly they can be cropped."""

from math import ceil, exp

import numpy as np

from msr_batch.crops.cutting import HALF_PHASE, Cropping, Look, crops_around
from msr_batch.crops.findings import Findings, compare
from msr_batch.detections import boxes
from msr_batch.detections.sightings import is_cut
from msr_batch.scorers.tuned.scorer import beta_for, for_small_objects
from msr_batch.search import policy
from msr_batch.search.audit import TOO_FEW, TOO_SMALL, GiveUp, Goal, is_too_large
from msr_batch.search.state import Search


def run_pilot(search: Search, goal: Goal | None) -> GiveUp | None:
    """Waves of slices, half uniform and half likelier the higher their MSR, until there is enough to fit."""
    slices = search.slices
    largest = ceil(policy.LARGEST_PILOT * len(slices))
    ranks = np.argsort(np.argsort(-slices.peaks, kind="stable"))
    sample = list[int]()
    while True:
        counts, size = search.counts(), len(slices) - search.population
        if counts.sum() >= policy.ENOUGH_OBJECTS and np.count_nonzero(counts) >= policy.ENOUGH_PLACES:
            break
        if size >= largest:
            if goal and counts.sum() < policy.FEWEST_OBJECTS:
                return GiveUp(TOO_FEW)
            break
        wave = min(size // 2 if size >= policy.FIRST_WAVE else policy.FIRST_WAVE - size, largest - size)
        uniform, rest = np.split(search.order, [wave // 2])
        odds = 1 / (ranks[rest] + len(slices) / 10)
        guided = search.rng.choice(rest, wave - len(uniform), replace=False, p=odds / odds.sum())
        search.run_whole("pilot", np.concatenate([uniform, guided]))
        sample += uniform.tolist()
    if not goal:
        return None
    audit = goal.audit_size(search.population, 1.5 * counts.sum() * len(slices) / size)
    if is_too_large(audit, search.population):
        return GiveUp(TOO_FEW)
    density = counts[sample].mean() if sample else counts.sum() / size  # a spent audit may have sufficed
    return _unless_promising(search, audit, density) if search.request.slicing.packs else None


def _unless_promising(search: Search, audit: int, density: float) -> GiveUp | None:
    """Give up while all that was run serves an exhaustive search too. `density` is in objects a slice."""
    pilot, slices = search.findings, len(search.slices)
    tight = _crops_of(pilot, np.ones(len(pilot.detections), bool), HALF_PHASE, first_cropping(pilot))
    crowding = search.log.cost(tight) / len(pilot.detections) * density
    searched = 1 - exp(-policy.SEARCH_FACTOR * crowding)
    fit = policy.FINE_FIT if for_small_objects(beta_for(object_sizes(pilot))) else policy.COARSE_FIT
    if (
        audit + fit + (searched + policy.CLUTTER) * search.population
        > search.population - policy.LEAST_GAIN * slices
    ):
        crowded = searched * search.population > audit + fit
        return GiveUp("there are objects nearly everywhere" if crowded else TOO_SMALL)
    return None


def object_sizes(findings: Findings) -> np.ndarray:
    return np.sqrt(boxes.area(findings.in_octave(findings.detections)[1]))


def first_cropping(findings: Findings) -> Cropping:
    """A glance need show only most of a typical object, since one that is cut gets a second look."""
    size = float(np.median(object_sizes(findings))) / HALF_PHASE
    margin = max(int(size / 2.5 + 0.25), 1)
    return Cropping(margin * HALF_PHASE, HALF_PHASE)


def try_croppings(search: Search, stride: int) -> Cropping:
    """Pack some of the pilot's objects with ever wider margins, until the detector finds them as before."""
    pilot, log = search.findings, search.log
    first = cropping = first_cropping(pilot)
    side, whole = (
        min(log.rules.grid.size_xy),
        search.rng.permutation(np.flatnonzero(~is_cut(pilot.detections))),
    )
    count = np.clip((side / (stride + 2 * first.margin)) ** 2, policy.FEWEST_OBJECTS, policy.TRIAL_OBJECTS)
    tried = np.isin(np.arange(len(pilot.detections)), whole[: int(count)])
    while stride + 2 * cropping.margin <= 0.7 * side:
        packed = log.findings(log.run("pilot", _crops_of(pilot, tried, stride, cropping)))
        packed = log.settle(packed, cropping.phase, follow_hints=False)
        matched, kept = compare(pilot, packed)
        added = ~kept & pilot.searched(*packed.in_octave(packed.detections))
        # So few objects cannot tell flicker from harm. The audit judges those near the threshold.
        lost, gained = (
            (changed & (each.detections["score"] >= log.rules.flickers_below)).sum()
            for changed, each in ((tried & ~matched, pilot), (added, packed))
        )
        if max(lost, gained) <= policy.TRIAL_CHANGES * tried.sum() + 1:
            if cropping != first:
                search.note(f"packing disturbed the detector, so the margin is {cropping.margin} px")
            return cropping
        cropping = Cropping(2 * cropping.margin)
    why = "packing disturbed the detector" if cropping != first else "the objects are too large to pack"
    search.note(f"{why}, so only whole slices were run")
    return Cropping(side)


def _crops_of(findings: Findings, chosen: np.ndarray, stride: int, cropping: Cropping) -> np.ndarray:
    """The crops that a flawless scorer would ask for: of the cells at the middle of each object."""
    octave, box = findings.in_octave(findings.detections[chosen])
    middles = 0.85 * np.tile(boxes.centres(box), 2) + 0.15 * box
    rects = cropping.around(boxes.snap_outward(middles, stride))
    rects = rects.clip(max=np.tile(rects[:, :2] + findings.rules.grid.size_xy, 2))
    return crops_around(octave, rects, cropping.margin, findings.rules.grid, Look.GLANCE)
