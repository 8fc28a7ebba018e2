"""The files that a run writes."""

from collections.abc import Iterable

EXPORTS = {
    "geojson": "detections.geojson",
    "gpkg": "detections.gpkg",
    "csv": "detections.csv",
    "coco": "detections.coco.json",
    "chips": "chips",
}
_ALWAYS = (
    "detections.parquet",
    "searched.parquet",
    "scenes.csv",
    "report.json",
    "report.html",
    "overview.jpg",
    "profile",
    "scenes.zarr",
)


def outputs_of(formats: Iterable[str]) -> list[str]:
    return [*_ALWAYS, *(EXPORTS[name] for name in formats if name in EXPORTS)]
