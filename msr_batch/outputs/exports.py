"""The detections in the formats of `--format`."""

from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from msr_batch import storage
from msr_batch.detections.chips import chip_png
from msr_batch.detections.formats import WRITERS, boxes_of, write_table
from msr_batch.imagery.reader import Reader
from msr_batch.imagery.scene import Scene
from msr_batch.report.result import Result

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


def write_formats(result: Result, locations: dict[str, str], scenes: Sequence[Scene]) -> None:
    if not locations:
        return
    layer = result.to_geodataframe()
    for name, location in locations.items():
        if name == "chips":
            _write_chips(location, layer, scenes)
            continue
        with storage.writing(location) as path:
            WRITERS[name](path, layer, result.report)


def _write_chips(folder: str, layer: "GeoDataFrame", scenes: Sequence[Scene]) -> None:
    """Each is named after its row in the detections."""
    names, by_name = [f"{row:07}.png" for row in range(len(layer))], {scene.name: scene for scene in scenes}
    for source, rows in layer.groupby("source", sort=False):
        with closing(Reader.open(by_name[source])) as reader:
            for row, box in zip(rows.index, boxes_of(rows), strict=True):
                storage.write_bytes(f"{folder}/{names[row]}", chip_png(reader, box))
    with storage.writing(f"{folder}/index.csv") as path:
        columns = ["source", "label", "score"]
        write_table(path, ["file", *columns], zip(names, *(layer[name] for name in columns), strict=True))
