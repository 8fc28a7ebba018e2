"""The names of a detector's classes: its own, or those of `--names`."""

import unicodedata
from collections.abc import Mapping
from functools import lru_cache

from msr_batch import storage
from msr_batch.detectors.protocol import Detector, numbered
from msr_batch.errors import SettingsError, explained
from msr_batch.options import suggestion

_FILES = (".txt", ".names", ".labels", ".yaml", ".yml")
_UNREAD = (".json", ".csv", ".pbtxt", ".xml")  # which would otherwise be taken for the name of a class
# The 80 classes of COCO (Lin et al., 2014), as Ultralytics spells them.
COCO = tuple(
    name.replace("_", " ")
    for name in """person bicycle car motorcycle airplane bus train truck boat traffic_light fire_hydrant
    stop_sign parking_meter bench bird cat dog horse sheep cow elephant bear zebra giraffe backpack umbrella
    handbag tie suitcase frisbee skis snowboard sports_ball kite baseball_bat baseball_glove skateboard
    surfboard tennis_racket bottle wine_glass cup fork knife spoon bowl banana apple sandwich orange broccoli
    carrot hot_dog pizza donut cake chair couch potted_plant bed dining_table toilet tv laptop mouse remote
    keyboard cell_phone microwave oven toaster sink refrigerator book clock vase scissors teddy_bear
    hair_drier toothbrush""".split()  # noqa: SIM905
)
_COCO_IDS = tuple(n for n in range(1, 91) if n not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83))


def names_from(given: tuple[str, ...]) -> tuple[str, ...]:
    """In the order of their numbers. A number that has no name stands for itself."""
    names = numbered(given)
    if len(given) == 1 and given[0].lower() in ("coco", "coco91"):
        names = numbered(COCO) if given[0].lower() == "coco" else dict(zip(_COCO_IDS, COCO, strict=True))
    elif len(given) == 1 and storage.suffix(given[0]) in _UNREAD:
        raise SettingsError(
            f"--names {given[0]}: give a .txt or .names file of one name a line, or a data.yaml"
        )
    elif len(given) == 1 and storage.suffix(given[0]) in _FILES:
        with explained(SettingsError, f"cannot read the class names in {given[0]}", given[0]):
            if not (names := read_names(storage.absolute(given[0]))):
                raise ValueError("it holds none")
    return tuple(" ".join(names.get(number, "").split()) or str(number) for number in range(max(names) + 1))


def read_names(file: str) -> dict[int, str]:
    """From a name on each line, or from the `names` of a YAML file."""
    import yaml

    text = storage.read_bytes(file).decode("utf-8-sig")
    if storage.suffix(file) not in (".yaml", ".yml"):
        return numbered(filter(None, map(str.strip, text.splitlines())))
    document = yaml.load(text, yaml.BaseLoader) or {}
    names = document.get("names", ()) if isinstance(document, dict) else document
    if isinstance(names, str):
        raise ValueError("`names` must be a list, or give a name for each number")
    return numbered(names)


def labels_of(detector: Detector, names: tuple[str, ...] | None) -> dict[int, str]:
    if not names:
        return dict(detector.labels)
    count = detector.class_count or len(detector.labels)
    if names == COCO and (count == 91 or detector.counts_from_one):
        return dict(zip(_COCO_IDS, COCO, strict=True))
    labels = {number: name for number, name in enumerate(names) if name != str(number)}
    if count and count not in (len(names), len(labels)):
        raise SettingsError(f"--names gives {len(names)} names, and the model has {count} classes")
    return labels


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """The same in any letter case, with any kind of space, and however an accent is stored."""
    seen = (each for each in unicodedata.normalize("NFKC", name) if unicodedata.category(each) != "Cf")
    return " ".join("".join(seen).casefold().split())


def numbers_of(name: str, labels: Mapping[int, str], flag: str) -> list[int]:
    """The classes that the user means by a name or a number."""
    if numbers := [number for number, label in labels.items() if folded(label) == folded(name)]:
        return numbers
    if name.isdecimal() and (not labels or int(name) in labels):
        return [int(name)]
    known = list(labels.values())
    listing = (
        f"its classes are {', '.join(known):.300}" if known else "its classes have only numbers; see --names"
    )
    raise SettingsError(
        f"{flag}: the detector has no class {name}{suggestion(name, known) or f'; {listing}'}"
    )
