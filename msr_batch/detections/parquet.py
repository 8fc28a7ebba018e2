"""Write layers as GeoParquet 1.1: the detections, and the area that was searched."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from msr_batch import storage
from msr_batch.detections import shapes
from msr_batch.detections.files import Files, in_source_pixels
from msr_batch.detections.georeference import footprints, layer_crs
from msr_batch.imagery.places.georeference import crs_of
from msr_batch.imagery.scene import Scene

FORMAT_VERSION = 1
CORNERS = ("x_min", "y_min", "x_max", "y_max")
_BOX_FIELDS = dict.fromkeys(CORNERS, pa.float64())
_ROW_GROUP = 2**16
# From records, their files' numbers, and their boxes and corners in those files.
_Columns = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], list[Any]]


def write_detections(
    location: str, found: np.ndarray, scenes: Sequence[Scene], labels: Mapping[int, str]
) -> None:
    """`found` are sorted by scene."""
    fields = {"label": pa.string(), "score": pa.float64(), **_BOX_FIELDS, "georeferenced": pa.bool_()}
    if turned := shapes.is_turned(found).any():
        fields["corners"] = pa.list_(pa.float64())
    files = Files(scenes)
    dates = np.array([file.source.date for file in files.all], object)
    if dated := any(dates):
        fields["date"] = pa.string()
    crs, references = layer_crs(scenes), (scene.header.georeference for scene in scenes)
    placed = np.array([bool(each and (each.crs_wkt or not crs)) for each in references])

    def columns(rows: np.ndarray, file: np.ndarray, box: np.ndarray, corners: np.ndarray) -> list[Any]:
        classes, which = np.unique(rows["label"], return_inverse=True)
        names = np.array([labels.get(label, str(label)) for label in classes.tolist()], object)[which]
        outline = [corners.reshape(-1, 8).tolist()] if turned else []
        return [names, rows["score"], *box.T, placed[rows["scene"]], *outline, *[dates[file]] * dated]

    _write(location, found, files.holding(found), files, fields, columns)


def write_searched(location: str, rects: np.ndarray, scenes: Sequence[Scene]) -> None:
    files = Files(scenes)
    _write(location, *files.cut(rects), files, _BOX_FIELDS, lambda rows, file, box, corners: list(box.T))


def _write(
    location: str,
    found: np.ndarray,
    numbers: np.ndarray,
    files: Files,
    fields: dict[str, Any],
    columns: _Columns,
) -> None:
    scenes, sources = files.scenes, np.array([file.source.name for file in files.all], object)
    crs = layer_crs(scenes)
    column = {
        "encoding": "WKB",
        "geometry_types": ["Polygon"],
        "orientation": "counterclockwise",
        "crs": crs_of(crs).to_json_dict() if crs else None,  # left out, it would mean longitude and latitude
    }
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    metadata = {"geo": json.dumps(geo), "msr_batch": json.dumps({"version": FORMAT_VERSION})}
    schema = pa.schema({"source": pa.string(), **fields, "geometry": pa.binary()}, metadata)
    with storage.writing(location) as path, pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for start in range(0, len(found), _ROW_GROUP):
            rows, file = found[start : start + _ROW_GROUP], numbers[start : start + _ROW_GROUP]
            box, corners = in_source_pixels(rows, scenes)
            geometry = shapely.to_wkb(footprints(corners, rows["scene"], scenes, crs))
            origin = files.corners_xy[file]
            own = columns(rows, file, box - np.tile(origin, 2), corners - origin[:, None])
            values = [sources[file], *own, geometry]
            writer.write_table(pa.table(values, schema=schema))
