"""Read each format of labels."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

import numpy as np
import shapely

from msr_batch import storage
from msr_batch.class_names import read_names
from msr_batch.errors import SourceError, explained
from msr_batch.imagery.places.layers import in_pixels, read_layer
from msr_batch.imagery.scene import Scene

NAME_FILES = ("classes.txt", "obj.names", "data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
_IMAGE_FIELDS = ("image", "image_path", "source", "file", "filename")
_CLASS_FIELDS = ("label", "class", "class_name", "category", "name")


@dataclass
class ImageLabels:
    names: list[str]  # that its image may go by, the likeliest first
    boxes: list[Any] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    ignored: list[bool] = field(default_factory=list)  # crowds and difficult objects count neither way
    relative: bool = False  # the boxes are in shares of the image
    size_xy: tuple[int, int] = (0, 0)  # if it is stated
    scene: int | None = None
    mask: str | None = None
    points: set[int] = field(default_factory=set)  # which boxes are meant to have no size

    def add_point(self, x: float, y: float, name: str) -> None:
        self.points.add(len(self.boxes))
        self.boxes.append((x, y, x, y))
        self.classes.append(name)


def _text(value: Any) -> str:
    """A table with gaps holds the whole number 1 as 1.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def read_coco(file: str) -> list[ImageLabels] | None:
    """None if the file is GeoJSON."""
    document = json.loads(storage.read_bytes(file))
    if isinstance(document, dict) and "type" in document and "annotations" not in document:
        return None
    try:
        names = {key: str(each["name"]) for key, each in _by_id(document.get("categories", ())).items()}
        images = {}
        for key, each in _by_id(document["images"]).items():
            size_xy = int(each.get("width") or 0), int(each.get("height") or 0)
            images[key] = ImageLabels([str(each["file_name"])], size_xy=size_xy)
        for each in document["annotations"]:
            key = _text(each["image_id"])
            image = images.setdefault(key, ImageLabels([f"the image with the id {key}"]))
            x, y, width, height = map(float, each["bbox"])
            image.boxes.append((x, y, x + width, y + height))
            image.classes.append(names.get(category := _text(each.get("category_id", 0)), category))
            image.ignored.append(bool(int(each.get("iscrowd") or 0)))
    except (KeyError, AttributeError, TypeError) as error:
        cause = f"{type(error).__name__} {error}"
        raise ValueError(f"it is not COCO with images, annotations and boxes: {cause}") from None
    return list(images.values())


