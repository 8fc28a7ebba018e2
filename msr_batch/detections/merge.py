"""Reduce sightings to objects: each once, whole, and apart from its neighbours.

Only sightings from different crops are compared, since the detector has already told apart those of
one crop. Pieces cut by a crop's edge give way to a whole sighting, or else are joined. An object is kept
if a crop that owns its place saw it: the others saw it with less around it.
"""

from typing import NamedTuple

import numpy as np

from msr_batch.detections import boxes, shapes
from msr_batch.detections.sightings import cut_sides, is_cut, mostly_inside

# Two pieces of a long slanted object share as little as this.
_PIECES_SHARE = 0.1


class Merging(NamedTuple):
    iou: float
    class_blind: bool = False
    windows: bool = False  # a per-window detector has told nothing apart


def merge(sightings: np.ndarray, merging: Merging) -> np.ndarray:
    """The result is in reading order, and does not depend on the order of `sightings`."""
    settled, unsettled = merge_near(sightings, merging)
    return in_reading_order(np.concatenate([settled, merge_rest(unsettled, merging)]))


def merge_near(sightings: np.ndarray, merging: Merging) -> tuple[np.ndarray, np.ndarray]:
    """The objects that their surroundings settle; and the pieces that may reach far, with all they touch."""
    found = _drop_pieces_of_whole(in_reading_order(sightings), merging)
    cut = is_cut(found)
    whole, pieces = _drop_repeats(found[~cut], merging), found[cut]
    touched = np.unique(boxes.touching_pairs(whole["box"], pieces["box"], whole["scene"], pieces["scene"])[0])
    settled = np.delete(whole, touched)
    return settled[settled["owned"]], np.concatenate([whole[touched], pieces])


def merge_rest(unsettled: np.ndarray, merging: Merging) -> np.ndarray:
    found = in_reading_order(unsettled)
    cut = is_cut(found)
    found = _drop_repeats(np.concatenate([found[~cut], _join(found[cut], merging)]), merging)
    return found[found["owned"]]


def in_reading_order(found: np.ndarray) -> np.ndarray:
    x0, y0, x1, y1 = found["box"].T
    ties = (*found["seen"].T, found["score"], found["label"], x1, y1)
    return found[np.lexsort((*ties, x0, y0, found["scene"]))]


def _rivals(
    found: np.ndarray, merging: Merging, among: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Ordered pairs that may be the same object. The first of each is `among` these."""
    among = np.arange(len(found)) if among is None else among
    box, scene = found["box"], found["scene"]
    i, j = boxes.touching_pairs(box[among], box, scene[among], scene)
    i, crop, label = among[i], found["crop"], found["label"]
    possible = np.where(
        label[i] == label[j], i != j if merging.windows else crop[i] != crop[j], merging.class_blind
    )
    return i[possible], j[possible]


def _drop_pieces_of_whole(found: np.ndarray, merging: Merging) -> np.ndarray:
    cut = cut_sides(found["box"], found["seen"])
    piece, whole = _rivals(found, merging, np.flatnonzero(cut.any(axis=1)))
    reaches_cut = (cut_sides(found["box"][whole], found["seen"][piece]) & cut[piece]).any(axis=1)
    part_of = reaches_cut & ~cut[whole].any(axis=1)
    part_of[part_of] = mostly_inside(found[piece[part_of]], found[whole[part_of]])
    piece, whole = piece[part_of], whole[part_of]
    found["owned"][whole[found["owned"][piece]]] = True
    return np.delete(found, piece)


def _join(pieces: np.ndarray, merging: Merging) -> np.ndarray:
    """Link each piece to its best match in each other crop, judged where both crops saw."""
    i, j = _rivals(pieces, merging)
    both_saw = boxes.intersection(pieces["seen"][i], pieces["seen"][j])
    share = boxes.iou(*(boxes.intersection(pieces["box"][side], both_saw) for side in (i, j)))
    crop, count = pieces["crop"], len(pieces)
    span = int(crop.max(initial=0)) + 1
    mutual = boxes.best_per_key(i * span + crop[j], share) & boxes.best_per_key(j * span + crop[i], share)
    linked = mutual & (share >= _PIECES_SHARE)
    group = _connected(count, i[linked], j[linked])

    surest = boxes.best_per_key(group, pieces["score"])
    joined, place = pieces[surest], np.empty(count, np.intp)
    place[group[surest]] = np.arange(len(joined))
    for field in ("box", "seen"):
        np.minimum.at(joined[field][:, :2], place[group], pieces[field][:, :2])
        np.maximum.at(joined[field][:, 2:], place[group], pieces[field][:, 2:])
    joined["owned"][place[group[pieces["owned"]]]] = True
    for index in np.flatnonzero(shapes.is_turned(joined)).tolist():
        joined["turned"][index] = shapes.turned_around(pieces[place[group] == index], joined["box"][index])
    return joined


def _connected(count: int, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    group = np.arange(count)
    while (group[i] != group[j]).any():
        np.minimum.at(group, np.concatenate([i, j]), group[np.concatenate([j, i])])
        group = group[group]
    return group


def _drop_repeats(found: np.ndarray, merging: Merging) -> np.ndarray:
    """Non-maximum suppression, in which a whole and owned sighting beats a higher score."""
    found = found[np.lexsort((-found["score"], ~found["owned"], is_cut(found)))]
    better, worse = _rivals(found, merging)
    better, worse = better[better < worse], worse[better < worse]
    same = shapes.iou(found, better, worse) >= merging.iou
    staying = boxes.suppressors(len(found), better[same], worse[same])
    found["owned"][staying[found["owned"]]] = True
    return found[staying == np.arange(len(found))]
