"""Labels as users have them, placed on a job's scenes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import shapely

from msr_batch import storage
from msr_batch.class_names import folded
from msr_batch.detections import boxes
from msr_batch.errors import SourceError, explained
from msr_batch.evaluation import formats
from msr_batch.evaluation.formats import ImageLabels
from msr_batch.evaluation.masks import mask_objects
from msr_batch.evaluation.naming import ImageIndex
from msr_batch.grid import Rect
from msr_batch.imagery.scene import Scene
from msr_batch.locations import as_shown
from msr_batch.output_folder.manifest import without_outputs

LABEL = np.dtype([("scene", "i4"), ("box", "f8", 4), ("name", "O"), ("ignored", "?")])
_OVERHANG = 2  # pixels by which a box may pass its image's edge unremarked
_SAME = 0.7  # the IoU from which two labels of a class mark one object, as in YOLO's suppression
_LAYERS = {".geojson", ".gpkg", ".shp", ".fgb", ".parquet"}
_MASKS = {".png", ".tif", ".tiff", ".bmp", ".jpg", ".jpeg"}


class Labels(NamedTuple):
    objects: np.ndarray  # in the scenes' pixels
    masks: dict[int, str]  # locations, by the number of the file that each labels
    problems: list[str]


def read_labels(path: str, scenes: Sequence[Scene], boxes_of_masks: bool) -> Labels:
    # A vector layer labels whole scenes, and the other kinds label each file.
    holders = [(number, tile) for number, scene in enumerate(scenes) for tile in scene.files]
    images = [scenes[number].alone(tile) for number, tile in holders]
    with explained(SourceError, f"cannot read the labels {path}", path):
        files = _files(storage.absolute(path), images)
    rows, masks, problems, owners = [], {}, list[str](), dict[int, str]()
    index = ImageIndex([(image.name, image.source.location) for image in images])
    names_in = cache(formats.yolo_names)
    frames: list[Rect] = []  # of each row's image
    for file in files:
        with explained(SourceError, f"cannot read the labels {file}", file):
            for image in _read(file, scenes, names_in, problems):
                if image.scene is not None:
                    number, own = image.scene, scenes[image.scene]
                    frame = own.header.bounds()
                else:
                    at = 0 if len(files) == len(images) == 1 and image.mask else index.find(image.names)
                    if at is None:
                        problems.append(f"{file} names {image.names[0]}, which is not among the images")
                        continue
                    number, own, frame = holders[at][0], images[at], holders[at][1].rect
                    if (first := owners.setdefault(at, file)) != file:
                        raise ValueError(f"{first} labels {own.name} too; give the folder of one of them")
                    if image.mask:
                        masks[at] = image.mask
                        image = mask_objects(image, own) if boxes_of_masks else image
                rows += _placed(image, number, scenes[number], frame, own.name, file, problems)
                frames += [frame.scale(*own.zoom_xy)] * (len(rows) - len(frames))
    objects, spellings = np.array(rows, LABEL), dict[str, str]()
    objects["name"] = [spellings.setdefault(folded(name), name) for name in objects["name"]]
    objects = _joined(objects, np.array(frames)) if len(images) > len(scenes) and rows else objects
    problems = list(map(as_shown, _with_duplicates(problems, objects, scenes)))
    if not rows and (boxes_of_masks or not masks):
        raise SourceError(": ".join([f"no label in {path} lies in any of the images", *problems[:1]]))
    if rows and objects["ignored"].all():
        raise SourceError(
            f"every label in {path} is marked as a crowd or as difficult, so there is nothing to count"
        )
    return Labels(objects, masks, problems)


def _joined(objects: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Two tiles' labels are of one object if they agree where those tiles meet."""
    group = (
        np.unique(objects["name"], return_inverse=True)[1] * (objects["scene"].max() + 1) + objects["scene"]
    )
    box, near = (each + _OVERHANG * boxes.OUTWARD for each in (objects["box"], frames))
    i, j = boxes.touching_pairs(box, box, group, group)
    seam = boxes.intersection(near[i], near[j])
    agreement = boxes.iou(boxes.intersection(box[i], seam), boxes.intersection(box[j], seam))
    same = (frames[i] != frames[j]).any(axis=1) & (agreement >= boxes.MATCH)
    which = boxes.components(len(objects), i[same], j[same])
    joined = objects[np.unique(which, return_index=True)[1]]
    np.minimum.at(joined["box"][:, :2], which, objects["box"][:, :2])
    np.maximum.at(joined["box"][:, 2:], which, objects["box"][:, 2:])
    points = np.bincount(which, boxes.area(objects["box"])) == 0  # which stay points
    joined["box"][points] = np.tile(boxes.centres(joined["box"][points]), 2)
    np.logical_and.at(joined["ignored"], which, objects["ignored"])
    return joined


