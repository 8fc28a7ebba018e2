"""Reduce sightings to objects: each once, whole, and apart from its neighbours.

The detector has already told apart the boxes of one crop, so a sighting is the same object as at most one in
each other crop: the one that it fits best. Pieces cut by a crop's edge give way to a whole sighting, or else
are joined. An object is kept if a crop that owns its place saw it, or if another was sure of it.
"""

from typing import NamedTuple

import numpy as np

from msr_batch.detections import boxes, pieces, shapes
from msr_batch.detections.sightings import concatenate, cut_sides, is_cut, mostly_inside, without_details

# Against labels, most boxes that only a slice's margin shows are wrong unless they score this much.
_SURE = 0.8
# Under this score, a box that shares so much with a surer one is mostly a second box for the same object.
_WEAK, _SHARED = 0.6, 0.5
_OTHER_SIZE = 10  # times the area: one such object may well lie on the other
# Outlines are slow to compare. Boxes will do for a pair with no rival, or that fits far better than any.
_CLEAR_FIT, _RIVAL_FIT = 0.7, 0.2


class Merging(NamedTuple):
    iou: float
    class_blind: bool = False
    windows: bool = False  # a per-window detector has told nothing apart


def merge(sightings: np.ndarray, merging: Merging) -> np.ndarray:
    """The result is in reading order, and does not depend on the order of `sightings`."""
    settled, unsettled = merge_near(sightings, merging)
    return in_reading_order(concatenate([settled, merge_rest(unsettled, merging)]))


def merge_near(sightings: np.ndarray, merging: Merging) -> tuple[np.ndarray, np.ndarray]:
    """The objects that their surroundings settle; and the pieces that may reach far, with all they touch."""
    found = in_reading_order(sightings)
    cut, touching, views = is_cut(found), _touching(found), _views(found, merging)
    i, j = _rivals(found, merging, *touching)
    whole, same = ~cut[i] & ~cut[j], np.ones(len(i), bool)
    fits, clear = _fits(without_details(found), i, j, whole), np.zeros(len(i), bool)
    if shapes.has_details(found):
        points, plausible = shapes.is_point(found), fits >= _RIVAL_FIT
        clear[plausible] = _unrivalled(views, i[plausible], j[plausible])
        clear = ((clear & (fits >= _CLEAR_FIT)) | _unrivalled(views, i, j)) & ~points[i]
        closer = (plausible & ~clear) | points[i]
        fits[closer] = _fits(found, i[closer], j[closer], whole[closer])
    if not merging.windows:
        outdone, outdone_by_whole = _outdone(views, i, j, fits, whole)
        # A piece fits less surely than a whole box, so one alone does not part two whole boxes.
        same = ~np.where(whole, outdone.all(axis=0) | outdone_by_whole.any(axis=0), outdone.any(axis=0))

    left = _without_parts(found, cut, i[same], j[same], clear[same])
    same &= whole & (fits >= merging.iou)
    left &= _without_repeats(found, cut, i[same], j[same])
    left &= _without_echoes(found, cut, merging, *_among(left & ~cut, *touching))
    i, j = _among(left, *touching)
    unsettled = cut.copy()
    unsettled[i[cut[j]]] = unsettled[j[cut[i]]] = True
    return found[left & ~unsettled & _believed(found, cut)], found[left & unsettled]


def merge_rest(unsettled: np.ndarray, merging: Merging) -> np.ndarray:
    found = in_reading_order(unsettled)
    cut, views = is_cut(found), _views(found, merging)
    i, j = _rivals(found[cut], merging, *_touching(found[cut]))
    joined, seen_by = pieces.join(found[cut], views[cut], np.append(i, j), np.append(j, i))
    found = np.concatenate([joined, found[~cut]])
    seen_by += [{view} for view in views[~cut].tolist()]

    cut, touching = is_cut(found), _touching(found)
    i, j = _rivals(found, merging, *touching)
    extended = ~shapes.is_point(found)[i]  # a point is no part of its neighbour
    left = _without_parts(found, cut, i[extended], j[extended], np.zeros(extended.sum(), bool))
    i, j = _among(left, i[i < len(joined)], j[i < len(joined)])
    same = shapes.iou(found, i, j) >= merging.iou
    same[same] = [seen_by[a].isdisjoint(seen_by[b]) for a, b in zip(i[same], j[same], strict=True)]
    left &= _without_repeats(found, cut, i[same], j[same])
    left &= _without_echoes(found, cut, merging, *_among(left, *touching))
    return found[left & _believed(found, cut)]


def in_reading_order(found: np.ndarray) -> np.ndarray:
    x0, y0, x1, y1 = found["box"].T
    place = x0, y0, found["scene"]
    order = np.lexsort(place)
    # Each key is a pass over millions of boxes, so the others are spent only on those that tie.
    level = np.diff(x0[order], prepend=np.nan, append=np.nan) == 0
    tied = level[1:] | level[:-1]
    keys = *found["seen"].T, found["score"], found["label"], x1, y1, *place
    among = order[tied]
    order[tied] = among[np.lexsort([key[among] for key in keys])]
    return found[order]


def _touching(found: np.ndarray) -> boxes.Pairs:
    """Each pair once, the earlier first."""
    box, scene = np.ascontiguousarray(found["box"]), found["scene"]
    i, j = boxes.touching_pairs(box, box, scene, scene)
    return i[i < j], j[i < j]


