"""A training set for Ultralytics: tiles as the detector saw them, their labels, and `data.yaml`."""

from collections import Counter
from collections.abc import Callable, Iterator
from tempfile import TemporaryFile
from typing import Any
from zlib import crc32

import numpy as np
import shapely
import yaml

from msr_batch import storage
from msr_batch.detections import boxes
from msr_batch.detections.formats import table_writer
from msr_batch.detections.shapes import SURE_KEYPOINT
from msr_batch.errors import SettingsError
from msr_batch.exports.chosen import Chosen
from msr_batch.exports.cutting import Cut, Cutter
from msr_batch.exports.marks import OUTLINE, Piles, TileIndex, marks_of, moved, tiles_under
from msr_batch.exports.rings import joined, rings_without_holes
from msr_batch.grid import Rect
from msr_batch.imagery.encoding import fine_jpeg
from msr_batch.imagery.reader import Reader
from msr_batch.options import pair
from msr_batch.outputs.reopening import RunScenes
from msr_batch.reviews.sources import Sources

UNREVIEWED = "model-labelled"
_VALIDATING = 5  # one tile in this many
_LEAST_SHARE = 0.1  # of an object, for a tile to label it
_POINT = 24  # px: the side of the box around a point, since YOLO has no points
_PADDING = 114  # Ultralytics' own grey
_SMALLEST_TILE = 32


def write_yolo(folder: str, chosen: Chosen, scenes: RunScenes, cutter: Cutter) -> None:
    TrainingSet(chosen, scenes).write(folder, cutter)


