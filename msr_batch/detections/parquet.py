"""Write detections as GeoParquet 1.1."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from msr_batch.detections.georeference import footprints, layer_crs
from msr_batch.imagery.scene import Scene

FORMAT_VERSION = 1
_CORNERS = ("x_min", "y_min", "x_max", "y_max")
_ROW_GROUP = 2**17


def to_geoparquet(detections: np.ndarray, scenes: Sequence[Scene], labels: Mapping[int, str]) -> bytes:
    """`detections` are sorted by scene."""
    crs = layer_crs([scene.header.georeference for scene in scenes])
    column = {
        "encoding": "WKB",
        "geometry_types": ["Polygon"],
        "orientation": "counterclockwise",
        "crs": crs.to_dict(projjson=True) if crs else None,  # left out, it would mean longitude and latitude
    }
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    fields = {
        "source": pa.string(),
        "label": pa.string(),
        **dict.fromkeys(("score", *_CORNERS), pa.float64()),
    }
    metadata = {"geo": json.dumps(geo), "msr_batch": json.dumps({"version": FORMAT_VERSION})}
    schema = pa.schema({**fields, "geometry": pa.binary()}, metadata)

    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, schema, compression="zstd") as writer:
        for start in range(0, len(detections), _ROW_GROUP):
            rows = detections[start : start + _ROW_GROUP]
            numbers, firsts = np.unique(rows["scene"], return_index=True)
            polygons = [
                footprints(boxes, scenes[number].header.georeference, crs)
                for number, boxes in zip(numbers, np.split(rows["box"], firsts[1:]), strict=True)
            ]
            columns = [
                [scenes[number].name for number in rows["scene"].tolist()],
                [labels.get(label, str(label)) for label in rows["label"].tolist()],
                rows["score"],
                *rows["box"].T,
                shapely.to_wkb(np.concatenate(polygons)),
            ]
            writer.write_table(pa.table(columns, schema=schema))
    return sink.getvalue().to_pybytes()
