"""Gather what `report.json` and the profile say about a finished job."""

import dataclasses
import shlex
import time
from datetime import datetime
from typing import Any

import numpy as np

import msr_batch
from msr_batch import storage
from msr_batch.detections import boxes
from msr_batch.detections.files import Files
from msr_batch.imagery.places.area_text import brief
from msr_batch.locations import shown
from msr_batch.min_scores import as_min_score
from msr_batch.options import as_list, flag
from msr_batch.report.result import FORMAT_VERSION
from msr_batch.request import Request
from msr_batch.scorers.profile import Profile
from msr_batch.search.outcome import Outcome, Selection
from msr_batch.search.recall import EXACT, LOWER_TAIL, stands_out
from msr_batch.search.state import Search
from msr_batch.stages.map_store import group_of

_UNKNOWN = dict.fromkeys(("estimate", "lower", "upper"))
_SOURCES_NAMED = 200  # in the command


def summarise(search: Search, outcome: Outcome) -> dict[str, Any]:
    request, found, selection = search.request, outcome.detections, outcome.selection
    everything = search.log.cost(search.slices.everything) or 1
    recall = _recall(outcome, len(found), None)
    total = len(found) / recall["estimate"] if recall["estimate"] and len(found) else None
    scenes, skips = _scenes(search, outcome), _plan(search, outcome)["skips"]
    return {
        "version": FORMAT_VERSION,
        "msr_batch": msr_batch.__version__,
        "detections": len(found),
        "started": datetime.fromtimestamp(request.started).astimezone().isoformat(timespec="seconds"),
        "seconds": time.time() - request.started,
        "detector_share": round(search.log.work / everything, 9),
        "recall": recall | {"target": request.settings.target_recall},
        "exhaustive": not selection,
        "plan": _plan(search, outcome),
        "notes": search.notes + _reused(search) + _scene_notes(scenes) + request.left_out.notes(),
        "left_out": request.left_out.counts(),
        "classes": [
            each | {"recall": _recall(outcome, each["detections"], each["number"])}
            for each in classes_of(request, found)
        ],
        "labels": {str(number): name for number, name in request.labels.items()},
        "audit": selection and _audit(search, selection),
        "curve": [[work / everything, min(count / total, 1)] for work, count in search.trace]
        if skips and total
        else [],
        "scorer": outcome.scored.scorer.name if skips else None,
        "cropping": search.cropping._asdict() if skips and request.slicing.packs else None,
        "window_share": selection.window_share if selection else 1,
        "slices": len(search.slices),
        "canvases": {stage: round(count) for stage, count in search.log.canvases.items()},
        "canvas_fill": search.log.fill,
        "stage_seconds": dict(search.runner.seconds),
        "command": _command(request, _measured(search)),
        "folder": request.folder,
        "out": storage.legible(shown(request.settings.out)),
        "settings": _plain(request, request.settings.model_dump(exclude={"sources", "out", "scheduler"}))
        | {
            "min_score": _min_score(request),
            "detector_ms": search.plan.detector_ms,
            "profile": _plain(request, request.typed.given()).get("profile"),
        },
        "scenes": scenes,
    }


def _min_score(request: Request) -> float | str:
    usual, by_class = request.rules.min_score
    return as_min_score([usual, *(f"{request.labels.get(n, n)}={score}" for n, score in by_class)])


def classes_of(request: Request, found: np.ndarray) -> list[dict[str, Any]]:
    """Also those that were searched for and not found."""
    numbers, counts = (each.tolist() for each in np.unique(found["label"], return_counts=True))
    every = dict.fromkeys(request.call.classes or request.labels, 0) | dict(zip(numbers, counts, strict=True))
    return [
        {"number": number, "label": request.labels.get(number, str(number)), "detections": count}
        for number, count in sorted(every.items())
    ]


def profile_of(search: Search) -> Profile:
    request = search.request
    settings = request.chosen.reusable()
    if settings.get("stretch") == "shared":  # so that later scenes get the very same
        settings["stretch"] = next(
            filter(None, (scene.view.stretch for scene in request.job.scenes)), "shared"
        )
    ranges = search.plan.copy and search.plan.copy.ranges
    calibration = {"detector": request.detector, "ranges": ranges} if ranges else None
    return Profile(settings=settings, fitted=search.fitted, calibration=calibration)