def _with_duplicates(problems: list[str], objects: np.ndarray, scenes: Sequence[Scene]) -> list[str]:
    """Their count comes first, since only the first few problems are printed."""
    counted = objects[~objects["ignored"]]
    group = np.unique(counted["name"], return_inverse=True)[1] * len(scenes) + counted["scene"]
    i, j = boxes.touching_pairs(counted["box"], counted["box"], group, group)
    repeats = counted[np.unique(j[(i < j) & (boxes.iou(counted["box"][i], counted["box"][j]) >= _SAME)])]
    if not len(repeats):
        return problems
    places = [
        f"{scenes[scene].name} has a duplicate label: {name} at "
        f"{(box / np.tile(scenes[scene].zoom_xy, 2)).round(1).tolist()}"
        for scene, box, name, _ in repeats
    ]
    count = f"duplicate labels: {len(repeats):,} of {len(counted):,}"
    return [f"{count}. Each counts as a further object, which lowers recall and AP", *problems, *places]


def _files(location: str, scenes: Sequence[Scene]) -> list[str]:
    """A folder's files of one kind. The images may lie among them."""
    files = storage.filesystem(location)
    if files.info(location)["type"] == "file":
        return [location]
    images, by_kind = {scene.source.location for scene in scenes}, defaultdict(list)
    found = files.find(location)
    found = map(files.unstrip_protocol, found) if storage.is_url(location) else found
    for file in without_outputs(sorted(found), location):
        name, suffix = storage.name_of(file).name.lower(), storage.suffix(file)
        if not (file in images or name[0] == "." or name in formats.NAME_FILES or name.endswith(".aux.xml")):
            by_kind["masks" if suffix in _MASKS else "layers" if suffix in _LAYERS else suffix].append(file)
    kinds = [kind for kind in (".xml", ".txt", ".json", "layers") if kind in by_kind]
    kinds = kinds or [".csv" if ".csv" in by_kind and "masks" not in by_kind else "masks"]
    if len(kinds) > 1:
        raise ValueError(f"it holds labels of several kinds ({', '.join(kinds)})")
    if kinds[0] not in by_kind:
        raise ValueError("it holds no labels")
    return by_kind[kinds[0]]


def _read(
    file: str, scenes: Sequence[Scene], names_in: Callable[[str], dict[int, str]], problems: list[str]
) -> Iterator[ImageLabels]:
    suffix = storage.suffix(file)
    if suffix == ".json" and (images := formats.read_coco(file)) is not None:
        yield from images
    elif suffix in {*_LAYERS, ".json"}:
        yield from formats.read_vector(file, scenes, problems)
    elif suffix in _MASKS:
        yield ImageLabels([file], mask=file)
    elif suffix == ".csv":
        yield from formats.read_points(file)
    elif suffix == ".xml":
        yield formats.read_voc(file)
    elif suffix == ".txt":
        yield formats.read_yolo(file, names_in(file.rpartition("/")[0]))
    else:
        raise ValueError(
            "give COCO .json, YOLO .txt, Pascal VOC .xml, a vector layer, a .csv of points or masks"
        )


def _placed(
    image: ImageLabels, number: int, scene: Scene, frame: Rect, title: str, file: str, problems: list[str]
) -> list[tuple]:
    """`frame` is where the labelled image, called `title`, lies in the scene."""
    bounds, size_xy = np.array(scene.header.bounds().within(frame)), (frame.width, frame.height)
    box = np.array(image.boxes, float).reshape(-1, 4) * (np.tile(size_xy, 2) if image.relative else 1)
    if not np.isfinite(box).all():
        raise ValueError("a box's coordinates must be numbers")
    if all(image.size_xy) and image.size_xy != size_xy:
        width, height = image.size_xy
        problems.append(f"{file} says that {title} is {width} x {height} px, and it is not")
    rows = []
    labelled = zip(box, image.classes, image.ignored or [False] * len(box), strict=True)
    for index, (whole, name, ignored) in enumerate(labelled):
        part = boxes.intersection(whole, bounds)
        what = f"{file}: the box {whole.round(1).tolist()}"
        if index in image.points:
            if (part != whole).any():
                problems.append(
                    f"{file}: the point {whole[:2].tolist()} lies outside {title}, and was left out"
                )
                continue
        elif not boxes.area(part):
            problems.append(f"{what} is empty or lies outside {title}, and was left out")
            continue
        if boxes.room(whole, bounds).min() < -_OVERHANG:
            problems.append(f"{what} lies partly outside {title}, and was cut to it")
        placed = (part + frame[:2] * 2) * np.tile(scene.zoom_xy, 2)
        if scene.reaches(shapely.points([boxes.centres(placed)]))[0]:
            rows.append((number, placed, " ".join(normalize("NFC", name).split()) or "object", ignored))
    return rows
