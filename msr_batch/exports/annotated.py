"""Scenes at their full size, with the detections drawn on them."""

from collections.abc import Iterator, Mapping
from tempfile import TemporaryFile

import cv2
import numpy as np
import shapely

from msr_batch import storage
from msr_batch.detections.formats import write_table
from msr_batch.detections.shapes import SURE_KEYPOINT
from msr_batch.exports.chosen import Chosen
from msr_batch.exports.cutting import Cut, Cutter
from msr_batch.exports.marks import Piles, marks_of, moved, tiles_under
from msr_batch.grid import Rect
from msr_batch.imagery.encoding import fine_jpeg
from msr_batch.imagery.reader import Reader
from msr_batch.outputs.reopening import RunScenes
from msr_batch.report.colours import class_colours, rgb

_LARGEST, _LONGEST = 2**27, 65_000  # pixels that one picture may have, and JPEG's limit on a side
_PIECE, _STRIP = 4096, 512
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def write_annotated(folder: str, chosen: Chosen, scenes: RunScenes, cutter: Cutter) -> None:
    extents, stems, index = scenes.extents_xy, scenes.stems(), list[tuple]()
    whole = (extents.prod(axis=1) <= _LARGEST) & (extents.max(axis=1) <= _LONGEST)
    sizes = np.where(whole[:, None], extents, _PIECE)
    added = ({"label": label, "detections": -1} for label in chosen.class_ids)
    colours = class_colours([*chosen.report["classes"], *added])

    def cuts(piles: Piles) -> Iterator[Cut]:
        for (scene, row, column), marks in piles:
            corner = sizes[scene] * (column, row)
            rect = Rect(*corner.tolist(), *np.minimum(corner + sizes[scene], extents[scene]).tolist())
            name = stems[scene] + ("" if whole[scene] else f"-{rect.x0}-{rect.y0}") + ".jpg"
            index.append((name, scenes.names[scene], rect.x0, rect.y0, len(marks)))
            yield Cut(scene, _annotated, (name, rect, moved(marks, -corner), colours), rect.area)

    with TemporaryFile() as file:
        piles = Piles(file)
        for rows in chosen.batches():
            marks = marks_of(rows, scenes.places)
            which, tiles = tiles_under(marks["box"], sizes[marks["scene"]], extents[marks["scene"]])
            piles.add(marks[which], tiles)
        cutter(scenes, cuts(piles), len(piles.starts), folder)
    with storage.writing(f"{folder}/index.csv") as path:
        write_table(path, ["file", "scene", "x", "y", "detections"], index)


def _annotated(
    reader: Reader, name: str, rect: Rect, marks: np.ndarray, colours: Mapping[str, str]
) -> dict[str, bytes]:
    view, pixels = reader.scene.view, np.zeros((rect.height, rect.width, 3), np.uint8)
    for strip in rect.clip(reader.scene.header.bounds()).split(rect.width, _STRIP):
        pixels[strip.within(rect).yx] = view.render(reader.read_level(0, strip, view.shown)).pixels
    sides = (marks["box"][:, 2:] - marks["box"][:, :2]).max(axis=1)
    # Bold enough to see in the whole picture, unless that would hide the objects.
    line = int(np.clip(min(max(rect.width, rect.height) / 700, (np.median(sides) or 40) / 20), 1, 8))
    ordered = marks[np.argsort(marks["score"], kind="stable")]
    for draw in (_draw_caption, _draw_shape):
        for mark in ordered:
            draw(pixels, mark, rgb(colours[mark["label"]]), line)
    return {name: fine_jpeg(pixels)}


def _draw_shape(pixels: np.ndarray, mark: np.void, colour: tuple[int, ...], line: int) -> None:
    x0, y0, x1, y1 = np.rint(mark["box"]).astype(int).tolist()
    points = (
        [] if mark["keypoints"] is None else mark["keypoints"][mark["keypoints"][:, 2] >= SURE_KEYPOINT, :2]
    )
    if mark["shape"] is not None:
        rings = map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(mark["shape"])))
        cv2.polylines(
            pixels, [np.rint(ring - 0.5).astype("i4") for ring in rings], True, colour, line, cv2.LINE_AA
        )
    elif (x0, y0) == (x1, y1):
        points = [(x0, y0)]
    else:
        cv2.rectangle(pixels, (x0 - 1, y0 - 1), (x1, y1), colour, line)
    for x, y in points:
        cv2.circle(pixels, (int(x), int(y)), 2 * line + 1, colour, cv2.FILLED, cv2.LINE_AA)


def _draw_caption(pixels: np.ndarray, mark: np.void, colour: tuple[int, ...], line: int) -> None:
    """Only where it would not dwarf its object."""
    x0, y0, x1, y1 = np.rint(mark["box"]).astype(int).tolist()
    text, scale = mark["label"] + f" {mark['score']:.2f}" * (not mark["review"]), 0.2 + 0.2 * line
    (width, height), below = cv2.getTextSize(text, _FONT, scale, -(-line // 2))
    if width <= 3 * max(x1 - x0, y1 - y0):
        x, y = max(min(x0 - 1, pixels.shape[1] - width - 2), 0), max(y0 - below - 1, height + 1)
        cv2.rectangle(pixels, (x, y - height - 1), (x + width + 2, y + below), colour, cv2.FILLED)
        cv2.putText(pixels, text, (x + 1, y), _FONT, scale, (0, 0, 0), -(-line // 2), cv2.LINE_AA)
