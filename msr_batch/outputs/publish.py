"""Write a run's files."""

from typing import Any

import numpy as np

from msr_batch import storage
from msr_batch.config import ExportSettings
from msr_batch.engine.runner import Runner
from msr_batch.errors import OutputError, SettingsError, explained
from msr_batch.output_folder.manifest import Manifest
from msr_batch.output_folder.names import DETECTIONS, EXPORTS, FOLDERS, RUN, STORE
from msr_batch.output_folder.replacing import replacing
from msr_batch.report.pictures import Pictures
from msr_batch.report.result import Result
from msr_batch.request import Request
from msr_batch.sections.dividing import narrowed
from msr_batch.sections.searching import Searched
from msr_batch.stages.pyramids import build_pyramids

_SCENE_COLUMNS = ("source", "status", "detections", "share_searched", "audit_missed", "flagged", "error")


def publish(job: Searched, held: np.ndarray, pictures: Pictures, runner: Runner) -> Result:
    """`held` are the detections, or a sample if they are too many to hold."""
    from msr_batch.detections.formats import write_table
    from msr_batch.detections.parquet import write_detections, write_searched
    from msr_batch.outputs.parts import write_parts
    from msr_batch.outputs.summary import summarise
    from msr_batch.report.page import to_html

    request, out, scenes = job.request, job.request.job.out, job.request.job.scenes
    with explained(OutputError, f"cannot write to {out}"):
        # Also those of an earlier run or export, which would otherwise be stale.
        manifest, asked = Manifest.read(out), request.settings.format
        earlier = set(manifest.outputs) & set(present := storage.list_folder(out))
        formats = {
            name: {} if name in asked else manifest.exports.get(name, {})
            for name, file in EXPORTS.items()
            if name in asked or file in earlier
        }
        Manifest.remember(out, formats)
        if formats.keys() & FOLDERS and job.reused:  # their pixels may have been removed from the store
            with runner.within(reused := narrowed(request, job.reused).job) as own:
                build_pyramids(own, reused)
        with replacing(out, [*RUN, *map(EXPORTS.__getitem__, formats)]) as new:
            if job.shelf.is_large:
                write_parts(new.folder / DETECTIONS, job, runner)
            else:
                write_detections(f"{new.folder}/{DETECTIONS}", held, scenes, request.labels)
            write_searched(f"{new.folder}/searched.parquet", job.rects, scenes)
            richest = max(job.sections, key=lambda each: (each.facts["fitted"], len(each.shelf)))
            (new.folder / "profile").write_bytes(richest.profile)
            report = summarise(job, runner.seconds)
            draft = Result(request.settings.out, report, str(new.folder))
            rows = ([scene.get(name) for name in _SCENE_COLUMNS] for scene in report["scenes"])
            write_table(new.folder / "scenes.csv", _SCENE_COLUMNS, rows)
            report["notes"] += _export(draft, formats, request, runner) if formats else []
            exported = [file for file in EXPORTS.values() if (new.folder / file).exists()]
            report["files"] = [*RUN, *exported, *[STORE] * (STORE in present)]
            (new.folder / "overview.jpg").write_bytes(pictures.overview())
            report["notes"] += new.notes()
            page = to_html(report, pictures)
            (new.folder / "report.html").write_bytes(page.encode())
            (new.folder / "report.json").write_bytes(draft.to_json().encode())
    return Result(request.settings.out, report, out)


def _export(draft: Result, formats: dict[str, dict[str, Any]], request: Request, runner: Runner) -> list[str]:
    """Each format with its settings. Gives notes."""
    from msr_batch.exports.chosen import Chosen
    from msr_batch.exports.cutting import on_workers
    from msr_batch.exports.writing import write_format
    from msr_batch.reviews.verdicts import read_verdicts

    job, notes = request.job, []
    verdicts, cutter = read_verdicts(job.out), on_workers(runner, job)
    for name, settings in formats.items():
        try:
            chosen = Chosen(draft, ExportSettings.parse(format=name, **settings), verdicts)
            write_format(name, f"{draft.location}/{EXPORTS[name]}", chosen, cutter)
        except SettingsError as error:
            if name in request.settings.format:
                raise
            notes.append(f"the earlier {EXPORTS[name]} is gone, since it cannot be written again: {error}")
    return notes
