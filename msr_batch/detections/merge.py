"""Reduce sightings to objects: each once, whole, and apart from its neighbours.

Only sightings from different crops are compared, since the detector has already told apart those of
one crop. Pieces cut by a crop's edge give way to a whole sighting, or else are joined. An object is kept
if a crop that owns its place saw it: the others saw it with less around it.
"""

import numpy as np

from msr_batch.detections import boxes
from msr_batch.detections.sightings import cut_sides, is_cut, mostly_inside

# Two pieces of a long slanted object share as little as this.
_PIECES_SHARE = 0.1


def merge(sightings: np.ndarray, iou: float, class_blind: bool) -> np.ndarray:
    """The result is in reading order, and does not depend on the order of `sightings`."""
    found = _drop_pieces_of_whole(_in_reading_order(sightings), class_blind)
    cut = is_cut(found)
    found = np.concatenate([found[~cut], _join(found[cut], class_blind)])
    found = _drop_repeats(found, iou, class_blind)
    return _in_reading_order(found[found["owned"]])


def _in_reading_order(found: np.ndarray) -> np.ndarray:
    x0, y0, x1, y1 = found["box"].T
    ties = (*found["seen"].T, found["score"], found["label"], x1, y1)
    return found[np.lexsort((*ties, x0, y0, found["scene"]))]


def _rivals(found: np.ndarray, class_blind: bool) -> tuple[np.ndarray, np.ndarray]:
    """Ordered pairs that may be the same object."""
    box, scene = found["box"], found["scene"]
    i, j = boxes.touching_pairs(box, box, scene, scene)
    crop, label = found["crop"], found["label"]
    possible = np.where(label[i] == label[j], crop[i] != crop[j], class_blind)
    return i[possible], j[possible]


def _drop_pieces_of_whole(found: np.ndarray, class_blind: bool) -> np.ndarray:
    cut = cut_sides(found["box"], found["seen"])
    piece, whole = _rivals(found, class_blind)
    piece_box, whole_box = found["box"][piece], found["box"][whole]
    inside = mostly_inside(piece_box, whole_box)
    reaches_cut = (cut_sides(whole_box, found["seen"][piece]) & cut[piece]).any(axis=1)
    part_of = inside & reaches_cut & ~cut[whole].any(axis=1)
    piece, whole = piece[part_of], whole[part_of]
    found["owned"][whole[found["owned"][piece]]] = True
    return np.delete(found, piece)


def _join(pieces: np.ndarray, class_blind: bool) -> np.ndarray:
    """Link each piece to its best match in each other crop, judged where both crops saw."""
    i, j = _rivals(pieces, class_blind)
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
    return joined


def _connected(count: int, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    group = np.arange(count)
    while (group[i] != group[j]).any():
        np.minimum.at(group, np.concatenate([i, j]), group[np.concatenate([j, i])])
        group = group[group]
    return group


def _drop_repeats(found: np.ndarray, iou: float, class_blind: bool) -> np.ndarray:
    """Non-maximum suppression, in which a whole and owned sighting beats a higher score."""
    found = found[np.lexsort((-found["score"], ~found["owned"], is_cut(found)))]
    better, worse = _rivals(found, class_blind)
    same = (better < worse) & (boxes.iou(found["box"][better], found["box"][worse]) >= iou)
    kept, owned = np.ones(len(found), bool), found["owned"]
    for winner, loser in zip(better[same].tolist(), worse[same].tolist(), strict=True):
        if kept[winner] and kept[loser]:
            kept[loser] = False
            owned[winner] |= owned[loser]
    return found[kept]
