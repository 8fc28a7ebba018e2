"""`report.html`: one file that opens offline."""

import heapq
import shlex
import shutil
import sysconfig
from functools import cache
from importlib.resources import files
from pathlib import PurePosixPath
from typing import Any

import jinja2
import numpy as np

from msr_batch.detections import shapes
from msr_batch.detections.sightings import DETECTION
from msr_batch.grid import Rect
from msr_batch.report import layers, words
from msr_batch.report.atlas import CHIP_SIDE
from msr_batch.report.colours import SALIENCY_COLOURS
from msr_batch.report.locating import Located, locate
from msr_batch.report.pictures import DIMMED, Chip, Pictures
from msr_batch.report.result import readable_files
from msr_batch.report.rings import rings_of

_MOST_ROWS = 500
_LONGEST_LABEL = 80
_CHIP_POINTS = 1000  # of an outline


def to_html(report: dict[str, Any], pictures: Pictures) -> str:
    atlas, drawn = pictures.atlas, pictures.drawn
    located, classes = locate(drawn, pictures.scenes), _classes(report, pictures)
    readable = readable_files(report)
    areas = [scene["width"] * scene["height"] for scene in readable]
    scales = [place.scale * min(pictures.scenes[n].zoom_xy) for n, place in atlas.places.items()]
    mapped = [each for each in classes if each["surest"] is not None]
    return _template().render(
        report,
        report=report,
        detector=PurePosixPath(report["settings"]["detector"]).name,
        subject=_subject(report),
        dates=sorted({scene["date"][:10] for scene in readable if scene["date"]}),
        pixels=sum(areas),
        share_searched=np.average([scene["share_searched"] for scene in readable], weights=areas),
        atlas=atlas,
        reduced=1 / min(scales, default=1),
        images=layers.images(pictures),
        vectors=layers.vectors(pictures, located, [each["number"] for each in mapped])
        | {"classes": [[each["name"], each["colour"]] for each in mapped]},
        drawn=len(drawn),
        located=located,
        classes=classes,
        galleries={
            name: [_chip(chip, pictures, located, classes) for chip in chips]
            for name, chips in pictures.galleries.items()
        },
        rows=_scene_rows(report["scenes"], pictures),
        times=_times(report),
        repeat=_from_any_folder(report, report["command"].removeprefix("msr-batch ")),
        view=_from_any_folder(report, shlex.join(["view", report["out"]])),
    )


def _subject(report: dict[str, Any]) -> str:
    first, others = report["scenes"][0]["source"], len(report["scenes"]) - 1
    name = words.tail(PurePosixPath(first).name or first, 100)
    return name + f" and {words.counted(others, 'more file')}" * bool(others)


def _classes(report: dict[str, Any], pictures: Pictures) -> list[dict[str, Any]]:
    """The commonest first, each with the surest of its detections on the map."""
    order = np.argsort(pictures.drawn["score"], kind="stable")
    surest = dict(zip(pictures.drawn["label"][order].tolist(), order.tolist(), strict=True))
    return [
        each
        | {
            "name": words.class_name(each["label"][:_LONGEST_LABEL]),
            "colour": pictures.colours[each["number"]],
            "surest": surest.get(each["number"]),
        }
        for each in sorted(report["classes"], key=lambda each: -each["detections"])
    ]


