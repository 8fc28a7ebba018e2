"""Arithmetic on arrays of boxes, each a row of x_min, y_min, x_max, y_max."""

import numpy as np

OUTWARD = np.array([-1, -1, 1, 1])
FAR = 2.0**31  # beyond any scene, where an infinite side will not do
MATCH = 0.5  # the least IoU of two boxes for one object
Pairs = tuple[np.ndarray, np.ndarray]  # indices of their first members, and of their second
Groups = np.ndarray | int  # a number for each box, or one for all


def area(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(axis=-1)


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def corners(boxes: np.ndarray) -> np.ndarray:
    """As (n, 4, xy), clockwise in the image from the top left."""
    return boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]


def from_centres(centred: np.ndarray) -> np.ndarray:
    """From rows of centre, width and height."""
    return np.hstack([centred[:, :2] - centred[:, 2:4] / 2, centred[:, :2] + centred[:, 2:4] / 2])


def intersection(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where(OUTWARD < 0, np.maximum(a, b), np.minimum(a, b))


def hull(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where(OUTWARD < 0, np.minimum(a, b), np.maximum(a, b))


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    shared = area(intersection(a, b))
    return shared / np.maximum(area(a) + area(b) - shared, 1e-9)


def room(inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """The distance from each side of `inner` out to that of `outer`; negative where it sticks out."""
    return (outer - inner) * OUTWARD


def holds(boxes: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.all((boxes[..., :2] <= points) & (points < boxes[..., 2:]), axis=-1)


def snap_outward(boxes: np.ndarray, step: int) -> np.ndarray:
    return (np.ceil(boxes * OUTWARD / step) * step * OUTWARD).astype(np.int64)


def touching_pairs(a: np.ndarray, b: np.ndarray, a_groups: Groups = 0, b_groups: Groups = 0) -> Pairs:
    """Indices into `a` and `b` of the boxes that touch and share a group, in order.

    Each box is entered in the cells of a grid that it covers, and only those that share a cell are compared.
    """
    if not len(a) or not len(b):
        return np.empty(0, np.intp), np.empty(0, np.intp)
    side = max(np.sqrt(np.square(each[:, 2:] - each[:, :2], dtype=float).mean()) for each in (a, b))
    low = np.minimum(a[:, :2].min(axis=0), b[:, :2].min(axis=0))
    extent = 1 + np.maximum(a[:, 2:].max(axis=0), b[:, 2:].max(axis=0)) - low
    side = max(side, extent.max() / 2**19, 1)
    columns, rows = (extent // side).astype(np.int64) + 1

    def entries(boxes: np.ndarray, groups: Groups) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        x0, y0, x1, y1 = np.floor((boxes - np.tile(low, 2)) / side).astype(np.int64).T
        x1, y1 = np.maximum(x0, x1), np.maximum(y0, y1)  # a label may be drawn backwards
        box, place = runs((x1 - x0 + 1) * (y1 - y0 + 1))
        down, across = np.divmod(place, (x1 - x0 + 1)[box])
        first = (np.asarray(groups, np.int64) * rows + y0) * columns + x0
        return box, first[box] + down * columns + across, (across > 0) + np.uint8(2) * (down > 0)

    (a_box, a_cell, a_later), (b_box, b_cell, b_later) = entries(a, a_groups), entries(b, b_groups)
    order = np.argsort(b_cell)
    start, stop = (np.searchsorted(b_cell[order], a_cell, end) for end in ("left", "right"))
    left, place = runs(stop - start)
    right = order[start[left] + place]
    # A pair counts in the first cell that it shares, which is in the first column of one and row of one.
    first_shared = a_later[left] & b_later[right] == 0
    i, j = a_box[left[first_shared]], b_box[right[first_shared]]
    for axis in (0, 1):
        touch = (a[i, axis] <= b[j, axis + 2]) & (b[j, axis] <= a[i, axis + 2])
        i, j = i[touch], j[touch]
    return np.divmod(np.sort(i * len(b) + j), len(b))


def runs(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of these lengths laid end to end, each entry's run and its place in that run."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]


def best_per_key(keys: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """Mark, among the entries that share a key, the first with the greatest merit."""
    order = np.argsort(-merit, kind="stable")
    best = np.zeros(len(keys), bool)
    best[order[np.unique(keys[order], return_index=True)[1]]] = True
    return best


def suppressors(count: int, better: np.ndarray, worse: np.ndarray) -> np.ndarray:
    """Greedy suppression over pairs that are in order, the best first: for each entry, the one that stays."""
    staying = list(range(count))
    for winner, loser in zip(better.tolist(), worse.tolist(), strict=True):
        if staying[winner] == winner and staying[loser] == loser:
            staying[loser] = winner
    return np.array(staying, np.intp)


def components(count: int, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """A number for each entry, the same for those that a chain of pairs links."""
    from scipy.sparse import coo_array, csgraph  # slow to import

    return csgraph.connected_components(coo_array((np.ones(len(i)), (i, j)), (count, count)), False)[1]


def matching_pairs(a: np.ndarray, b: np.ndarray, a_groups: Groups = 0, b_groups: Groups = 0) -> Pairs:
    """Every pair that overlaps enough to be one object (the thesis's equation 5.1), the best first."""
    i, j = touching_pairs(a, b, a_groups, b_groups)
    overlap = iou(a[i], b[j])
    order = np.argsort(-overlap, kind="stable")[: np.count_nonzero(overlap >= MATCH)]
    return i[order], j[order]


def first_come(i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Take pairs in turn, and mark those whose members are both still free."""
    chosen, taken = np.zeros(len(i), bool), set[int]()
    for number, pair in enumerate(zip(i.tolist(), j.tolist(), strict=True)):
        if taken.isdisjoint(pair):
            taken.update(pair)
            chosen[number] = True
    return chosen


def match(a: np.ndarray, b: np.ndarray, *groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """Pair boxes one to one, best pairs first. Gives a mask for each side."""
    i, j = matching_pairs(a, b, *groups)
    chosen = first_come(i, len(a) + j)
    return np.bincount(i[chosen], minlength=len(a)) > 0, np.bincount(j[chosen], minlength=len(b)) > 0
