"""Gather what `report.json` says about a finished job."""

import dataclasses
import time
from typing import Any

import numpy as np

import msr_batch
from msr_batch.errors import without_secrets
from msr_batch.job.search import Search
from msr_batch.job.strategy import Outcome
from msr_batch.selection.control import Verdict
from msr_batch.selection.recall import EXACT, LOWER_TAIL

FORMAT_VERSION = 1
_UNKNOWN = dict.fromkeys(("estimate", "lower", "upper"))


def summarise(search: Search, outcome: Outcome) -> dict[str, Any]:
    request, found = search.request, outcome.findings.detections
    verdict = outcome.verdict
    labels, counts = np.unique(found["label"], return_counts=True)
    per_scene = np.bincount(found["scene"], minlength=len(request.job.scenes)).tolist()
    assert request.job.recipe is not None
    return {
        "version": FORMAT_VERSION,
        "msr_batch": msr_batch.__version__,
        "detections": len(found),
        "seconds": time.perf_counter() - request.started,
        "detector_share": sum(search.canvases.values()) / outcome.slices if outcome.slices else 0.0,
        "recall": _recall(outcome, len(found), None) | {"target": request.settings.target_recall},
        "exhaustive": outcome.exhaustive,
        "notes": outcome.notes + _cheap_detector(search, outcome),
        "classes": [
            {
                "label": request.labels.get(label, str(label)),
                "detections": count,
                "recall": _recall(outcome, count, label),
            }
            for label, count in zip(labels.tolist(), counts.tolist(), strict=True)
        ],
        "audit": _audit(verdict) | {"packing": outcome.packing} if verdict else None,
        "scorer": outcome.scorer,
        "cropping": outcome.cropping and outcome.cropping._asdict(),
        "window_share": outcome.window_share,
        "slices": outcome.slices,
        "canvases": dict(search.canvases),
        "canvas_fill": search.fill,
        "stage_seconds": dict(search.runner.seconds),
        "settings": request.settings.model_dump(
            exclude={"sources", "detector", "out", "profile", "scheduler"}
        )
        | {"detector": without_secrets(request.job.recipe.name), "min_score": request.rules.min_score}
        | {"profile": request.settings.profile and without_secrets(request.settings.profile)},
        "scenes": [
            {
                "source": scene.name,
                "width": scene.header.width,
                "height": scene.header.height,
                "bands": [band + 1 for band in scene.view.bands],
                "stretch": scene.view.stretch and list(scene.view.stretch),
                "georeferenced": scene.header.georeference is not None,
                "store": copy and copy.path,
                "detections": count,
            }
            for scene, copy, count in zip(request.job.scenes, request.job.copies, per_scene, strict=True)
        ],
    }


def _recall(outcome: Outcome, found: int, label: int | None) -> dict[str, Any]:
    if outcome.exhaustive:
        return dataclasses.asdict(EXACT)
    if not (verdict := outcome.verdict):
        return dict(_UNKNOWN)
    sample = dataclasses.replace(
        verdict.sample, misses=verdict.audit.misses(len(verdict.sample.misses), label)
    )
    expected = verdict.forecast_missing * found / max(len(outcome.findings.detections), 1)
    return dataclasses.asdict(sample.recall(found, expected))


def _audit(verdict: Verdict) -> dict[str, Any]:
    sample = verdict.sample
    return {
        "slices": len(sample.misses),
        "drawn_from": sample.population,
        "objects": len(verdict.audit.ranks),
        "missed": int(sample.misses.sum()),
        "most_still_missing": round(sample.most_missing(LOWER_TAIL)),
        "would_notice_places": sample.places_caught(),
    }


def _cheap_detector(search: Search, outcome: Outcome) -> list[str]:
    """Clocks serve this remark only, and decide nothing."""
    work, canvases = search.runner.work, sum(search.canvases.values())
    if outcome.exhaustive or not canvases:
        return []
    saved = sum(work[stage] for stage in search.canvases) / canvases * (outcome.slices - canvases)
    spent = work["fitting"] + work["scoring"] + work["planning"]
    if spent <= saved:
        return []
    costs = f"selecting took {spent:.1f} s of work and saved this detector {max(saved, 0):.1f} s"
    return [f"{costs}, so --recall 1 is quicker"]
