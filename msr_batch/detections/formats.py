"""Write a layer of detections in the formats that other programs read."""

import csv
import json
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from msr_batch.detections.georeference import is_on_earth
from msr_batch.detections.parquet import CORNERS
from msr_batch.errors import SettingsError
from msr_batch.imagery.places import antimeridian
from msr_batch.imagery.places.georeference import LON_LAT

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

Report = dict[str, Any]  # as in report.json


def check_geojson(crs: str | None) -> None:
    if crs and not is_on_earth(crs):
        raise SettingsError("GeoJSON holds only places on Earth, and the scenes' CRS has none; use gpkg")


def write_geojson(path: Path, layer: "GeoDataFrame", report: Report) -> None:
    """Its coordinates can only be longitude and latitude, so what has none gets no geometry."""
    check_geojson(layer.crs and layer.crs.to_wkt())
    layer = layer.to_crs(LON_LAT) if layer.crs else layer.set_geometry([None] * len(layer), crs=LON_LAT)
    polygons = layer.geometry.to_numpy().copy()
    polygons[~np.isfinite(shapely.area(polygons))] = None  # such as past the edge of a geostationary disk
    placed = ~shapely.is_missing(polygons)
    polygons[placed] = antimeridian.split(shapely.get_coordinates(polygons[placed]).reshape(-1, 5, 2))
    layer = _flat(layer.set_geometry(polygons, crs=LON_LAT))
    layer.to_file(path, driver="GeoJSON", layer="detections", RFC7946="YES", COORDINATE_PRECISION=9)


def write_geopackage(path: Path, layer: "GeoDataFrame", report: Report) -> None:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that pixels have no CRS
        _flat(layer).to_file(path, driver="GPKG", layer="detections", geometry_type="Polygon")


def write_csv(path: Path, layer: "GeoDataFrame", report: Report) -> None:
    table = _flat(layer).to_wkt(rounding_precision=-1).fillna({"geometry": ""})
    table["crs"] = layer.crs.to_string() if layer.crs and layer.crs.to_authority() else ""
    write_table(path, list(table.columns), table.itertuples(index=False))


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe."""

    def as_text(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.lstrip(" ")[:1] in tuple("=+-@\t\r") else value

    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(map(as_text, header))
        table.writerows(map(as_text, row) for row in rows)


def write_coco(path: Path, layer: "GeoDataFrame", report: Report) -> None:
    scenes = (scene for scene in report["scenes"] if scene["status"] != "unreadable")
    images = [
        {"id": number, "file_name": scene["source"], "width": scene["width"], "height": scene["height"]}
        for number, scene in enumerate(scenes, 1)
    ]
    image_ids = {image["file_name"]: image["id"] for image in images}
    # The detector's own numbers, so that every run has the same.
    categories = {name: int(number) for number, name in report["labels"].items()}
    categories |= {name: int(name) for name in sorted(set(layer["label"]) - categories.keys())}
    annotations = [
        {
            "id": number,
            "image_id": image_ids[row.source],
            "category_id": categories[row.label],
            "bbox": [row.x_min, row.y_min, row.x_max - row.x_min, row.y_max - row.y_min],
            "area": (row.x_max - row.x_min) * (row.y_max - row.y_min),
            "score": row.score,
            "iscrowd": 0,
        }
        | ({"segmentation": [row.corners.tolist()]} if "corners" in layer else {})
        for number, row in enumerate(layer.itertuples(), 1)
    ]
    listed = [{"id": number, "name": name} for name, number in categories.items()]
    document = {"info": {}, "images": images, "categories": listed, "annotations": annotations}
    path.write_text(json.dumps(document))


def _flat(layer: "GeoDataFrame") -> "GeoDataFrame":
    """Lists are no field type in most programs."""
    if "corners" not in layer:
        return layer
    return layer.assign(corners=[" ".join(f"{value:.2f}" for value in row) for row in layer["corners"]])


def boxes_of(layer: "GeoDataFrame") -> np.ndarray:
    return layer[list(CORNERS)].to_numpy()


WRITERS = {"geojson": write_geojson, "gpkg": write_geopackage, "csv": write_csv, "coco": write_coco}
