"""Describe a section's search in plain values, which can be stored, and added up over a job."""

import dataclasses
from typing import Any

import numpy as np

from msr_batch.detections import boxes
from msr_batch.detections.files import Files
from msr_batch.scorers.profile import Profile
from msr_batch.search.audit import Verdict
from msr_batch.search.outcome import Outcome
from msr_batch.search.recall import LOWER_TAIL, stands_out
from msr_batch.search.state import Search
from msr_batch.sections.finished import Finished
from msr_batch.sections.witness import witnesses_of
from msr_batch.stages.map_store import group_of

ALL, OTHERS = "all", "others"  # beside the numbers of classes


def finish(search: Search, outcome: Outcome) -> Finished:
    audit_only = outcome.selection.audit_only if outcome.selection else outcome.shelf.sample[:0]
    return Finished(
        outcome.shelf,
        outcome.searched,
        audit_only,
        _facts(search, outcome),
        _files(search, outcome, audit_only),
        _profile(search).to_bytes(),
        witnesses_of(search),
    )


def _facts(search: Search, outcome: Outcome) -> dict[str, Any]:
    request, selection, plan, log = search.request, outcome.selection, _plan(search, outcome), search.log
    verdict = selection and selection.verdict
    return {
        "started": request.started,
        "exhaustive": not selection,
        "plan": plan,
        "notes": search.notes,
        "missing": verdict and _missing(verdict, outcome.shelf.by_class()),
        "audit": verdict and _audit(verdict, search.packing),
        "trace": search.trace,
        "scorer": outcome.scored.scorer.name if plan["skips"] else None,
        "cropping": search.cropping._asdict() if plan["skips"] and request.slicing.packs else None,
        "window_share": selection.window_share if selection else 1,
        "slices": len(search.slices),
        "everything": log.cost(search.slices.everything),
        "canvases": dict(log.canvases),
        "reused": log.reused and min(log.reused / log.cost(log.crops), 1),
        "canvas_fill": log.fill,
        "detector_ms": search.plan.detector_ms,
        "copy": search.plan.copy.precision if search.plan.copy else "exact",
        "fitted": bool(search.fitted),
    }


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


def _missing(verdict: Verdict, found: dict[int, int]) -> dict[str, tuple[float, ...]]:
    """For all objects, for each class that was seen, and for any other."""

    def of(label: int | None, share: float) -> tuple[float, ...]:
        sample = dataclasses.replace(
            verdict.sample,
            misses=verdict.audit.misses(len(verdict.sample.misses), label),
            drift=verdict.audit.drift.of_class(label),
        )
        return sample.missing(verdict.forecast_missing * share)

    total = sum(found.values())
    classes = {str(label): of(label, count / total) for label, count in found.items()}
    return {ALL: of(None, bool(total)), OTHERS: of(-1, 0), **classes}


def _audit(verdict: Verdict, packing: dict[str, int]) -> dict[str, Any]:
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
        "packing": packing,
    }


def _files(search: Search, outcome: Outcome, audit_only: np.ndarray) -> dict[int, list[dict[str, Any]]]:
    job, selection, count = search.request.job, outcome.selection, len(search.request.job.scenes)
    files, skipped = Files(job.scenes), search.skipped
    parts, holders = files.cut(outcome.searched)
    searched = np.bincount(holders, boxes.area(parts["box"]), len(files.all)).tolist()
    has_slices = np.bincount(search.slices.scenes, minlength=count) > 0
    missed, flagged = np.zeros(count, int), np.zeros(count, bool)
    if selection and selection.verdict:
        misses = selection.verdict.sample.misses
        missed = np.bincount(selection.audited_scenes, misses, count).astype(int)
        flagged = stands_out(selection.audited_scenes, misses > 0, count)
    # The audit counts by scene, and a mosaic's misses are shared out by where they lie.
    missed_in = np.bincount(files.holding(audit_only), minlength=len(files.all))

    def entry(number: int, index: int) -> dict[str, Any]:
        scene, copy = job.scenes[number], job.copies[number]
        frame = files.all[index].rect.scale(*scene.zoom_xy)
        misses = missed_in[index] if scene.tiles else missed[number]
        status = "searched" if has_slices[number] else "nothing to search"
        status = status if scene.area is None or scene.wanted(frame).area else "outside the area"
        return {
            "status": "unreadable" if number in skipped else status,
            "error": skipped.get(number),
            "share_searched": round(searched[index] / frame.area, 6),
            "audit_missed": int(misses),
            "flagged": bool(flagged[number] and misses),
            "maps": copy and group_of(copy, scene, outcome.scored.scorer).path,
        }

    return {n: [entry(n, index) for index in range(*files.firsts[n : n + 2])] for n in range(count)}


def _profile(search: Search) -> Profile:
    request = search.request
    settings = request.chosen.reusable()
    if settings.get("stretch") == "shared":  # so that later scenes get the very same
        settings["stretch"] = next(
            filter(None, (scene.view.stretch for scene in request.job.scenes)), "shared"
        )
    ranges = search.plan.copy and search.plan.copy.ranges
    calibration = {"detector": request.detector, "ranges": ranges} if ranges else None
    return Profile(settings=settings, fitted=search.fitted, calibration=calibration)
