"""Detections as shapes in pixels, which is what pictures and training labels are made of."""

import pickle
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import IO

import numpy as np
import pyarrow as pa
import shapely

from msr_batch.detections import boxes
from msr_batch.detections.parquet import boxes_of, turned_corners_of
from msr_batch.reviews.applying import COLUMN

OUTLINE = "outline_px"
MARK = np.dtype(
    [
        ("scene", "i4"),
        ("box", "f8", 4),
        ("label", "O"),
        ("score", "f8"),
        ("shape", "O"),  # an outline or a turned box; None for a plain box or a point
        ("keypoints", "O"),  # rows of x, y and score, or None
        ("review", "O"),
    ]
)
Places = Mapping[str, tuple[int, tuple[int, int]]]  # each file's scene, and its corner there
TileIndex = tuple[int, int, int]  # scene, row and column


def marks_of(rows: pa.Table, places: Places | None = None) -> np.ndarray:
    """In the pixels of their files, or with `places` of their scenes."""
    marks, names = np.full(len(rows), np.array((0, 0, None, 0, None, None, None), MARK)), rows.column_names
    marks["box"], marks["label"], marks["score"] = boxes_of(rows), rows["label"], rows["score"]
    if COLUMN in names:
        marks["review"] = rows[COLUMN]
    if OUTLINE in names:
        shapes = shapely.from_wkb(rows[OUTLINE].to_numpy())
        marks["shape"] = np.where(shapely.area(shapes) > 0, shapes, None)
    elif "corners" in names:
        marks["shape"] = shapely.polygons(turned_corners_of(rows))
    for index, values in enumerate(rows["keypoints"].to_pylist() if "keypoints" in names else ()):
        marks["keypoints"][index] = values and np.reshape(values, (-1, 3))
    if places is None:
        return marks
    coded = rows["source"].combine_chunks().dictionary_encode()
    files = [(places[name][0], *places[name][1]) for name in coded.dictionary.to_pylist()]
    placed = np.array(files, int).reshape(-1, 3)[coded.indices.to_numpy()]
    marks["scene"] = placed[:, 0]
    return moved(marks, placed[:, 1:])


def moved(marks: np.ndarray, shift_xy: np.ndarray, zoom_xy: np.ndarray | float = 1) -> np.ndarray:
    """Zoomed and then shifted, all alike or each in its own way."""
    marks = marks.copy()
    shift, zoom = (np.broadcast_to(each, (len(marks), 2)) for each in (shift_xy, zoom_xy))
    marks["box"] = marks["box"] * np.tile(zoom, 2) + np.tile(shift, 2)
    points, owner = shapely.get_coordinates(shapes := marks["shape"].copy(), return_index=True)
    marks["shape"] = shapely.set_coordinates(shapes, points * zoom[owner] + shift[owner])
    for index, own in enumerate(marks["keypoints"]):
        if own is not None:
            marks["keypoints"][index] = own * [*zoom[index], 1] + [*shift[index], 0]
    return marks


def tiles_under(box: np.ndarray, size_xy: np.ndarray, extent_xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each box's index once for every tile that it reaches, and that tile's column and row."""
    last = (extent_xy - 1) // size_xy
    first, end = ((corner // size_xy).clip(0, last).astype(int) for corner in (box[:, :2], box[:, 2:]))
    counts = end - first + 1
    index, place = boxes.runs(counts.prod(axis=1))
    return index, first[index] + np.column_stack(np.divmod(place, counts[index, 0])[::-1])


class Piles:
    """Marks by tile, kept in a file until all have been sorted."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.starts = file, defaultdict[TileIndex, list[int]](list)

    def add(self, marks: np.ndarray, tiles_xy: np.ndarray) -> None:
        keys = np.column_stack([marks["scene"], tiles_xy[:, ::-1]])
        order = np.lexsort(keys.T[::-1])
        for pile in filter(
            len, np.split(order, np.flatnonzero(np.diff(keys[order], axis=0).any(axis=1)) + 1)
        ):
            self.starts[tuple(keys[pile[0]].tolist())].append(self._file.tell())
            pickle.dump(marks[pile], self._file)

    def __iter__(self) -> Iterator[tuple[TileIndex, np.ndarray]]:
        for tile in sorted(self.starts):
            parts = [np.empty(0, MARK)]
            for start in self.starts[tile]:
                self._file.seek(start)
                parts.append(pickle.load(self._file))
            yield tile, np.concatenate(parts)