def _by_id(entries: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Files that were joined by hand often use an id twice."""
    found: dict[str, dict[str, Any]] = {}
    for entry in entries:
        if (first := found.setdefault(_text(entry["id"]), entry)) != entry:
            raise ValueError(f"two entries have one id: {first!s:.100} and {entry!s:.100}")
    return found


def read_points(file: str) -> list[ImageLabels]:
    """A table of each point's image, its x and y in pixels, and perhaps its class."""
    text = storage.read_bytes(file).decode("utf-8-sig").lstrip()
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    table = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    header, images = [name.strip().lower() for name in next(table, [])], dict[str, ImageLabels]()
    source, kind = (
        next((name for name in names if name in header), "") for names in (_IMAGE_FIELDS, _CLASS_FIELDS)
    )
    if not (source and header.count("x") == header.count("y") == 1):
        raise ValueError("its first line must name the columns image, x and y, and may name label")
    for cells in (cells for cells in table if "".join(cells).strip()):
        row = dict(zip(header, map(str.strip, cells), strict=False))
        try:
            if "".join(cells[len(header) :]).strip():
                raise ValueError
            name, x, y = row[source], float(row["x"]), float(row["y"])
        except KeyError, ValueError:
            found = f"line {table.line_num} is {delimiter.join(cells)!r:.80}"
            raise ValueError(f"{found}; it needs an image, and x and y as in 12.5") from None
        images.setdefault(name, ImageLabels([name])).add_point(x, y, row.get(kind, "") if kind else "")
    return list(images.values())


def read_voc(file: str) -> ImageLabels:
    root = ElementTree.fromstring(storage.read_bytes(file).lstrip())
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise ValueError("it is not Pascal VOC: it must start with <annotation>")

    def text(element: ElementTree.Element, path: str) -> str:
        return (element.findtext(path) or "").strip()

    def number(element: ElementTree.Element, path: str) -> float:
        if not text(element, path):
            raise ValueError(f"an object has no {path}")
        return float(text(element, path))

    width, height = (int(float(text(root, f"size/{side}") or 0)) for side in ("width", "height"))
    image = ImageLabels([file, root.findtext("filename") or file], size_xy=(width, height))
    for each in root.findall("object"):
        x0, y0, x1, y1 = (number(each, f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax"))
        image.boxes.append((x0 - 1, y0 - 1, x1, y1))  # its pixels count from 1
        image.classes.append(text(each, "name"))
        image.ignored.append(text(each, "difficult").lower() in ("1", "true"))
    return image


def read_yolo(file: str, names: dict[int, str]) -> ImageLabels:
    image = ImageLabels([file], relative=True)
    for number, line in storage.read_lines(file):
        try:
            kind, *values = map(float, line.split())
        except ValueError:
            kind, values = 0.5, []
        if kind % 1 or not (len(values) in (4, 5) or (len(values) >= 6 and len(values) % 2 == 0)):
            raise ValueError(
                f"line {number} is {line!r:.80}; it must be a class number, then centre and size or a polygon"
            )
        if min(values[2:4]) > 1.5 or min(values[:2]) > 4:
            raise ValueError(
                f"line {number} seems to be in pixels; YOLO's numbers are shares of the image, 0 to 1"
            )
        if len(values) >= 6:
            points = np.reshape(values, (-1, 2))
            image.boxes.append((*points.min(axis=0), *points.max(axis=0)))
        else:
            x, y, width, height = values[:4]
            image.boxes.append((x - width / 2, y - height / 2, x + width / 2, y + height / 2))
        image.classes.append(names.get(int(kind), str(int(kind))))
    return image


def yolo_names(folder: str) -> dict[int, str]:
    """From a file of names in the labels' folder, or up to two above it."""
    for above in (folder.rsplit("/", depth)[0] for depth in range(3)):
        if above.endswith((":", ":/")):  # above a bucket
            break
        present = {name.lower(): name for name in _listing(above)}
        if name := next((present[name] for name in NAME_FILES if name in present), None):
            with explained(SourceError, f"cannot read the class names in {above}/{name}"):
                return read_names(f"{above}/{name}")
    return {}


def _listing(folder: str) -> list[str]:
    """A web server, or a folder above the user's own, may not list its files."""
    if not storage.is_http(folder):
        with suppress(PermissionError):
            return storage.list_folder(f"{folder}/")
    return [name for name in NAME_FILES if storage.exists(f"{folder}/{name}")]


def read_vector(file: str, scenes: Sequence[Scene], problems: list[str]) -> Iterator[ImageLabels]:
    layer = read_layer(file, points=True)
    columns = {str(column).strip().lower(): column for column in layer.columns}
    column = next((columns[name] for name in _CLASS_FIELDS if name in columns), None)
    classes = list(map(_text, layer[column].astype(object).fillna(""))) if column else [""] * len(layer)
    shapes = layer.geometry.to_numpy()
    seen = defaultdict[int, float](float)
    for number, scene in enumerate(scenes):
        placed = in_pixels(shapes, layer.crs and layer.crs.to_wkt(), scene.header)
        parts = shapely.intersection(shapely.make_valid(placed), shapely.box(*scene.header.bounds()))
        held = np.flatnonzero(shapely.area(parts) > 0).tolist()
        for index in held:
            seen[index] += parts[index].area / placed[index].area
        image = ImageLabels([], list(shapely.bounds(parts[held])), [classes[n] for n in held], scene=number)
        marked = np.flatnonzero(shapely.get_dimensions(shapes) == 0)
        points, owner = shapely.get_coordinates(parts[marked], return_index=True)
        for (x, y), index in zip(points, marked[owner].tolist(), strict=True):
            seen[index] = 1
            image.add_point(x, y, classes[index])
        yield image
    for index in (index for index in range(len(layer)) if seen[index] < 0.9):
        problems.append(f"{file}: feature {index + 1} lies {'partly ' * bool(seen[index])}outside the images")
