"""The pilot: whole slices that show what the objects look like, and how tightly they can be cropped."""

from math import ceil

import numpy as np

from msr_batch.crops.cutting import HALF_PHASE, Cropping, Look, crops_around
from msr_batch.crops.findings import Findings, compare
from msr_batch.crops.framing import room_for
from msr_batch.detections import boxes
from msr_batch.detections.sightings import is_cut
from msr_batch.scorers.tuned.scales import betas_for, taught_to
from msr_batch.search import policy
from msr_batch.search.state import Search


def run_pilot(search: Search) -> None:
    """Waves of slices, half uniform and half likelier the higher their MSR, until there is enough to fit."""
    slices = search.slices
    largest = min(ceil(policy.LARGEST_PILOT * len(slices)), len(search.undrawn))
    ranks, size = np.argsort(np.argsort(-slices.peaks, kind="stable")), 0
    while size < largest:
        wave = min(size // 2 or policy.FIRST_WAVE, largest - size)
        uniform, rest = np.split(search.undrawn, [wave // 2])
        odds = 1 / (ranks[rest] + len(slices) / 10)
        guided = search.rng.choice(rest, wave - len(uniform), replace=False, p=odds / odds.sum())
        search.run_whole("pilot", np.concatenate([uniform, guided]))
        counts, size = search.counts(), size + wave
        if counts.sum() >= policy.ENOUGH_OBJECTS and np.count_nonzero(counts) >= policy.ENOUGH_PLACES:
            return


def object_sizes(findings: Findings) -> np.ndarray:
    return np.sqrt(boxes.area(findings.in_octave(findings.detections)[1]))


def first_cropping(findings: Findings) -> Cropping:
    """A glance need show only most of a typical object, since one that is cut gets a second look."""
    betas = betas_for(sizes := object_sizes(findings))
    size = float(np.median(sizes[taught_to(betas[0], betas, sizes)])) / HALF_PHASE  # larger ones get room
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
            (changed & ~log.rules.is_weak(each.detections)).sum()
            for changed, each in ((tried & ~matched, pilot), (added, packed))
        )
        if max(lost, gained) <= policy.TRIAL_CHANGES * tried.sum() + 1:
            if cropping != first:
                search.note(
                    f"the detector needs room around objects, so cut-outs have a {cropping.margin} px margin"
                )
            return cropping
        cropping = Cropping(2 * cropping.margin)
    why = (
        "the detector gave other answers on parts cut out of slices"
        if cropping != first
        else "the objects are too large to cut out of slices"
    )
    search.note(f"{why}, so only whole slices were run or skipped")
    return Cropping(side)


def _crops_of(findings: Findings, chosen: np.ndarray, stride: int, cropping: Cropping) -> np.ndarray:
    """The crops that a flawless scorer would ask for: of the cells at the middle of each object."""
    octave, box = findings.in_octave(findings.detections[chosen])
    middles = 0.85 * np.tile(boxes.centres(box), 2) + 0.15 * box
    room = stride * room_for((box[:, 2:] - box[:, :2]).max(axis=1), stride, cropping.margin)
    rects = cropping.around(boxes.snap_outward(middles, stride) + room[:, None] * boxes.OUTWARD)
    rects = rects.clip(max=np.tile(rects[:, :2] + findings.rules.grid.size_xy, 2))
    return crops_around(octave, rects, cropping.margin, findings.rules.grid, Look.GLANCE)
