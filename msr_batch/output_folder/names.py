"""The files that a run and an evaluation write."""

import re
from collections.abc import Iterable

from msr_batch.locations import shown

MANIFEST, RECORDS, STORE = "msr-batch.json", "records", "scenes.zarr"
EXPORTS = {
    "geojson": "detections.geojson",
    "gpkg": "detections.gpkg",
    "csv": "detections.csv",
    "coco": "detections.coco.json",
    "coco-results": "detections.coco-results.json",
    "yolo": "yolo",
    "chips": "chips",
    "annotated": "annotated",
}
DETECTIONS = "detections.parquet"  # a file, or a folder of parts if they are many
_TABLES = (DETECTIONS, "searched.parquet", "scenes.csv")
RUN = (*_TABLES, "report.html", "overview.jpg", "profile", "report.json")
_PLOTTED = ("tradeoff", "detection", "octaves", "saliency")
MISTAKES = ("missed.parquet", "false_alarms.parquet")
_MEASURES = (*(name + end for name in _PLOTTED for end in (".csv", ".png")), "time.csv")
EVALUATION = (*_MEASURES, *MISTAKES, "evaluation.json")
# The outputs that are folders. Anything else in them is the user's.
FOLDERS = {
    "chips": re.compile(r"\d{7,}\.png|index\.csv"),
    "annotated": re.compile(r"[^/]+\.jpg|index\.csv"),
    "yolo": re.compile(
        r"(images/(train|val)/[^/]+\.jpg|labels/(train|val)/[^/]+\.txt)|data\.yaml|index\.csv"
    ),
}
# Ultralytics would trust these over new labels of the same length.
CACHES = ("yolo/labels/train.cache", "yolo/labels/val.cache")
_KEPT = re.compile(r"\.kept-\d+")


def outputs_of(formats: Iterable[str]) -> list[str]:
    return [*RUN, STORE, *(EXPORTS[name] for name in formats if name in EXPORTS)]


def wrote(files: Iterable[str], out: str) -> str:
    """The last line of a summary. A page comes first, since that is what to open."""
    *others, last = sorted(files, key=lambda name: not name.endswith(".html"))
    return f"Wrote {', '.join(others)}{' and ' * bool(others)}{last} to {shown(out)}"


def kept_name(file: str, number: int) -> str:
    """Such as detections.kept-1.gpkg or chips.kept-1/index.csv, which the same programs still open."""
    return re.sub(r"^\w+", rf"\g<0>.kept-{number}", file)


def first_name(name: str) -> str:
    """What a file was called before it was kept."""
    return _KEPT.sub("", name, count=1)
