"""Crops with more room, around what was cut or was glanced at and left in doubt."""

import numpy as np

from msr_batch.detections import boxes
from msr_batch.detections.sightings import cut_sides, holding, is_cut
from msr_batch.selection.crops import Look, crops_around, slice_crops
from msr_batch.selection.findings import Findings
from msr_batch.selection.rules import DOUBT

_CLEARANCE = 9  # more than any box needs, to count as whole


def second_looks(findings: Findings, phase: int, follow_hints: bool) -> np.ndarray:
    """Those that are due. A hint is a box in a crop's margin, where no crop has searched."""
    if findings.rules.sliding:
        return findings.crops[:0]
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
    return looks[~np.isin(looks, crops[crops["look"] > Look.GLANCE])]


def _in_doubt(findings: Findings, follow_hints: bool) -> np.ndarray:
    """Glances that more room might turn into detections, or out of them."""
    rules, glanced = findings.rules, findings.standing[findings.looks(findings.standing) == Look.GLANCE]
    room, score = findings.room(glanced), glanced["score"]
    doubt = np.where(room < rules.enough_room, DOUBT ** np.square(1 - room / (1.25 * rules.context)), 1)
    doubt[is_cut(glanced)] = DOUBT
    # Tight crops make objects up more readily than they hide them, so the doubt reaches further above.
    wanted = glanced["owned"] & (rules.score_at(doubt**-0.5) <= score) & (score < rules.score_at(doubt**1.5))
    if follow_hints:
        hints = np.flatnonzero(~glanced["owned"] & (score >= rules.score_at(doubt**-0.5)))
        wanted[hints] = ~findings.searched(*findings.in_octave(glanced[hints]))
    glanced, whole = glanced[wanted], findings.detections[~is_cut(findings.detections)]
    i, j = holding(whole, glanced)
    return np.delete(glanced, j[whole["crop"][i] != glanced["crop"][j]])


def _slices_under(findings: Findings, octave: int, rect: np.ndarray) -> np.ndarray:
    grid, extent_xy = findings.rules.grid, findings.octaves.extents[octave]
    (x0, y0), (x1, y1) = grid.owner_xy(rect.reshape(2, 2), extent_xy)
    return slice_crops(grid, octave, np.mgrid[x0 : x1 + 1, y0 : y1 + 1].reshape(2, -1).T, extent_xy)
