"""The files that a run and an evaluation write."""

import re
from collections.abc import Iterable

MANIFEST, RECORDS, STORE = "msr-batch.json", "records", "scenes.zarr"
EXPORTS = {
    "geojson": "detections.geojson",
    "gpkg": "detections.gpkg",
    "csv": "detections.csv",
    "coco": "detections.coco.json",
    "chips": "chips",
}
_TABLES = ("detections.parquet", "searched.parquet", "scenes.csv")
RUN = (*_TABLES, "report.html", "overview.jpg", "profile", "report.json")
_PLOTTED = ("tradeoff", "detection", "octaves", "saliency")
EVALUATION = (*(name + end for name in _PLOTTED for end in (".csv", ".png")), "time.csv", "evaluation.json")
IN_CHIPS = re.compile(r"\d{7,}\.png|index\.csv")  # anything else there is the user's
_KEPT = re.compile(r"\.kept-\d+")


def outputs_of(formats: Iterable[str]) -> list[str]:
    return [*RUN, STORE, *(EXPORTS[name] for name in formats if name in EXPORTS)]


def kept_name(file: str, number: int) -> str:
    """Such as detections.kept-1.gpkg or chips.kept-1/index.csv, which the same programs still open."""
    return re.sub(r"^\w+", rf"\g<0>.kept-{number}", file)


def first_name(name: str) -> str:
    """What a file was called before it was kept."""
    return _KEPT.sub("", name, count=1)
