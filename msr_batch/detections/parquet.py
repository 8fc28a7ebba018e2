"""Write layers as GeoParquet 1.1: the detections, and the area that was searched."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from msr_batch import storage
from msr_batch.detections import details, ids, shapes
from msr_batch.detections.files import Files, in_source_pixels, outlines_in_source, zooms
from msr_batch.detections.georeference import footprints, geometries, layer_crs
from msr_batch.detections.measures import measure
from msr_batch.imagery.places.georeference import crs_of
from msr_batch.imagery.scene import Scene

FORMAT_VERSION = 2  # version 1 had only boxes, and no id, class_id, measures or bbox
CORNERS = ("x_min", "y_min", "x_max", "y_max")
_BOX_FIELDS = dict.fromkeys(CORNERS, pa.float64())
_BOUNDS = ("xmin", "ymin", "xmax", "ymax")
_ROW_GROUP, _OUTLINES_ROW_GROUP = 2**16, 2**13
_Columns = dict[str, Any]


class Layout(NamedTuple):
    """What all the parts of one layer of detections share."""

    crs: str | None
    fields: dict[str, Any]
    types: list[str]

    @classmethod
    def of(cls, found: np.ndarray, scenes: Sequence[Scene]) -> Layout:
        """`found` must have every kind of shape that the layer has."""
        crs, dated = layer_crs(scenes), any(file.source.date for scene in scenes for file in scene.files)
        return cls(crs, _fields(found, dated, bool(crs)), _geometry_types(found))


def write_detections(
    location: str,
    found: np.ndarray,
    scenes: Sequence[Scene],
    labels: Mapping[int, str],
    layout: Layout | None = None,
) -> None:
    """`found` are sorted by scene."""
    files, (crs, fields, types) = Files(scenes), layout or Layout.of(found, scenes)
    numbers, names = files.holding(found), [file.source.name for file in files.all]
    sources, dates = np.array(names, object), np.array([file.source.date for file in files.all], object)
    references = (scene.header.georeference for scene in scenes)
    placed = np.array([bool(each and (each.crs_wkt or not crs)) for each in references])
    size = _OUTLINES_ROW_GROUP if shapes.has_details(found) else _ROW_GROUP
    keys = _keys(found, numbers, files, ids.source_keys(names))

    def columns(group: slice) -> _Columns:
        rows, file = found[group], numbers[group]
        (box, corners), outlines = in_source_pixels(rows, scenes), outlines_in_source(rows, scenes)
        origin, geometry = files.corners_xy[file], geometries(corners, outlines, rows["scene"], scenes, crs)
        classes, which = np.unique(rows["label"], return_inverse=True)
        bounds, nowhere = shapely.bounds(geometry).T, pa.array(shapely.is_missing(geometry))
        values = {
            "source": sources[file],
            "label": np.array([labels.get(label, str(label)) for label in classes.tolist()], object)[which],
            "score": rows["score"],
            **_box_columns(box, origin),
            "georeferenced": placed[rows["scene"]],
            "date": dates[file],
            "id": pa.array(ids.spelled(keys[group])).cast(pa.string()),
            "class_id": rows["label"],
            "geometry": shapely.to_wkb(geometry),
            "bbox": pa.StructArray.from_arrays(list(bounds), _BOUNDS, mask=nowhere),
        }
        if "corners" in fields:
            values["corners"] = (corners - origin[:, None]).reshape(-1, 8).tolist()
        if crs:
            measured = (
                pa.array(each, from_pandas=True) for each in measure(corners, outlines, rows["scene"], scenes)
            )
            values["area_m2"], values["length_m"] = measured
        if "outline_px" in fields:
            boxed, outlines = shapely.is_missing(outlines), outlines.copy()
            outlines[boxed] = shapely.polygons(corners[boxed])
            values["outline_px"] = shapely.to_wkb(
                details.moved(outlines, -origin) if origin.any() else outlines
            )
        if "keypoints" in fields:
            zoom = zooms(rows, scenes)
            keypoints = details.moved_keypoints(shapes.keypoints(rows), -origin * zoom, zoom)
            values["keypoints"] = [None if each is None else each.ravel() for each in keypoints]
        return values

    _write(location, fields, map(columns, _groups(len(found), size)), crs, types)


def write_searched(location: str, rects: np.ndarray, scenes: Sequence[Scene]) -> None:
    files, crs = Files(scenes), layer_crs(scenes)
    (parts, numbers), sources = files.cut(rects), np.array([file.source.name for file in files.all], object)

    def columns(group: slice) -> _Columns:
        box, corners = in_source_pixels(parts[group], scenes)
        return {
            "source": sources[numbers[group]],
            **_box_columns(box, files.corners_xy[numbers[group]]),
            "geometry": shapely.to_wkb(footprints(corners, parts["scene"][group], scenes, crs)),
        }

    fields = {"source": pa.string(), **_BOX_FIELDS, "geometry": pa.binary()}
    _write(location, fields, map(columns, _groups(len(parts), _ROW_GROUP)), crs, ["Polygon"])


def boxes_of(rows: pa.Table | pa.RecordBatch) -> np.ndarray:
    return np.column_stack([np.asarray(rows[name]) for name in CORNERS])


def turned_corners_of(rows: pa.Table) -> np.ndarray:
    """As (n, 4, xy), where the layer has turned boxes."""
    return np.asarray(rows["corners"].combine_chunks().flatten()).reshape(-1, 4, 2)


def _fields(found: np.ndarray, dated: bool, measured: bool) -> dict[str, Any]:
    numbers, details = pa.list_(pa.float64()), shapes.has_details(found)
    fields = {
        "source": pa.string(),
        "label": pa.string(),
        "score": pa.float64(),
        **_BOX_FIELDS,
        "georeferenced": pa.bool_(),
        "corners": numbers if shapes.is_turned(found).any() else None,
        "date": pa.string() if dated else None,
        "id": pa.string(),
        "class_id": pa.int32(),
        **dict.fromkeys(("area_m2", "length_m"), pa.float64() if measured else None),
        "outline_px": pa.binary() if details and shapely.is_geometry(found["outline"]).any() else None,
        "keypoints": numbers if details and any(each is not None for each in found["keypoints"]) else None,
        "geometry": pa.binary(),
        "bbox": pa.struct(dict.fromkeys(_BOUNDS, pa.float64())),
    }
    return {name: kind for name, kind in fields.items() if kind is not None}


def _geometry_types(found: np.ndarray) -> list[str]:
    """Repairing an outline on the map can part it, so it is known only that it may be a multipolygon."""
    points = shapes.is_point(found)
    polygons = ["MultiPolygon", "Polygon"] if shapes.is_outlined(found).any() else ["Polygon"]
    return polygons if not points.any() else ["Point"] if points.all() else ["Point", *polygons]


def _keys(found: np.ndarray, numbers: np.ndarray, files: Files, source_keys: np.ndarray) -> np.ndarray:
    keys = np.empty(len(found), np.uint64)
    for group in _groups(len(found), _ROW_GROUP):
        rows, file = found[group], numbers[group]
        box = in_source_pixels(rows, files.scenes)[0] - np.tile(files.corners_xy[file], 2)
        keys[group] = ids.keys_of(source_keys[file], rows["label"], box)
    return ids.distinct(keys)


def _groups(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def _box_columns(box: np.ndarray, origin: np.ndarray) -> _Columns:
    return dict(zip(CORNERS, (box - np.tile(origin, 2)).T, strict=True))


def _write(
    location: str, fields: dict[str, Any], groups: Iterator[_Columns], crs: str | None, types: list[str]
) -> None:
    column: dict[str, Any] = {
        "encoding": "WKB",
        "geometry_types": types,
        "orientation": "counterclockwise",
        "crs": crs_of(crs).to_json_dict() if crs else None,  # left out, it would mean longitude and latitude
    }
    if "bbox" in fields:
        column["covering"] = {"bbox": {name: ["bbox", name] for name in _BOUNDS}}
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    metadata = {"geo": json.dumps(geo), "msr_batch": json.dumps({"version": FORMAT_VERSION})}
    schema = pa.schema(fields, metadata)
    options = {"compression": "zstd", "use_dictionary": ["source", "label", "date", "class_id"]}
    with storage.writing(location) as path, pq.ParquetWriter(path, schema, **options) as writer:
        for values in groups:
            writer.write_table(pa.table([values[name] for name in fields], schema=schema))
