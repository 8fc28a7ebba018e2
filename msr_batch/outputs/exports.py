"""The detections in the formats of `--format`."""

from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

import numpy as np

from msr_batch import storage
from msr_batch.detections.chips import chip_png
from msr_batch.detections.files import Files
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
    names, files = [f"{row:07}.png" for row in range(len(layer))], Files(scenes)
    file = layer["source"].map({file.source.name: n for n, file in enumerate(files.all)}).to_numpy(int)
    box = boxes_of(layer) + np.tile(files.corners_xy[file], 2)
    for number, rows in layer.groupby(np.searchsorted(files.firsts, file, "right") - 1).indices.items():
        with closing(Reader.open(scenes[number])) as reader:
            for row in rows:
                storage.write_bytes(f"{folder}/{names[row]}", chip_png(reader, box[row]))
    with storage.writing(f"{folder}/index.csv") as path:
        columns = ["source", "label", "score"]
        write_table(path, ["file", *columns], zip(names, *(layer[name] for name in columns), strict=True))
