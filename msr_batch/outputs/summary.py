"""Gather what `report.json` says about a finished job, from the facts of its sections."""

import dataclasses
import shlex
import time
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np

import msr_batch
from msr_batch import storage
from msr_batch.detections.files import Files
from msr_batch.imagery.places.area_text import brief
from msr_batch.locations import shown
from msr_batch.min_scores import as_min_score
from msr_batch.options import as_list, flag
from msr_batch.report.result import FORMAT_VERSION
from msr_batch.report.words import counted
from msr_batch.request import Request
from msr_batch.search.recall import Recall
from msr_batch.sections.facts import ALL, OTHERS
from msr_batch.sections.searching import Searched

_UNKNOWN = dict.fromkeys(("estimate", "lower", "upper"))
_SOURCES_NAMED = 200  # in the command
_MOST_NOTES = 5  # of many sections' searches


def summarise(job: Searched, stage_seconds: Mapping[str, float]) -> dict[str, Any]:
    request, found, facts = job.request, len(job.shelf), [section.facts for section in job.sections]
    lead = max(facts, key=lambda each: (not each["exhaustive"], each["slices"]))
    slices, everything = (sum(each[name] for each in facts) for name in ("slices", "everything"))
    canvases, recall, scenes = (
        _added([each["canvases"] for each in facts]),
        _recall(job, found, ALL),
        _scenes(job),
    )
    total = found / recall["estimate"] if recall["estimate"] and found and len(facts) == 1 else None
    elapsed = time.time() - request.started
    overlap = max(sum(stage_seconds.values()) / elapsed, 1)  # where sections were searched side by side
    return {
        "version": FORMAT_VERSION,
        "msr_batch": msr_batch.__version__,
        "detections": found,
        "started": datetime.fromtimestamp(request.started).astimezone().isoformat(timespec="seconds"),
        "seconds": elapsed,
        "detector_share": round(sum(canvases.values()) / (everything or 1), 9),
        "recall": recall | {"target": request.settings.target_recall},
        "exhaustive": lead["exhaustive"],
        "plan": lead["plan"],
        "sections": len(facts),
        "notes": [
            *job.notes,
            *_notes(facts),
            *_reused(job),
            *_scene_notes(scenes),
            *request.left_out.notes(),
        ],
        "left_out": request.left_out.counts(),
        "classes": [
            each | {"recall": _recall(job, each["detections"], str(each["number"]))}
            for each in classes_of(job)
        ],
        "labels": {str(number): name for number, name in request.labels.items()},
        "audit": _audit([each["audit"] for each in facts if each["audit"]]),
        "curve": [[work / everything, min(count / total, 1)] for work, count in lead["trace"]]
        if lead["plan"]["skips"] and total
        else [],
        "scorer": lead["scorer"],
        "cropping": lead["cropping"],
        "window_share": sum(each["window_share"] * each["slices"] for each in facts) / slices
        if slices
        else 1,
        "slices": slices,
        "canvases": {stage: round(count) for stage, count in canvases.items()},
        "canvas_fill": lead["canvas_fill"],
        "stage_seconds": {stage: seconds / overlap for stage, seconds in stage_seconds.items()},
        "command": _command(request, _measured(request, facts)),
        "folder": request.folder,
        "out": storage.legible(shown(request.settings.out)),
        "settings": _plain(request, request.settings.model_dump(exclude={"sources", "out", "scheduler"}))
        | {
            "min_score": _min_score(request),
            "detector_ms": lead["detector_ms"],
            "profile": _plain(request, request.typed.given()).get("profile"),
        },
        "scenes": scenes,
    }


def _min_score(request: Request) -> float | str:
    usual, by_class = request.rules.min_score
    return as_min_score([usual, *(f"{request.labels.get(n, n)}={score}" for n, score in by_class)])


def classes_of(job: Searched) -> list[dict[str, Any]]:
    """Also those that were searched for and not found."""
    labels = job.request.labels
    every = dict.fromkeys(job.request.call.classes or labels, 0) | job.shelf.by_class()
    return [
        {"number": number, "label": labels.get(number, str(number)), "detections": count}
        for number, count in sorted(every.items())
    ]


def _added(counts: list[dict[str, Any]]) -> dict[str, Any]:
    names = dict.fromkeys(name for each in counts for name in each)
    return {name: sum(each.get(name, 0) for each in counts) for name in names}


def _recall(job: Searched, found: int, kind: str) -> dict[str, Any]:
    """Each section's bounds are added up, which errs on the safe side."""
    checked = [section for section in job.sections if not section.facts["exhaustive"]]
    if checked and not (all(section.facts["missing"] for section in checked) and (found or kind == ALL)):
        return dict(_UNKNOWN)
    missing = np.zeros(3)
    for section in checked:
        likely, most, fewest = section.facts["missing"].get(kind, section.facts["missing"][OTHERS])
        # Where scenes have left the job, the misses may have gone with them, or stayed.
        missing += likely * section.share_kept, most, fewest * (section.share_kept == 1)
    return dataclasses.asdict(Recall.of(found, missing.tolist()))


