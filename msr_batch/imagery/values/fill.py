"""Fill that a file does not declare: a flat collar between the ground and the scene's border.

Its value is found from samples. Its place is found in each read, since a white roof may have that value too.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce

import cv2
import numpy as np

from msr_batch.grid import Rect
from msr_batch.imagery.raster import Patch, cover_of
from msr_batch.imagery.values.samples import SIDE, Read, sample

Fill = tuple[float, ...]  # one value for each band
LONG_RUN = 1024  # pixels of one value in a line, which no object has
_ALONG_BORDER = 64  # the least of the border that fill takes up
_IMPOSSIBLE = (-999, -9999, -99999, -32767, -32768, -(2**31) + 1, -(2**31))
_DEEP_MAXIMA = (32767, 65535, 2**31 - 1, 2**32 - 1)


def probes(bounds: Rect) -> list[Rect]:
    """The corners, and the middle of each side."""
    if min(bounds.width, bounds.height) < SIDE:
        return []
    xs, ys = ((low, (low + high - SIDE) // 2, high - SIDE) for low, high in (bounds[::2], bounds[1::2]))
    places = ((xs[column], ys[row]) for row in range(3) for column in range(3) if (row, column) != (1, 1))
    return [Rect(x, y, x + SIDE, y + SIDE) for x, y in places]


def find_fills(read: Read, bounds: Rect, rim: Sequence[Rect] = ()) -> tuple[Fill, ...]:
    """An ordinary scene is read only at the probes."""
    return survey(read, bounds, rim)[0] if _probed(read, [bounds, *rim])[0] else ()


def _probed(read: Read, frames: Sequence[Rect]) -> tuple[set[Fill], list[Patch]]:
    borders = {frame: {rect: read(rect) for rect in probes(frame)} for frame in frames}
    suspects = {fill for frame, border in borders.items() for fill in _suspects(border, frame)}
    return suspects, [patch for border in borders.values() for patch in border.values()]


def survey(read: Read, bounds: Rect, rim: Sequence[Rect] = ()) -> tuple[tuple[Fill, ...], list[Patch]]:
    """A scene's fills, and a sample in which their values are masked. `rim` are tiles beside its gaps."""
    suspects, border = _probed(read, [bounds, *rim])
    patches = sample(read, bounds, lambda patch: _ground(patch, suspects))
    for patch in patches:
        if (least := patch.pixels.min().item()) in _IMPOSSIBLE:
            suspects.add((least,) * patch.pixels.shape[2])
    seen = [*patches, *border]
    fills = tuple(fill for fill in sorted(suspects) if _is_fill(fill, seen, bounds))
    return fills, [Patch(patch.pixels, cover_of(_ground(patch, fills))) for patch in patches]


def _suspects(border: dict[Rect, Patch], bounds: Rect) -> set[Fill]:
    """The values that are flat along the border."""
    found = set()
    for rect, patch in border.items():
        for side, (index, axis) in enumerate([(0, 1), (0, 0), (-1, 1), (-1, 0)]):
            if rect[side] == bounds[side]:
                halves = patch.pixels.take(index, axis).reshape(2, _ALONG_BORDER, -1)
                valid = patch.valid.take(index, axis).reshape(2, -1).all(axis=1)
                flat = (halves == halves[:, :1]).all(axis=(1, 2)) & valid
                found |= set(map(tuple, halves[flat, 0].tolist()))
    return found


def _is_fill(fill: Fill, patches: Sequence[Patch], bounds: Rect) -> bool:
    """As against a drawing's background, black water or a sky that is burnt out."""
    grounds = [_ground(patch, [fill]) for patch in patches]
    values = np.unique(np.concatenate([p.pixels[at][::7, 0] for p, at in zip(patches, grounds, strict=True)]))
    if fill[0] in _IMPOSSIBLE + _DEEP_MAXIMA:
        return fill[0] in _IMPOSSIBLE or len(values) != 1  # a mask has one other value
    side = SIDE if min(bounds.width, bounds.height) >= 4 * SIDE else SIDE // 2
    has_ground, jumps = False, []
    for patch, ground in zip(patches, grounds, strict=True):
        equal = _equal(patch.pixels, fill) & patch.valid
        if ground.sum() >= 16 and all(rim.all() for rim in (equal[[0, -1]], equal[:, [0, -1]])):
            return False  # an object lies on it
        textured = ground[:, 1:] & ground[:, :-1] & (patch.pixels[:, 1:, 0] != patch.pixels[:, :-1, 0])
        has_ground |= any(
            ground[part.yx].sum() > 0.9 * side**2 and textured[part.yx].sum() > 0.1 * side**2
            for part in Rect(0, 0, *ground.shape[::-1]).split(side, side)
        )
        lines = _in_runs(equal, 32) | _in_runs(equal.T, 32).T
        beside = ground & _grown(lines)
        jumps.append(np.abs(patch.pixels[beside] - np.array(fill, float)).max(axis=1))
    jump = np.concatenate(jumps)
    if not has_ground or len(values) < 2:
        return False
    # Ground fades into its own darkest or brightest value, but breaks off at fill.
    return not jump.size or bool(np.median(jump) > 3 * np.diff(values.astype(float)).min())