class TrainingSet:
    def __init__(self, chosen: Chosen, scenes: RunScenes) -> None:
        self._chosen, self._scenes, self._stems = chosen, scenes, scenes.stems()
        size = pair(chosen.settings.input_size or _slice_size(chosen.report))
        if min(size) < _SMALLEST_TILE:
            raise SettingsError(f"a tile for yolo needs {_SMALLEST_TILE} px or more; give --input-size")
        self._size, self._extents = np.array(size), np.ceil(scenes.extents_xy * scenes.zooms_xy).astype(int)
        self._numbers = {label: number for number, label in enumerate(chosen.classes)}
        self._task, self._keypoints = "obb" if "corners" in chosen.schema.names else "detect", 0
        self._reviews = Counter[str]()

    def write(self, folder: str, cutter: Cutter) -> None:
        with TemporaryFile() as file, storage.writing(f"{folder}/index.csv") as path:
            self._sort(piles := Piles(file))
            splits = self._splits(sorted(piles.starts))
            with table_writer(path, ["file", "line", "label", "score", "review"]) as write_rows:
                cutter(self._scenes, self._cuts(piles, splits, write_rows), len(splits), folder)
        storage.write_bytes(f"{folder}/data.yaml", self._description("val" in splits.values()).encode())

    def _sort(self, piles: Piles) -> None:
        for rows in self._chosen.batches():
            marks = marks_of(rows, self._scenes.places)
            marks = moved(marks, np.zeros(2), self._scenes.zooms_xy[marks["scene"]])
            if posed := [len(each) for each in marks["keypoints"] if each is not None]:
                self._task, self._keypoints = "pose", max(posed)
            elif OUTLINE in rows.column_names and any(marks["shape"]):
                self._task = "segment"
            marks["box"][boxes.area(marks["box"]) == 0] += boxes.OUTWARD * _POINT / 2
            which, tiles = tiles_under(marks["box"], self._size, self._extents[marks["scene"]])
            marks, frames = marks[which], np.hstack([tiles, tiles + 1]) * np.tile(self._size, 2)
            whole, part = boxes.area(marks["box"]), boxes.area(boxes.intersection(marks["box"], frames))
            cut = (part < whole) & shapely.is_geometry(marks["shape"])  # its box may reach where it does not
            whole[cut] = shapely.area(marks["shape"][cut])
            part[cut] = shapely.area(shapely.intersection(marks["shape"][cut], shapely.box(*frames[cut].T)))
            enough = part >= _LEAST_SHARE * np.minimum(whole, self._size.prod())
            piles.add(marks[enough], tiles[enough])
        # A tile with a false alarm teaches as much as one with an object.
        sources = Sources(self._chosen.report)
        for verdict in self._chosen.verdicts:
            file = sources.of(verdict) if verdict.kind == "wrong" else None
            if file is not None and (place := self._scenes.places.get(sources.names[file])):
                scene, centre = place[0], boxes.centres(np.array(verdict.box)) + place[1]
                box = np.tile(centre * self._scenes.zooms_xy[scene], (1, 2))
                [(column, row)] = tiles_under(box, self._size, self._extents[scene])[1].tolist()
                piles.starts.setdefault((scene, row, column), [])

    def _name(self, tile: TileIndex) -> str:
        return f"{self._stems[tile[0]]}-{tile[2] * self._size[0]}-{tile[1] * self._size[1]}"

    def _splits(self, tiles: list[TileIndex]) -> dict[TileIndex, str]:
        """By name, so that what validated one round's model does not train the next round's."""
        splits = {
            tile: "train" if crc32(self._name(tile).encode()) % _VALIDATING else "val" for tile in tiles
        }
        if len(tiles) > 1 and "val" not in splits.values():
            splits[tiles[-1]] = "val"
        if tiles and "train" not in splits.values():
            splits[tiles[0]] = "train"
        return splits

    def _cuts(
        self, piles: Piles, splits: dict[TileIndex, str], write_rows: Callable[..., None]
    ) -> Iterator[Cut]:
        for tile, marks in piles:
            name, corner = f"{splits[tile]}/{self._name(tile)}", self._size * (tile[2], tile[1])
            marks = moved(marks, -corner)
            places = self._places(marks, np.minimum(self._size, self._extents[tile[0]] - corner))
            marks = marks[[len(place) > 0 for place in places]] if len(marks) else marks
            labels, reviews = marks["label"].tolist(), [each or UNREVIEWED for each in marks["review"]]
            lines = (
                f"{self._numbers[label]}{' %.6f' * len(place) % tuple(place)}\n"
                for label, place in zip(labels, filter(len, places), strict=True)
            )
            rows = enumerate(zip(labels, marks["score"].tolist(), reviews, strict=True), 1)
            write_rows((f"labels/{name}.txt", line, *row) for line, row in rows)
            self._reviews.update(reviews)
            rect = Rect(*corner.tolist(), *(corner + self._size).tolist())
            yield Cut(tile[0], _tile, (name, rect, "".join(lines)))

    def _places(self, marks: np.ndarray, extent_xy: np.ndarray) -> list[list[float]]:
        """Each label's numbers after its class, in shares of the tile. There are none if it lies outside."""
        frame, size = np.array([0, 0, *extent_xy]), self._size
        box = boxes.intersection(marks["box"], frame)
        if self._task in ("detect", "pose"):
            places = (np.hstack([boxes.centres(box), box[:, 2:] - box[:, :2]]) / np.tile(size, 2)).tolist()
            for place, own in zip(places, marks["keypoints"], strict=True) if self._keypoints else ():
                points = np.zeros((self._keypoints, 3)) if own is None else own
                seen = (points[:, 2] >= SURE_KEYPOINT) & boxes.holds(frame, points[:, :2])
                place += (np.column_stack([points[:, :2] / size, 2 * seen]) * seen[:, None]).ravel().tolist()
            return [place * bool(area) for place, area in zip(places, boxes.area(box), strict=True)]
        whole = np.where(shapely.is_missing(marks["shape"]), shapely.box(*marks["box"].T), marks["shape"])
        parts = shapely.intersection(whole, shapely.box(*frame))
        if self._task == "obb":
            parts = np.where(
                shapely.within(whole, shapely.box(*frame)), whole, shapely.oriented_envelope(parts)
            )
        return [
            (joined(rings_without_holes(part)) / size).clip(0, 1).ravel().tolist() if part.area else []
            for part in parts
        ]

    def _description(self, validates: bool) -> str:
        total, unreviewed = self._reviews.total(), self._reviews[UNREVIEWED]
        content = {
            "train": "images/train",
            "val": "images/val" if validates else "images/train",
            "names": dict(enumerate(self._numbers)),
            **({"kpt_shape": [self._keypoints, 3]} if self._keypoints else {}),
        }
        return (
            f"# yolo {self._task} train data=data.yaml imgsz={self._size.max()} model=...\n"
            f"# {unreviewed:,} of these {total:,} labels are {UNREVIEWED}, and unchecked. See index.csv.\n"
        ) + yaml.safe_dump(content, sort_keys=False, allow_unicode=True)


def _slice_size(report: dict[str, Any]) -> Any:
    """The input of a thin overlap may be larger than the model's own."""
    plan = report.get("plan", {"thin": True})
    return (report["settings"].get("input_size") if plan["thin"] else plan["input_size"]) or 640


def _tile(reader: Reader, name: str, rect: Rect, labels: str) -> dict[str, bytes]:
    """Padded, since Ultralytics would enlarge a smaller one."""
    pixels, part = np.full((rect.height, rect.width, 3), _PADDING, np.uint8), rect.clip(reader.scene.bounds)
    if part.area:
        pixels[part.within(rect).yx] = reader.read(1, part).pixels
    return {f"images/{name}.jpg": fine_jpeg(pixels), f"labels/{name}.txt": labels.encode()}
