"""Correct a run's detections by its verdicts."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from msr_batch.detections.ids import source_keys, spelled
from msr_batch.detections.parquet import CORNERS
from msr_batch.imagery.places.georeference import reproject
from msr_batch.reviews.matching import Rows, match
from msr_batch.reviews.sources import Sources
from msr_batch.reviews.verdicts import Verdict

COLUMN = "review"  # right, relabelled or drawn; null where nobody has looked


def reviewed(
    batches: Callable[[], Iterable[Rows]], verdicts: Sequence[Verdict], report: dict[str, Any]
) -> Iterator[pa.Table]:
    """A table for each batch, and then one of the drawn objects, if there are any.

    `batches` gives all of the run's rows, and at least one batch. It is called twice, since a verdict goes to
    the row that fits it best, wherever that is. A drawn object replaces the row that it matches.
    """
    sources, ids = Sources(report), {name: int(number) for number, name in report["labels"].items()}
    by_row = match(verdicts, sources, batches())
    rows, first = np.array(sorted(by_row), int), 0
    for batch in batches():
        here = rows[slice(*np.searchsorted(rows, [first, first + len(batch)]))].tolist()
        yield (table := _corrected(pa.table(batch), {row - first: by_row[row] for row in here}, ids))
        first += len(batch)
    drawn = [
        _drawn_row(verdict, sources.entries[number], table.schema, ids)
        for verdict in reversed(verdicts)
        if verdict.kind == "drawn" and (number := sources.of(verdict)) is not None
    ]
    if drawn:
        yield pa.Table.from_pylist(drawn, table.schema)


def _corrected(table: pa.Table, by_row: dict[int, Verdict], ids: dict[str, int]) -> pa.Table:
    kinds = np.full(len(table), None)
    kinds[list(by_row)] = [verdict.kind for verdict in by_row.values()]
    renamed = {row: each.new_label or each.label for row, each in by_row.items() if each.kind == "relabelled"}
    numbered = {row: ids.get(label) for row, label in renamed.items()}
    changes: dict[str, dict[int, Any]] = {"label": renamed, "class_id": numbered}
    for name in changes.keys() & table.column_names if renamed else ():
        values = [changes[name].get(row, value) for row, value in enumerate(table[name].to_pylist())]
        field = table.field(name)
        table = table.set_column(table.column_names.index(name), field, pa.array(values, field.type))
    table = table.append_column(COLUMN, pa.array(kinds, pa.string()))
    return table.filter(pa.array((kinds != "wrong") & (kinds != "drawn"), pa.bool_()))


def _drawn_row(verdict: Verdict, entry: dict[str, Any], schema: pa.Schema, ids: dict[str, int]) -> dict:
    """With every column that a layer may have."""
    x0, y0, x1, y1 = verdict.box
    crs = json.loads(schema.metadata[b"geo"])["columns"]["geometry"]["crs"] if schema.metadata else None
    shape = shapely.from_wkt(verdict.geometry) if bool(crs) == bool(verdict.crs) else None
    if shape is not None and verdict.crs:
        systems = verdict.crs, json.dumps(crs)
        shape = shapely.transform(shape, lambda xy: np.column_stack(reproject(*systems, *xy.T)))
    bounds = None if shape is None else dict(zip(("xmin", "ymin", "xmax", "ymax"), shape.bounds, strict=True))
    return dict(zip(CORNERS, verdict.box, strict=True)) | {
        "id": spelled(source_keys([verdict.key]))[0].decode(),
        "area_m2": verdict.size_m and verdict.size_m[0] * verdict.size_m[1],
        "length_m": verdict.size_m and max(verdict.size_m),
        "outline_px": shapely.box(*verdict.box).wkb,
        "bbox": bounds,
        "source": entry["source"],
        "label": verdict.label,
        "class_id": ids.get(verdict.label),
        "score": 1.0,
        "corners": [x0, y0, x1, y0, x1, y1, x0, y1],
        "georeferenced": shape is not None and entry["georeferenced"],
        "date": entry.get("date"),
        "geometry": shapely.to_wkb(shape),
        COLUMN: "drawn",
    }