def without_fill(patch: Patch, where: np.ndarray, blended: np.ndarray) -> Patch:
    if not blended.any():
        return patch
    # A blended pixel has lost its value, but may be all that shows of some ground.
    cover = np.where(blended, ~where, np.uint8(255))
    cover = cover if patch.cover is None else np.minimum(cover, patch.cover)
    return Patch(patch.pixels * ~blended[..., None], cover)


def locate(
    fills: Sequence[Fill], read: Read, rect: Rect, bounds: Rect, level: int
) -> tuple[np.ndarray, np.ndarray]:
    """The pixels of `rect` that are fill, and those that are at least partly so.

    Fill lies in a row or column of its value that is long, or that comes from fill along the border.
    """
    held = rect.grow(1 if level else 0).clip(bounds)
    where = np.zeros((held.height, held.width), bool)
    for fill in fills:

        def rows(part: Rect, fill: Fill = fill) -> np.ndarray:
            return _equal(read(part).pixels, fill)

        if (equal := rows(held)).any():
            where |= _in_rows(equal, rows, held, bounds, level)
        if (equal & ~where).any():
            where |= _in_rows(equal.T, lambda part: rows(_flip(part)).T, _flip(held), _flip(bounds), level).T
    part = rect.within(held).yx
    return where[part], (_grown(where) if level else where)[part]


def _in_rows(
    equal: np.ndarray, equal_in: Callable[[Rect], np.ndarray], rect: Rect, bounds: Rect, level: int
) -> np.ndarray:
    """Reads to either side only as far as a run goes."""
    long, along = max(LONG_RUN >> level, 1), max(_ALONG_BORDER >> level, 1)
    (x0, y0, x1, y1), left, right = rect, equal[:, 0], equal[:, -1]
    for reach in (along, long // 4, long):
        if left.any() and (start := max(rect.x0 - reach, 0)) < x0:
            more = equal_in(Rect(start, y0, x0, y1))
            equal, left, x0 = np.hstack([more, equal]), left & more.all(axis=1), start
        if right.any() and (stop := min(rect.x1 + reach, bounds.x1)) > x1:
            more = equal_in(Rect(x1, y0, stop, y1))
            equal, right, x1 = np.hstack([equal, more]), right & more.all(axis=1), stop

    def border_at(x: int) -> np.ndarray:
        line = Rect(x, y0 - along, x + 1, y1 + along).clip(bounds)
        ends = np.array([[line.y0 == 0], [line.y1 == bounds.y1]])
        return _in_runs(equal_in(line).T, along, ends)[0, y0 - line.y0 : y1 - line.y0]

    ends = np.zeros((2, rect.height), bool)
    if x0 == 0 and equal[:, 0].any():
        ends[0] = border_at(0)
    if x1 == bounds.x1 and equal[:, -1].any():
        ends[1] = border_at(x1 - 1)
    return _in_runs(equal, long, ends)[:, rect.x0 - x0 : rect.x1 - x0]


def _in_runs(equal: np.ndarray, least: int, ends: np.ndarray | None = None) -> np.ndarray:
    """Of each row, the runs that are long enough, or that reach either end where `ends` allows it."""
    padded = np.pad(equal, ((0, 0), (1, 1)))
    changes = padded[:, 1:] != padded[:, :-1]
    row, column = np.divmod(places := np.flatnonzero(changes), changes.shape[1])
    row, start, stop = row[::2], column[::2], column[1::2]
    kept = stop - start >= least
    if ends is not None:
        kept |= (start == 0) & ends[0, row] | (stop == equal.shape[1]) & ends[1, row]
    lengths = np.diff(places[kept.repeat(2)], prepend=0, append=changes.size)
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(changes.shape)[:, :-1]


def _equal(pixels: np.ndarray, fill: Fill) -> np.ndarray:
    """The bands' footprints may differ a little, which shows where the value cannot be ground's."""
    combine = np.logical_or if fill[0] in _IMPOSSIBLE + _DEEP_MAXIMA else np.logical_and
    return reduce(combine, (pixels[..., band] == value for band, value in enumerate(fill)))


def _ground(patch: Patch, fills: Iterable[Fill]) -> np.ndarray:
    return reduce(np.logical_and, (~_equal(patch.pixels, fill) for fill in fills), patch.valid)


def _grown(mask: np.ndarray) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0


def _flip(rect: Rect) -> Rect:
    return Rect(rect.y0, rect.x0, rect.y1, rect.x1)
