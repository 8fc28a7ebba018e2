"""One scene's detections as supervision's `Detections`."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from msr_batch.config import ExportSettings
from msr_batch.detections import boxes
from msr_batch.errors import SettingsError
from msr_batch.exports.chosen import Chosen
from msr_batch.exports.marks import OUTLINE, marks_of
from msr_batch.grid import Rect
from msr_batch.outputs.reopening import RunScenes
from msr_batch.report.result import Result


def to_supervision(result: Result, source: str | None) -> Any:
    import supervision as sv

    scenes, chosen = RunScenes(result), Chosen(result, ExportSettings(format=("parquet",)))
    entries = {entry["source"]: entry for files in scenes.entries for entry in files}
    if source not in entries and (source or len(scenes) != 1):
        raise SettingsError(f"give one of the run's sources, such as {next(iter(entries), None)!r}")
    own = (rows.filter(pc.field("source") == source) if source else rows for rows in chosen.batches())
    rows = pa.concat_tables([chosen.schema.empty_table(), *own])
    marks = marks_of(rows, None if source else scenes.places)
    data: dict[str, Any] = {"class_name": marks["label"].astype(str)}
    if "corners" in rows.column_names and OUTLINE not in rows.column_names:
        data["xyxyxyxy"] = shapely.get_coordinates(marks["shape"]).reshape(-1, 5, 2)[:, :4]
    if posed := [each for each in marks["keypoints"] if each is not None]:
        data["keypoints"] = np.array([posed[0] * 0 if each is None else each for each in marks["keypoints"]])
    masks = None
    if OUTLINE in rows.column_names and any(marks["shape"]):
        size = (
            (entries[source]["width"], entries[source]["height"]) if source else scenes.extents_xy[0].tolist()
        )
        rects = [Rect(*box).clip(Rect(0, 0, *size)) for box in boxes.snap_outward(marks["box"], 1).tolist()]
        crops = [_mask(shape, rect) for shape, rect in zip(marks["shape"], rects, strict=True)]
        masks = sv.CompactMask.from_crops(crops, np.array(rects)[:, :2], (size[1], size[0]))
    class_ids = np.array([chosen.class_ids[label] for label in marks["label"]], int)
    return sv.Detections(marks["box"].copy(), masks, marks["score"].copy(), class_ids, data=data)


def _mask(shape: shapely.Geometry | None, rect: Rect) -> np.ndarray:
    y, x = np.ogrid[rect.yx]
    return shapely.intersects_xy(shape or shapely.box(*rect), x + 0.5, y + 0.5)
