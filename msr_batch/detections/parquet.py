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
from msr_batch.detections.georeference import footprints, layer_crs
from msr_batch.imagery.places.georeference import crs_of
from msr_batch.imagery.scene import Scene

FORMAT_VERSION = 1
CORNERS = ("x_min", "y_min", "x_max", "y_max")
_BOX_FIELDS = dict.fromkeys(CORNERS, pa.float64())
_ROW_GROUP = 2**16
_Columns = Callable[[np.ndarray, np.ndarray, np.ndarray], list[Any]]  # from records, boxes and corners


def write_detections(
    location: str, found: np.ndarray, scenes: Sequence[Scene], labels: Mapping[int, str]
) -> None:
    """`found` are sorted by scene."""
    fields = {"label": pa.string(), "score": pa.float64(), **_BOX_FIELDS, "georeferenced": pa.bool_()}
    if turned := shapes.is_turned(found).any():
        fields["corners"] = pa.list_(pa.float64())
    crs, references = layer_crs(scenes), (scene.header.georeference for scene in scenes)
    placed = np.array([bool(each and (each.crs_wkt or not crs)) for each in references])

    def columns(rows: np.ndarray, box: np.ndarray, corners: np.ndarray) -> list[Any]:
        classes, which = np.unique(rows["label"], return_inverse=True)
        names = np.array([labels.get(label, str(label)) for label in classes.tolist()], object)[which]
        outline = [corners.reshape(-1, 8).tolist()] if turned else []
        return [names, rows["score"], *box.T, placed[rows["scene"]], *outline]

    _write(location, found, scenes, fields, columns)


def write_searched(location: str, rects: np.ndarray, scenes: Sequence[Scene]) -> None:
    _write(location, rects, scenes, _BOX_FIELDS, lambda rows, box, corners: list(box.T))


def in_source_pixels(found: np.ndarray, scenes: Sequence[Scene]) -> tuple[np.ndarray, np.ndarray]:
    """Their boxes and their corners, which differ from those in the scenes' pixels under `--gsd`."""
    numbers, which = np.unique(found["scene"], return_inverse=True)
    chosen = [scenes[number] for number in numbers.tolist()]
    zoom = np.reshape([each.zoom_xy for each in chosen], (-1, 2))[which]
    size = np.reshape([each.header.bounds()[2:] for each in chosen], (-1, 2))[which]
    box = np.minimum(found["box"] / np.tile(zoom, 2), np.tile(size, 2))
    return box, shapes.corners(found) / zoom[:, None]


def _write(
    location: str, found: np.ndarray, scenes: Sequence[Scene], fields: dict[str, Any], columns: _Columns
) -> None:
    crs, sources = layer_crs(scenes), np.array([scene.name for scene in scenes], object)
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
            rows = found[start : start + _ROW_GROUP]
            box, corners = in_source_pixels(rows, scenes)
            geometry = shapely.to_wkb(footprints(corners, rows["scene"], scenes, crs))
            values = [sources[rows["scene"]], *columns(rows, box, corners), geometry]
            writer.write_table(pa.table(values, schema=schema))
