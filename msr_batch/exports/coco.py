"""COCO's two kinds of file: a data set, and a list of results for the images of one."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from msr_batch import storage
from msr_batch.class_names import folded
from msr_batch.detections.shapes import SURE_KEYPOINT
from msr_batch.errors import SettingsError, explained
from msr_batch.evaluation.classes import pair_classes
from msr_batch.evaluation.naming import ImageIndex
from msr_batch.exports.chosen import Chosen
from msr_batch.exports.marks import OUTLINE, marks_of
from msr_batch.exports.rings import rings_without_holes
from msr_batch.report.result import readable_files

Ids = Mapping[str, Any]


def write_coco(path: Path, chosen: Chosen) -> None:
    images, class_ids = _images(chosen), chosen.class_ids
    categories = [{"id": class_ids[name], "name": name} for name in chosen.classes]
    image_ids = {image["file_name"]: image["id"] for image in images}
    with path.open("w", encoding="utf-8") as file:
        file.write(json.dumps({"info": {}, "images": images, "categories": categories})[:-1])
        file.write(', "annotations": ')
        _write_list(file, _annotations(chosen, image_ids, class_ids))
        file.write("}")


def write_coco_results(path: Path, chosen: Chosen) -> None:
    images = _images(chosen)
    ids: tuple[Ids, Ids] = {image["file_name"]: image["id"] for image in images}, chosen.class_ids
    if labels := chosen.settings.labels:
        with explained(SettingsError, f"cannot take the ids from {labels}", labels):
            ids = _ids_in(json.loads(storage.read_bytes(storage.absolute(labels))), chosen)
    with path.open("w", encoding="utf-8") as file:
        _write_list(file, _annotations(chosen, *ids))


def _images(chosen: Chosen) -> list[dict[str, Any]]:
    return [
        {"id": number, "file_name": scene["source"], "width": scene["width"], "height": scene["height"]}
        for number, scene in enumerate(readable_files(chosen.report), 1)
    ]


def _ids_in(labels: Any, chosen: Chosen) -> tuple[Ids, Ids]:
    """Images and classes are paired as in `evaluate`."""
    if not (isinstance(labels, dict) and labels.keys() >= {"images", "categories"}):
        raise ValueError("it is not COCO with images and categories")
    scenes = readable_files(chosen.report)
    index = ImageIndex([(scene["source"], scene["files"][0]) for scene in scenes])
    found = ((index.find([str(image["file_name"])]), image["id"]) for image in labels["images"])
    if not (image_ids := {scenes[number]["source"]: key for number, key in found if number is not None}):
        raise ValueError("it has none of the run's images")
    theirs = {folded(str(each["name"])): each["id"] for each in labels["categories"]}
    pairs, _ = pair_classes(theirs, (), {number: name for name, number in chosen.class_ids.items()})
    ours = {own: theirs[name] for name, own in pairs.items()}
    return image_ids, {name: ours[folded(name)] for name in chosen.classes if folded(name) in ours}


def _annotations(chosen: Chosen, image_ids: Ids, class_ids: Ids) -> Iterator[list[dict[str, Any]]]:
    """In batches, and only of the images and classes that have ids."""
    number, shaped = 0, bool({OUTLINE, "corners"} & {*chosen.schema.names})
    for rows in chosen.batches():
        marks, batch = marks_of(rows), []
        columns = (marks[name].tolist() for name in ("box", "label", "score", "shape", "keypoints", "review"))
        for source, box, label, score, shape, points, review in zip(
            rows["source"].to_pylist(), *columns, strict=True
        ):
            if source not in image_ids or label not in class_ids:
                continue
            number, (x0, y0, x1, y1) = number + 1, box
            annotation = {
                "id": number,
                "image_id": image_ids[source],
                "category_id": class_ids[label],
                "bbox": [x0, y0, x1 - x0, y1 - y0],
                "area": (x1 - x0) * (y1 - y0) if shape is None else shape.area,
                "score": score,
                "iscrowd": 0,
            }
            if shape is not None:
                annotation["segmentation"] = [ring.ravel().tolist() for ring in rings_without_holes(shape)]
            elif shaped and annotation["area"]:  # a drawn box, since tools want a mask of all or of none
                annotation["segmentation"] = [[x0, y0, x1, y0, x1, y1, x0, y1]]
            if points is None and x0 == x1 and y0 == y1:
                points = np.array([[x0, y0, 1]])
            if points is not None:
                seen = points[:, 2] >= SURE_KEYPOINT
                annotation["keypoints"] = np.column_stack([points[:, :2], 1 + seen]).ravel().tolist()
                annotation["num_keypoints"] = len(points)
            batch.append(annotation | {"review": review} if review else annotation)
        yield batch


def _write_list(file: IO[str], batches: Iterable[list[Any]]) -> None:
    file.write("[")
    for number, batch in enumerate(filter(None, batches)):
        file.write(", " * bool(number) + json.dumps(batch)[1:-1])
    file.write("]")
