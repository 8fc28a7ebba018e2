"""The labels that a run missed and its false alarms, as layers like its detections."""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import shapely

from msr_batch.detections import boxes
from msr_batch.detections.files import Files
from msr_batch.detections.georeference import footprints
from msr_batch.detections.parquet import CORNERS
from msr_batch.detections.sightings import DETECTION
from msr_batch.imagery.scene import Scene
from msr_batch.output_folder.layer import Layer


def missed_layer(labels: np.ndarray, scenes: Sequence[Scene], like: Layer) -> pa.Table:
    labels, files = labels[np.argsort(labels["scene"], kind="stable")], Files(scenes)
    places = np.zeros(len(labels), DETECTION)
    places["scene"], places["box"] = labels["scene"], labels["box"]
    file, box = files.holding(places), labels["box"]
    corners = boxes.corners(box)
    shapes = footprints(corners, labels["scene"], scenes, like.crs.to_wkt() if like.crs else None)
    points = boxes.area(box) == 0
    shapes[points] = shapely.get_point(shapely.get_exterior_ring(shapes[points]), 0)
    geo = json.loads(like.schema.metadata[b"geo"])
    geo["columns"]["geometry"].pop("covering", None)
    geo["columns"]["geometry"]["geometry_types"] = sorted({"Point" if each else "Polygon" for each in points})
    columns = {
        "source": pa.array([files.all[number].source.name for number in file], pa.string()),
        "label": pa.array(labels["name"], pa.string()),
        "score": pa.nulls(len(labels), pa.float64()),
        **dict(zip(CORNERS, (box - np.tile(files.corners_xy[file], 2)).T, strict=True)),
        "geometry": pa.array(shapely.to_wkb(shapes), pa.binary()),
    }
    return pa.table(columns, metadata=like.schema.metadata | {b"geo": json.dumps(geo)})