def _plain(request: Request, values: dict[str, Any]) -> dict[str, Any]:
    """As JSON holds them, with no secrets."""
    assert request.job.recipe is not None

    def plain(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return list(map(plain, value))
        return shown(value) if isinstance(value, str) else value

    detector = request.typed.detector if isinstance(request.typed.detector, str) else request.job.recipe.name
    return {name: plain(value) for name, value in (values | {"detector": detector}).items()}


def _plan(search: Search, outcome: Outcome) -> dict[str, Any]:
    plan, shortcut = search.plan, outcome.selection is not None
    skips = shortcut and (plan.selects or not plan.grids)
    grid = plan.grids[0] if shortcut and not skips else search.request.rules.grid
    return {
        "precision": plan.copy.precision if shortcut and plan.copy else "exact",
        "skips": skips,
        "thin": grid != search.request.rules.grid,
        "input_size": list(grid.size_xy),
        "overlap": grid.overlap,
        "score_shift": round(search.log.lift, 3) if shortcut else 0,
    }


def _measured(search: Search) -> dict[str, Any]:
    """The settings that spare a repeat of this run its clocks."""
    plan = search.plan
    if not plan.detector_ms:
        return {}
    precision = {"precision": plan.copy.precision if plan.copy else "exact"}
    return {"detector_ms": plan.detector_ms} | (precision if search.request.is_open else {})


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


def _scenes(search: Search, outcome: Outcome) -> list[dict[str, Any]]:
    job, selection, count = search.request.job, outcome.selection, len(search.request.job.scenes)
    files = Files(job.scenes)
    detections = np.bincount(files.holding(outcome.detections), minlength=len(files.all)).tolist()
    parts, holders = files.cut(outcome.searched)
    searched = np.bincount(holders, boxes.area(parts["box"]), len(files.all)).tolist()
    has_slices = np.bincount(search.slices.scenes, minlength=count) > 0
    missed, flagged = np.zeros(count, int), np.zeros(count, bool)
    if selection and selection.verdict:
        misses = selection.verdict.sample.misses
        missed = np.bincount(selection.audited_scenes, misses, count).astype(int)
        flagged = stands_out(selection.audited_scenes, misses > 0, count)
    # The audit counts by scene, and a mosaic's misses are shared out by where they lie.
    audit_only = selection.audit_only if selection else outcome.detections[:0]
    missed_in = np.bincount(files.holding(audit_only), minlength=len(files.all))
    entries = []
    for index, file in enumerate(files.all):
        number = int(np.searchsorted(files.firsts, index, "right")) - 1
        scene, copy = job.scenes[number], job.copies[number]
        frame, misses = file.rect.scale(*scene.zoom_xy), missed_in[index] if scene.tiles else missed[number]
        status = "searched" if has_slices[number] else "nothing to search"
        status = status if scene.area is None or scene.wanted(frame).area else "outside the area"
        georeference = scene.header.georeference
        entries.append(
            {
                "source": file.source.name,
                "status": "unreadable" if number in search.scores.skipped else status,
                "error": search.scores.skipped.get(number),
                "detections": detections[index],
                "share_searched": round(searched[index] / frame.area, 6),
                "audit_missed": int(misses),
                "flagged": bool(flagged[number] and misses),
                "files": [shown(part) for part in file.source.parts],
                "date": file.source.date,
                "mosaic": scene.name if scene.tiles else None,
                "offset": list(file.corner_xy),
                "width": file.header.width,
                "height": file.header.height,
                "bands": [band + 1 for band in scene.view.bands],
                "stretch": scene.view.stretch and list(scene.view.stretch),
                "scaling": [list(pair) for pair in scene.view.scaling] or None,
                "nodata": scene.nodata,
                "zoom": list(scene.zoom_xy),
                "georeferenced": georeference is not None,
                "rpc_height": georeference and georeference.height,
                "store": copy and copy.path,
                "maps": copy and group_of(copy, scene, outcome.scored.scorer).path,
            }
        )
    unopened = search.request.unopened.items()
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


def _recall(outcome: Outcome, found: int, label: int | None) -> dict[str, Any]:
    if not outcome.selection:
        return dataclasses.asdict(EXACT)
    if not (verdict := outcome.selection.verdict) or not (found or label is None):
        return dict(_UNKNOWN)
    sample = dataclasses.replace(
        verdict.sample,
        misses=verdict.audit.misses(len(verdict.sample.misses), label),
        drift=verdict.audit.drift.of_class(label),
    )
    return dataclasses.asdict(
        sample.recall(found, verdict.forecast_missing * found / max(len(outcome.detections), 1))
    )


def _audit(search: Search, selection: Selection) -> dict[str, Any] | None:
    if not (verdict := selection.verdict):
        return None
    sample = verdict.sample
    return {
        "slices": len(sample.misses),
        "drawn_from": sample.population,
        "objects": len(verdict.audit.labels),
        "missed": int(sample.misses.sum()),
        "skipped": int(verdict.audit.skipped.sum()),
        "weak_lost": round(sample.drift.likely()),
        "most_still_missing": round(sample.most_missing(LOWER_TAIL)),
        "would_notice_places": sample.places_caught(),
        "packing": search.packing,
    }


def _reused(search: Search) -> list[str]:
    share = search.log.reused and min(search.log.reused / search.log.cost(search.log.crops), 1)
    return [f"{share:.0%} of the detector's work was reused from an earlier run in this folder"] * bool(share)
