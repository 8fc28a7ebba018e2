"""Crops with more room, around what was cut or was glanced at and left in doubt."""

import numpy as np

from msr_batch.crops.cutting import Look, crops_around, slice_crops
from msr_batch.crops.findings import Findings
from msr_batch.crops.rules import HIDING, INVENTING
from msr_batch.detections import boxes
from msr_batch.detections.sightings import cut_sides, holding, is_cut

_CLEARANCE = 9  # more than any box needs, to count as whole


def second_looks(findings: Findings, phase: int, follow_hints: bool) -> np.ndarray:
    """Those that are due. A hint is a box in a crop's margin, where no crop has searched."""
    rules, detections, crops = findings.rules, findings.detections, findings.crops
    found = np.concatenate([_in_doubt(findings, follow_hints), detections[is_cut(detections)]])
    octave, box = findings.in_octave(found)
    # How far a cut object goes on is unknown, so the look reaches further the more there is of it.
    reach = cut_sides(found["box"], found["seen"]) * np.tile(box[:, 2:] - box[:, :2], 2) / 3
    around = np.tile(boxes.centres(box), 2) + rules.enough_room * boxes.OUTWARD
    rects = boxes.snap_outward(boxes.hull(box + (reach + _CLEARANCE) * boxes.OUTWARD, around), phase)
    i, j = findings.answering(octave, box)
    taken = i[(boxes.room(rects[i], crops["rect"][j]) >= 0).all(axis=1) & (crops["look"][j] > Look.GLANCE)]
    octave, rects = np.delete(octave, taken), np.delete(rects, taken, axis=0)

    fits = (rects[:, 2:] - rects[:, :2] <= rules.grid.size_xy).all(axis=1)
    close = crops_around(octave[fits], rects[fits], rules.enough_room - 1, rules.grid, Look.CLOSE)
    slices = [_slices_under(findings, *large) for large in zip(octave[~fits], rects[~fits], strict=True)]
    looks = np.unique(np.concatenate([close, *slices]))
    earlier = crops[crops["look"] > Look.GLANCE]
    earlier["exact"] = False  # as these are: either precision will do
    return looks[~np.isin(looks, earlier)]


def _in_doubt(findings: Findings, follow_hints: bool) -> np.ndarray:
    """Sightings in packed crops that more room might turn into detections, or out of them."""
    rules, packed = findings.rules, findings.standing[findings.looks(findings.standing) < Look.SLICE]
    room, score, least = findings.room(packed), packed["score"], rules.min_score.of(packed)
    cramped = np.where(room < rules.enough_room, 1 - room / (1.25 * rules.context), 0)
    cramped[is_cut(packed)] = 1
    wanted = (rules.score_at(HIDING ** -(cramped**1.5), least) <= score) & (
        ~packed["owned"] | (score < rules.score_at(INVENTING ** (cramped**2), least))
    )
    # A whole box from a crop that has its canvas to itself is believed. Doubting those over the threshold
    # would lose weak boxes on balance, since most detectors are less sure near any edge.
    wanted &= ~(findings.is_alone(packed["crop"]) & packed["owned"] & ~is_cut(packed) & (score >= least))
    wanted &= np.where(packed["owned"], findings.looks(packed) == Look.GLANCE, follow_hints)
    hints = np.flatnonzero(wanted & ~packed["owned"])
    i, j = findings.answering(*findings.in_octave(packed[hints]))
    # A glance that saw nothing there does not settle it against a crop that saw an object.
    wanted[hints[i[(findings.crops["look"][j] > Look.GLANCE) | ((score < least)[hints[i]])]]] = False
    packed, whole = packed[wanted], findings.detections[~is_cut(findings.detections)]
    i, j = holding(whole, packed)
    return np.delete(packed, j[whole["crop"][i] != packed["crop"][j]])


def _slices_under(findings: Findings, octave: int, rect: np.ndarray) -> np.ndarray:
    grid, extent_xy = findings.rules.grid, findings.octaves.extents[octave]
    (x0, y0), (x1, y1) = grid.owner_xy(rect.reshape(2, 2), extent_xy)
    return slice_crops(grid, octave, np.mgrid[x0 : x1 + 1, y0 : y1 + 1].reshape(2, -1).T, extent_xy)