def _audit(audits: list[dict[str, Any]]) -> dict[str, Any] | None:
    if not audits:
        return None
    return _added([each | {"packing": 0} for each in audits]) | {
        "would_notice_places": max(each["would_notice_places"] for each in audits),
        "packing": _added([each["packing"] for each in audits]),
    }


def _notes(facts: list[dict[str, Any]]) -> list[str]:
    notes = Counter(note for each in facts for note in dict.fromkeys(each["notes"]))
    said = [
        f"{'in some of the scenes, ' * (count < len(facts))}{note}" for note, count in notes.most_common()
    ]
    return said[: _MOST_NOTES if len(facts) > 1 else None]


def _reused(job: Searched) -> list[str]:
    if scenes := len(job.reused):
        return [f"the results of an earlier run in this folder were reused for {counted(scenes, 'scene')}"]
    share = np.mean([section.facts["reused"] for section in job.sections])
    return [f"{share:.0%} of the detector's work was reused from an earlier run in this folder"] * bool(share)


def _plain(request: Request, values: dict[str, Any]) -> dict[str, Any]:
    """As JSON holds them, with no secrets."""

    def plain(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return list(map(plain, value))
        return shown(value) if isinstance(value, str) else value

    return {name: plain(value) for name, value in (values | {"detector": request.typed.detector}).items()}


def _measured(request: Request, facts: list[dict[str, Any]]) -> dict[str, Any]:
    """The settings that spare a repeat of this run its clocks, where its sections agree on them."""
    planned = [each for each in facts if each["detector_ms"]]
    values = {"detector_ms": {each["detector_ms"] for each in planned}}
    values["precision"] = {each["copy"] for each in planned if request.is_open}
    return {name: min(value) for name, value in values.items() if len(value) == 1}


def _command(request: Request, measured: dict[str, Any]) -> str:
    given = _plain(request, request.typed.given() | measured)
    sources, words = given.pop("sources"), []
    for name, value in given.items():
        if name in ("aoi", "exclude"):
            words += [word for area in as_list(value) for word in (flag(name), brief(area))]
        elif value is not False and name != "quiet":
            text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
            words += [flag(name)] if value is True else [flag(name), text]
    return shlex.join(
        ["msr-batch", "run", *(sources if len(sources) <= _SOURCES_NAMED else ["SOURCE..."]), *words]
    )


def _scenes(searched: Searched) -> list[dict[str, Any]]:
    job, counts = searched.request.job, searched.shelf.counts
    files = Files(job.scenes)
    detections = np.bincount(files.firsts[counts["scene"]] + counts["file"], counts["count"], len(files.all))
    outcomes = {number: own for section in searched.sections for number, own in section.scenes.items()}
    entries = list[dict[str, Any]]()
    for number, (scene, copy) in enumerate(zip(job.scenes, job.copies, strict=True)):
        georeference = scene.header.georeference
        shared = {
            "mosaic": scene.name if scene.tiles else None,
            "bands": [band + 1 for band in scene.view.bands],
            "stretch": scene.view.stretch and list(scene.view.stretch),
            "scaling": [list(pair) for pair in scene.view.scaling] or None,
            "nodata": scene.nodata,
            "zoom": list(scene.zoom_xy),
            "georeferenced": georeference is not None,
            "rpc_height": georeference and georeference.height,
            "store": copy and copy.path,
        }
        for file, outcome in zip(scene.files, outcomes[number], strict=True):
            own = {
                "files": [shown(part) for part in file.source.parts],
                "date": file.source.date,
                "offset": list(file.corner_xy),
                "width": file.header.width,
                "height": file.header.height,
            }
            count = int(detections[len(entries)])
            entries.append({"source": file.source.name, "detections": count, **outcome, **own, **shared})
    unopened = searched.request.unopened.items()
    return entries + [
        {"source": name, "status": "unreadable", "error": why, "detections": 0} for name, why in unopened
    ]


def _scene_notes(scenes: list[dict[str, Any]]) -> list[str]:
    kinds = {
        "could not be read and {} not searched": [each for each in scenes if each["status"] == "unreadable"],
        "may lack more objects than the other scenes, going by the check": [
            each for each in scenes if each.get("flagged")
        ],
    }
    return [
        f"{chosen[0]['source']}{f' and {len(chosen) - 1} more' * (len(chosen) > 1)} "
        f"{words.format('were' if len(chosen) > 1 else 'was')}; see scenes.csv"
        for words, chosen in kinds.items()
        if chosen
    ]