def _chip(chip: Chip, pictures: Pictures, located: Located, classes: list[dict[str, Any]]) -> dict[str, Any]:
    """Every chip's detection is among those that are drawn."""
    found, drawn = chip.detection[0], pictures.drawn
    same = (drawn["box"] == found["box"]).all(axis=1) & (drawn["scene"] == found["scene"])
    index = int(np.argmax(same & (drawn["label"] == found["label"])))
    rings = rings_of(
        chip.detection, np.array([CHIP_SIDE / max(chip.rect.width, chip.rect.height)]), _CHIP_POINTS
    ).split()
    dots = [ring for ring in rings if len(ring) == 1]
    if (keypoints := shapes.keypoints(chip.detection)[0]) is not None:
        dots += list(keypoints[keypoints[:, 2] >= shapes.SURE_KEYPOINT, None, :2])

    def path(rings: list[np.ndarray]) -> str:
        texts = (" ".join(f"{value:.1f}" for value in (ring - chip.rect[:2]).ravel()) for ring in rings)
        return "".join(f"M{text}h.01z" for text in texts)

    return {
        "index": index,
        "image": layers.data_url(chip.image),
        "rect": chip.rect,
        "paths": {"outline": path([ring for ring in rings if len(ring) > 1]), "outline dot": path(dots)},
        "class": next(each for each in classes if each["number"] == found["label"]),
        "score": found["score"],
        "place": located.in_words(index),
    }


def _scene_rows(rows: list[dict[str, Any]], pictures: Pictures) -> list[dict[str, Any]]:
    """Those that need attention, and then the richest. Each has its centre, and its frame on the map."""
    firsts = np.cumsum([0, *(len(scene.tiles) or 1 for scene in pictures.scenes)])
    chosen = heapq.nsmallest(
        _MOST_ROWS,
        range(len(rows)),
        key=lambda n: (not rows[n]["error"], not rows[n].get("flagged"), -rows[n]["detections"]),
    )
    listed: list[dict[str, Any]] = [rows[number] | {"frame": None} for number in chosen]
    read = [(number, row) for number, row in zip(chosen, listed, strict=True) if not row["error"]]
    frames = np.zeros(len(read), DETECTION)
    frames["scene"], frames["turned"] = np.searchsorted(firsts, [n for n, _ in read], "right") - 1, np.nan
    for frame, (_, row) in zip(frames, read, strict=True):
        x, y = row["offset"]
        frame["box"] = rect = Rect(x, y, x + row["width"], y + row["height"]).scale(*row["zoom"])
        if (place := pictures.atlas.places.get(int(frame["scene"]))) and (part := rect.clip(place.part)).area:
            row["frame"] = ",".join(map(str, place._replace(part=part).frame))
    centres = locate(frames, pictures.scenes)
    for index, (_, row) in enumerate(read):
        row["centre"] = centres.in_words(index) if np.isfinite(centres.lon_lat[index, 0]) else None
    return listed


def _times(report: dict[str, Any]) -> list[tuple[str, float, int | None]]:
    """They add up to the whole, also as they are rounded."""
    stages = {stage: round(seconds, 1) for stage, seconds in report["stage_seconds"].items()}
    rows = [
        (words.STAGES.get(name, name), each, report["canvases"].get(name)) for name, each in stages.items()
    ]
    rest = max(round(report["seconds"], 1) - sum(stages.values()), 0)
    return [*(row for row in rows if row[1] or row[2]), ("Starting, deciding and writing", rest, None)]


def _from_any_folder(report: dict[str, Any], arguments: str) -> str:
    """Names of files and of modules are from the run's folder, and its environment need not be active."""
    installed = not shutil.which("msr-batch") and shutil.which(
        "msr-batch", path=sysconfig.get_path("scripts")
    )
    command = f"{shlex.quote(installed or 'msr-batch')} {arguments}"
    return f"cd {shlex.quote(report['folder'])} && {command}" if report["folder"] else command


@cache
def _template() -> jinja2.Template:
    pages = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    pages.filters |= {"counted": words.counted, "duration": words.duration, "tail": words.tail}
    pages.filters |= {"recall": words.recall_in_words, "number": "{:,}".format, "percent": words.percent}
    page, style, script = (
        files("msr_batch.report").joinpath(f"page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    fixed = {"style": style, "script": script, "words": words, "ramp": SALIENCY_COLOURS, "dimmed": DIMMED}
    return pages.from_string(page, fixed)