def _among(chosen: np.ndarray, i: np.ndarray, j: np.ndarray) -> boxes.Pairs:
    both = chosen[i] & chosen[j]
    return i[both], j[both]


def _views(found: np.ndarray, merging: Merging) -> np.ndarray:
    """A number for each set of boxes that the detector has told apart: a crop's, or those of one class."""
    crop = found["crop"].astype(np.int64)
    if not merging.class_blind:
        return crop
    return np.unique((crop << 32) + found["label"], return_inverse=True)[1]


def _rivals(found: np.ndarray, merging: Merging, i: np.ndarray, j: np.ndarray) -> boxes.Pairs:
    """The pairs that may be the same object."""
    crop, label = found["crop"], found["label"]
    possible = np.where(label[i] == label[j], merging.windows | (crop[i] != crop[j]), merging.class_blind)
    return i[possible], j[possible]


def _fits(found: np.ndarray, i: np.ndarray, j: np.ndarray, whole: np.ndarray) -> np.ndarray:
    fits = np.empty(len(i))
    fits[whole], fits[~whole] = shapes.iou(found, i[whole], j[whole]), pieces.fit(found, i[~whole], j[~whole])
    return fits


def _in_partners_view(views: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """For both of each pair, a number that it shares with its other pairs in the same view."""
    span = int(views.max(initial=0)) + 1
    return np.unique(np.append(i * span + views[j], j * span + views[i]), return_inverse=True)[1].reshape(
        2, -1
    )


def _unrivalled(views: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    key = _in_partners_view(views, i, j)
    return (np.bincount(key.ravel())[key] == 1).all(axis=0)


def _outdone(
    views: np.ndarray, i: np.ndarray, j: np.ndarray, fits: np.ndarray, whole: np.ndarray
) -> np.ndarray:
    """For both of each pair, whether it fits another box in its partner's view better; and a whole one."""
    key = _in_partners_view(views, i, j)
    best = np.zeros((2, key.max(initial=0) + 1))
    for row, merit in zip(best, (fits, fits * whole), strict=True):
        np.maximum.at(row, key.ravel(), np.tile(merit, 2))
    return best[:, key] > fits


def _without_parts(
    found: np.ndarray, cut: np.ndarray, i: np.ndarray, j: np.ndarray, clear: np.ndarray
) -> np.ndarray:
    """Mark all but the pieces that are part of their whole partner, which inherits their ownership."""
    i, j, clear = (each[cut[i] != cut[j]] for each in (i, j, clear))
    piece, whole = np.where(cut[i], i, j), np.where(cut[i], j, i)
    box, seen = found["box"], found["seen"][piece]
    part_of = (cut_sides(box[whole], seen) & cut_sides(box[piece], seen)).any(axis=1)
    for asked, shown in ((part_of & clear, without_details(found)), (part_of & ~clear, found)):
        part_of[asked] = mostly_inside(shown[piece[asked]], shown[whole[asked]])
    piece, whole = piece[part_of], whole[part_of]
    found["owned"][whole[found["owned"][piece]]] = True
    return np.bincount(piece, minlength=len(found)) == 0


def _without_repeats(found: np.ndarray, cut: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Non-maximum suppression over these pairs, in which a whole and owned sighting beats a higher score."""
    rank = np.empty(len(found), np.intp)
    rank[np.lexsort((-found["score"], ~found["owned"], cut))] = np.arange(len(found))
    better, worse = np.where(rank[i] < rank[j], (i, j), (j, i))
    order = np.argsort(rank[better], kind="stable")
    staying = boxes.suppressors(len(found), better[order], worse[order])
    found["owned"][staying[found["owned"]]] = True
    return staying == np.arange(len(found))


def _without_echoes(
    found: np.ndarray, cut: np.ndarray, merging: Merging, i: np.ndarray, j: np.ndarray
) -> np.ndarray:
    """Mark all but the second boxes for an owned one's object: weak ones, and those in another's margin."""
    if merging.windows:
        return np.ones(len(found), bool)
    owned, score, label, crop = (found[field] for field in ("owned", "score", "label", "crop"))
    i, j = np.append(i, j), np.append(j, i)
    weaker = ~cut[i] & (score[j] < np.minimum(score[i], _WEAK))
    doubted = owned[i] & np.where(owned[j], weaker, (crop[i] != crop[j]) & (score[j] >= _SURE))
    doubted &= ~shapes.is_point(found)[j]  # those of a crowd lie closer than their boxes are wide
    i, j = i[doubted], j[doubted]
    measured = shapes.areas(found[i], found[j])
    smaller, larger = np.sort(measured[1:], axis=0)
    on_it = (measured[0] >= _SHARED * smaller) & (label[i] == label[j])
    alike = shapes.iou_of(measured) >= merging.iou
    echo = np.where(owned[j], on_it & (larger < _OTHER_SIZE * smaller), on_it | alike)
    return np.bincount(j[echo], minlength=len(found)) == 0


def _believed(found: np.ndarray, cut: np.ndarray) -> np.ndarray:
    """A point in a margin may be the middle of what an edge has left of an object, and nothing shows that."""
    return found["owned"] | (~cut & (found["score"] >= _SURE) & ~shapes.is_point(found))
