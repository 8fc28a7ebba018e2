"""A small image of each detection, named after its row in the export."""

from collections.abc import Iterator

import numpy as np

from msr_batch import storage
from msr_batch.detections.chips import chip_rect
from msr_batch.detections.formats import write_table
from msr_batch.exports.chosen import Chosen
from msr_batch.exports.cutting import Cut, Cutter
from msr_batch.exports.marks import marks_of
from msr_batch.imagery.encoding import png
from msr_batch.imagery.reader import Reader
from msr_batch.outputs.reopening import RunScenes

_PER_CUT, _BAND = 256, 512


def write_chips(folder: str, chosen: Chosen, scenes: RunScenes, cutter: Cutter) -> None:
    cutter(scenes, _cuts(chosen, scenes), chosen.report["detections"] // _PER_CUT + len(scenes), folder)
    columns = [name for name in ("source", "label", "score", "id", "review") if name in chosen.schema.names]
    rows = (
        row
        for batch in chosen.batches()
        for row in zip(*batch.select(columns).to_pydict().values(), strict=True)
    )
    with storage.writing(f"{folder}/index.csv") as path:
        write_table(path, ["file", *columns], ((_name(number), *row) for number, row in enumerate(rows)))


def _name(row: int) -> str:
    return f"{row:07}.png"


def _cuts(chosen: Chosen, scenes: RunScenes) -> Iterator[Cut]:
    first = 0
    for rows in chosen.batches():
        marks = marks_of(rows, scenes.places)
        scene, box = marks["scene"], marks["box"]
        order = np.lexsort((box[:, 0], box[:, 1] // _BAND, scene))  # so that neighbours share their decoding
        for own in np.split(order, np.flatnonzero(np.diff(scene[order])) + 1):
            for part in np.split(own, range(_PER_CUT, len(own), _PER_CUT)):
                yield Cut(int(scene[part[0]]), _chips, (first + part, box[part]))
        first += len(rows)


def _chips(reader: Reader, rows: np.ndarray, boxes: np.ndarray) -> dict[str, bytes]:
    """In the source's own pixels."""
    view, bounds, files = reader.scene.view, reader.scene.header.bounds(), {}
    for row, box in zip(rows.tolist(), boxes, strict=True):
        pixels = view.render(reader.read_level(0, chip_rect(box, bounds), view.shown)).pixels
        files[_name(row)] = png(pixels)
    return files
