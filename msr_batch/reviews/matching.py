"""Which detection each verdict is about, also after a rerun that has moved the boxes a little."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msr_batch.detections import boxes, shapes
from msr_batch.reviews.sources import Sources
from msr_batch.reviews.verdicts import Verdict

_LEAST_SIDE = 8  # px. A smaller box, or a point, that moved by one pixel would no longer overlap enough.
type Rows = pa.Table | pa.RecordBatch


def match(verdicts: Sequence[Verdict], sources: Sources, batches: Iterable[Rows]) -> dict[int, Verdict]:
    """By row. Pairs are one to one and of one class, and drawn objects get only the rows that are left."""
    known = [verdict for verdict in verdicts if sources.of(verdict) is not None]
    if not known:
        return {}
    labels = sorted({verdict.label for verdict in known})
    files = np.array([sources.of(verdict) for verdict in known])
    judged = _roomy(np.array([verdict.box for verdict in known]) + np.tile(sources.offsets[files], 2))
    groups = sources.scenes[files] * len(labels) + [labels.index(verdict.label) for verdict in known]
    turned = np.array([verdict.corners is not None for verdict in known])
    drawn = np.array([verdict.kind == "drawn" for verdict in known])
    pairs, first = [(files[:0], files[:0], np.empty(0))], 0
    for batch in batches:
        label = np.asarray(pc.index_in(batch["label"], pa.array(labels)).fill_null(-1))
        numbers, box = sources.place(batch)
        rows, box = np.flatnonzero((label >= 0) & (numbers >= 0)), _roomy(box)
        i, j = boxes.touching_pairs(
            judged, box[rows], groups, (sources.scenes[numbers] * len(labels) + label)[rows]
        )
        j = rows[j]
        overlap = boxes.iou(judged[i], box[j])
        if "corners" in batch.column_names and (both := turned[i]).any():  # moored ships share an envelope
            own = _corners([known[n].corners for n in i[both]], sources.offsets[files[i[both]]])
            other = _corners(batch["corners"].take(j[both]).to_pylist(), sources.offsets[numbers[j[both]]])
            overlap[both] = shapes.iou_of(shapes.polygon_areas(own, other))
        enough = overlap >= boxes.MATCH
        pairs.append((i[enough], j[enough] + first, overlap[enough]))
        first += len(batch)
    i, j, overlap = map(np.concatenate, zip(*pairs, strict=True))
    order = np.lexsort((j, i, -overlap, drawn[i]))
    chosen = order[boxes.first_come(i[order], len(known) + j[order])]
    return {row: known[n] for n, row in zip(i[chosen].tolist(), j[chosen].tolist(), strict=True)}


def _roomy(box: np.ndarray) -> np.ndarray:
    return boxes.hull(box, np.tile(boxes.centres(box), 2) + boxes.OUTWARD * _LEAST_SIDE / 2)


def _corners(rows: list, offsets: np.ndarray) -> np.ndarray:
    return np.reshape(rows, (-1, 4, 2)) + offsets[:, None]
