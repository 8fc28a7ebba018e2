"""The rows of a layer, as columns on the sheet. Outlines wait in a temporary file, since they are large."""

import threading
from collections.abc import Iterable, Iterator
from itertools import cycle, islice
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import pyarrow as pa
import shapely

from msr_batch.detections.parquet import CORNERS, boxes_of, turned_corners_of
from msr_batch.detections.shapes import SURE_KEYPOINT
from msr_batch.output_folder.layer import Layer
from msr_batch.report.colours import CLASS_COLOURS, class_colours
from msr_batch.viewer.sheet import Sheet

_COLUMNS = ("source", "label", "score", *CORNERS, "corners")
_DETAILS = ("outline_px", "keypoints")
_BATCH = 2**13


class Classes:
    """Numbered as they are met, the run's commonest first. A verdict may add one."""

    def __init__(self, report: dict[str, Any]) -> None:
        self.names = list(class_colours(report["classes"]))

    def number(self, name: str) -> int:
        if name not in self.names:
            self.names.append(name)
        return self.names.index(name)

    @property
    def colours(self) -> list[str]:
        return list(islice(cycle(CLASS_COLOURS), len(self.names)))


def batches_of(layer: Layer, outlines: bool = True) -> Iterator[pa.Table]:
    wanted = (*_COLUMNS, *_DETAILS) if outlines else _COLUMNS
    return layer.batches([name for name in wanted if name in layer.schema.names], _BATCH)


class Objects:
    """A row of a file that the run lacks keeps its number, and has a box that touches nothing."""

    def __init__(self, batches: Iterable[pa.Table], sheet: Sheet, classes: Classes) -> None:
        self._sheet, self._lock = sheet, threading.Lock()
        self._spill: IO[bytes] | None = None
        self.is_turned = False
        none = np.empty(0, np.int32)
        parts = [(none, none, np.empty(0), np.empty((4, 0)), none)]
        for batch in batches:
            file, box = sheet.sources.place(batch)
            box += np.tile(sheet.frames[sheet.sources.scenes[file], :2], 2)
            box[file < 0] = np.nan
            label, score = none, np.full(len(batch), np.nan)
            if "label" in batch.column_names:
                coded = batch["label"].combine_chunks().fill_null("").dictionary_encode()
                numbers = np.array(list(map(classes.number, coded.dictionary.to_pylist())), np.int32)
                label = numbers[np.asarray(coded.indices)]
            if "score" in batch.column_names:
                score = np.asarray(batch["score"], float)
            parts.append((file, label, score, box.T, self._put_aside(batch)))
        self.file, self.label, self.score, box, lengths = (
            np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)
        )
        self.box = np.ascontiguousarray(box).T  # each side is contiguous, which is quicker to compare
        self._starts = np.append(0, np.cumsum(lengths, dtype=np.int64))

    def __len__(self) -> int:
        return len(self.file)

    @property
    def has_shapes(self) -> bool:
        return self._spill is not None

    def shapes(self, rows: np.ndarray) -> np.ndarray:
        """Outlines or turned boxes, and after them any key points, in the pixels of their files."""
        assert self._spill
        stored = []
        with self._lock:
            for start, end in zip(self._starts[rows].tolist(), self._starts[rows + 1].tolist(), strict=True):
                self._spill.seek(start)
                stored.append(self._spill.read(end - start))
        return shapely.from_wkb(np.array(stored, object))

    def in_files(self, rows: Any) -> np.ndarray:
        """Their boxes, as the layer states them."""
        return self.box[rows] - np.tile(self._sheet.files[self.file[rows], :2], 2)

    def close(self) -> None:
        if self._spill:
            self._spill.close()

    def _put_aside(self, batch: pa.Table) -> np.ndarray:
        """Gives the length of each shape."""
        if "outline_px" in batch.column_names:
            stored = batch["outline_px"].fill_null(shapely.Polygon().wkb).to_pylist()
        elif "corners" in batch.column_names:
            corners = turned_corners_of(batch)
            stored, self.is_turned = shapely.to_wkb(shapely.polygons(corners)).tolist(), True
        elif "keypoints" in batch.column_names:
            stored = shapely.to_wkb(shapely.box(*boxes_of(batch).T)).tolist()
        else:
            return np.empty(0, np.int32)
        if "keypoints" in batch.column_names:
            stored = _with_keypoints(stored, batch["keypoints"].combine_chunks())
        self._spill = self._spill or TemporaryFile()  # noqa: SIM115
        self._spill.writelines(stored)
        return np.fromiter(map(len, stored), np.int32, len(stored))


def _with_keypoints(stored: list[bytes], keypoints: pa.ListArray) -> list[bytes]:
    points, rows = (
        np.asarray(keypoints.flatten()).reshape(-1, 3),
        np.asarray(keypoints.value_parent_indices()),
    )
    seen, groups = points[:, 2] >= SURE_KEYPOINT, np.full(len(stored), shapely.MultiPoint())
    if seen.any():
        shapely.multipoints(points[seen, :2], indices=rows[::3][seen], out=groups)
    return shapely.to_wkb(
        shapely.geometrycollections(np.column_stack([shapely.from_wkb(stored), groups]))
    ).tolist()
