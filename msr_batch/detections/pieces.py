"""Tell which sightings show one object although a crop's edge cuts it, and join its pieces."""

import numpy as np

from msr_batch.detections import boxes, shapes
from msr_batch.detections.sightings import cut_sides

_LEAST_FIT, _GOOD_FIT = 0.1, 0.7  # of two pieces of one object
_STEEPEST = 6  # an outline's slope, against that of its box's diagonal
_SLANT_COST = 0.1  # small, so that it only decides between pairs that fit about equally


def fit(found: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """The IoU of each pair, leaving out what the edge of one's crop hid of the other."""
    seen = found["seen"][i], found["seen"][j]
    result = _upright_fit(np.stack([found["box"][i], found["box"][j]]), np.stack(seen))
    is_turned = shapes.is_turned(found)
    if (turned := is_turned[i] & is_turned[j]).any():
        both_saw = boxes.intersection(*seen)[turned] + boxes.OUTWARD
        result[turned] = shapes.iou_of(shapes.areas(found[i[turned]], found[j[turned]], both_saw))
    if shapes.has_details(found):
        from msr_batch.detections import stitching  # boxes need no shapely

        is_outlined, is_point = shapes.is_outlined(found), shapes.is_point(found)
        outlined, points = is_outlined[i] & is_outlined[j], is_point[i] & is_point[j]
        result[outlined] = stitching.fit(found, i[outlined], j[outlined])
        near = shapes.iou(found, i[points], j[points])
        result[points] = near * (near >= boxes.MATCH)  # a point has no extent that an edge could hide
    return result


def _upright_fit(box: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Both are (2, n, 4). Sides are measured outwards."""
    cut = cut_sides(box, seen)
    sides = box * boxes.OUTWARD + cut  # a pixel more, so that crops which only abut have some in common
    beyond = np.maximum(sides - sides[::-1], 0)
    hidden, shown = beyond * cut[::-1], beyond * ~cut[::-1]
    # The hidden part of a slanted object also widens its box, to one side.
    size = np.maximum(box[..., 2:] - box[..., :2], 1)
    most = _STEEPEST * size * ((hidden[..., :2] + hidden[..., 2:]) / size)[..., ::-1]
    slant = np.minimum(shown * (shown > np.roll(shown, 2, axis=-1)), np.tile(most, 2))
    first, second = (sides - hidden - slant) * boxes.OUTWARD
    # Squared, so that the best pairing of a row of slanted objects is the one that keeps their order.
    cost = np.square(slant.sum(axis=(0, 2))) / boxes.area(boxes.hull(*box))
    return boxes.iou(first, second) / (1 + _SLANT_COST * cost)


def join(
    pieces: np.ndarray, views: np.ndarray, i: np.ndarray, j: np.ndarray
) -> tuple[np.ndarray, list[set[int]]]:
    """The objects, and the views that saw each. `i` and `j` are the pairs that may belong together."""
    i, j = i[views[i] < views[j]], j[views[i] < views[j]]
    fits = fit(pieces, i, j)
    i, j, fits = (each[fits >= _LEAST_FIT] for each in (i, j, fits))
    # Outlines that agree this well are of one object, even if a crop shows that in several parts.
    outlined = shapes.is_outlined(pieces)
    certain = outlined[i] & outlined[j] & (fits >= _GOOD_FIT)
    paired = certain | _paired(views, i, j, fits)
    i, j, fits, certain = i[paired], j[paired], fits[paired], certain[paired]
    # Crops that meet only at a corner come last: boxes can reach that corner while their objects do not.
    common = boxes.area(boxes.intersection(pieces["seen"][i], pieces["seen"][j]).clip(-boxes.FAR, boxes.FAR))
    order = np.lexsort((-fits, -common, ~certain))
    groups = _groups(views, i[order], j[order], certain[order])
    joined = pieces[[max(group, key=pieces["score"].__getitem__) for group in groups]]
    members = np.array([piece for group in groups for piece in group], np.intp)
    place, parts = np.repeat(np.arange(len(groups)), [*map(len, groups)]), pieces[members]
    for field in ("box", "seen"):
        np.minimum.at(joined[field][:, :2], place, parts[field][:, :2])
        np.maximum.at(joined[field][:, 2:], place, parts[field][:, 2:])
    joined["owned"][place[parts["owned"]]] = True
    for index in np.flatnonzero(shapes.is_turned(joined)).tolist():
        joined["turned"][index] = shapes.turned_around(pieces[groups[index]], joined["box"][index])
    if shapes.has_details(pieces):
        for index, group in enumerate(groups):
            if len(group) > 1:
                _join_details(joined[index], pieces[group])
    return joined, [set(views[group].tolist()) for group in groups]


def _join_details(whole: np.void, pieces: np.ndarray) -> None:
    from msr_batch.detections import stitching  # boxes need no shapely

    if (outlined := shapes.is_outlined(pieces)).any():
        whole["outline"] = stitching.stitched(pieces[outlined])
        if not cut_sides(whole["box"], whole["seen"]).any() and stitching.goes_on(
            whole["outline"], pieces["seen"]
        ):
            whole["seen"] = whole["box"]  # so that it counts as cut, and gets a second look
    if poses := [
        each for each in pieces["keypoints"] if np.shape(each) == np.shape(whole["keypoints"]) != ()
    ]:
        stack = np.stack(poses)
        whole["keypoints"] = stack[stack[..., 2].argmax(axis=0), np.arange(stack.shape[1])]


def _paired(views: np.ndarray, i: np.ndarray, j: np.ndarray, fits: np.ndarray) -> np.ndarray:
    """For each two views, mark the one-to-one pairing of their pieces that fits best as a whole."""
    span = int(views.max(initial=0)) + 1
    seam = views[i] * span + views[j]
    chosen = boxes.best_per_key(i * span + views[j], fits) & boxes.best_per_key(j * span + views[i], fits)
    contested = np.flatnonzero(np.isin(seam, seam[~chosen]))
    contested = contested[np.argsort(seam[contested], kind="stable")]
    for pairs in np.split(contested, np.flatnonzero(np.diff(seam[contested])) + 1):
        rows, columns = (np.unique(side[pairs], return_inverse=True)[1] for side in (i, j))
        if rows.any() and columns.any():
            from scipy.optimize import linear_sum_assignment  # slow to import, and most jobs need none

            merit = np.zeros((rows.max() + 1, columns.max() + 1))
            # As many good pairs as can be, or a long row could gain by shifting one place.
            merit[rows, columns] = fits[pairs] ** 2 + len(merit) * (fits[pairs] >= _GOOD_FIT)
            taken = np.zeros(merit.shape, bool)
            taken[linear_sum_assignment(merit, maximize=True)] = True
            chosen[pairs] = taken[rows, columns]
    return chosen


def _groups(views: np.ndarray, i: np.ndarray, j: np.ndarray, certain: np.ndarray) -> list[list[int]]:
    """Follow the links in turn. Only a certain one may put two pieces from one view together."""
    group_of = [{piece: view} for piece, view in enumerate(views.tolist())]
    for first, second, forced in zip(i.tolist(), j.tolist(), certain.tolist(), strict=True):
        kept, added = group_of[first], group_of[second]
        if kept is not added and (forced or set(kept.values()).isdisjoint(added.values())):
            kept.update(added)
            for piece in added:
                group_of[piece] = kept
    return [sorted(group) for piece, group in enumerate(group_of) if piece == min(group)]
