"""`msr-batch export`: write a finished run's detections in further formats, with no new detection."""

import logging
from typing import Any

from msr_batch import storage
from msr_batch.config import ExportSettings
from msr_batch.errors import OutputError, SettingsError, explained
from msr_batch.exports.chosen import Chosen
from msr_batch.exports.writing import write_format
from msr_batch.locations import shown
from msr_batch.options import flag
from msr_batch.output_folder.manifest import Manifest, claim, refuse_existing
from msr_batch.output_folder.names import EXPORTS
from msr_batch.output_folder.replacing import replacing
from msr_batch.report.result import Result
from msr_batch.reviews.verdicts import read_verdicts

_ONLY_FOR = {"input_size": "yolo", "labels": "coco-results"}


def export_results(result: Result, format: Any, out: Any, **values: Any) -> list[str]:
    settings = ExportSettings.parse(format=format, out=out, **values)
    names: list[str] = [name for name in dict.fromkeys(settings.format) if settings.out or name in EXPORTS]
    if not names or (settings.out and len(names) > 1):
        raise SettingsError(
            "--out takes one --format" if names else "--format parquet needs --out, for a new file"
        )
    for setting, name in _ONLY_FOR.items():
        if getattr(settings, setting) and name not in names:
            raise SettingsError(f"{flag(setting)} goes with --format {name}")
    chosen = Chosen(result, settings, () if settings.no_reviews else read_verdicts(result.location))
    notes = chosen.notes()
    with explained(OutputError, f"cannot write {settings.out or 'to ' + result.out}"):
        if settings.out:
            refuse_existing([settings.out])
            write_format(names[0], storage.absolute(settings.out), chosen)
        else:
            notes += _write_beside(result.location, names, chosen)
    for note in notes:
        logging.getLogger("msr_batch").warning("Note: %s.", note)
    return [settings.out] if settings.out else [f"{result.out}/{EXPORTS[name]}" for name in names]


def _write_beside(out: str, names: list[str], chosen: Chosen) -> list[str]:
    """Gives notes. The settings are remembered, for when a later run writes these files again."""
    files, settings = [EXPORTS[name] for name in names], chosen.settings
    claim(out, files)
    with replacing(out, files) as new:
        for name in names:
            write_format(name, f"{new.folder}/{EXPORTS[name]}", chosen)
        notes = new.notes()
    given = settings.model_dump(exclude_defaults=True, exclude={"format", "labels"})
    if settings.labels:
        given["labels"] = shown(storage.absolute(settings.labels))
    Manifest.remember(out, dict.fromkeys(names, given))
    return notes
