"""`msr-batch export`: write a finished run's detections in further formats."""

import dataclasses
import logging
from collections import defaultdict
from typing import Any

from msr_batch import storage
from msr_batch.config import ResultOptions
from msr_batch.errors import OutputError, SettingsError, explained
from msr_batch.imagery.scene import Scene, describe_again
from msr_batch.imagery.sources.finding import find_sources
from msr_batch.imagery.sources.source import Source
from msr_batch.output_folder.manifest import claim, refuse_existing
from msr_batch.output_folder.names import EXPORTS
from msr_batch.output_folder.replacing import replacing
from msr_batch.outputs.exports import write_formats
from msr_batch.report.result import Result


def export_results(result: Result, formats: Any, target: Any) -> list[str]:
    names: list[str] = [name for name in ResultOptions.parse(format=formats).format if name != "parquet"]
    if not names or (target and len(names) > 1):
        raise SettingsError(f"give {'one' if target else 'a'} --format of {', '.join(EXPORTS)}")
    files = [EXPORTS[name] for name in names]
    if target:
        refuse_existing([str(target)])
    else:
        claim(result.location, files)
    with explained(OutputError, f"cannot write {target or 'to ' + result.out}"):
        scenes = _scenes_again(result) if "chips" in names else ()
        if target:
            write_formats(result, {names[0]: storage.absolute(target)}, scenes)
            return [str(target)]
        with replacing(result.location, files) as new:
            write_formats(result, {name: f"{new.folder}/{EXPORTS[name]}" for name in names}, scenes)
            notes = new.notes()
    for note in notes:
        logging.getLogger("msr_batch").warning("Note: %s.", note)
    return [f"{result.out}/{file}" for file in files]


def _scenes_again(result: Result) -> list[Scene]:
    """Those with detections, as the run saw them."""
    images = defaultdict(list)
    for entry in (entry for entry in result.report["scenes"] if entry["status"] != "unreadable"):
        images[entry.get("mosaic") or entry["source"]].append(entry)
    return [
        describe_again(list(map(_source_again, entries)), entries)
        for entries in images.values()
        if any(entry["detections"] for entry in entries)
    ]


def _source_again(entry: dict[str, Any]) -> Source:
    parts = tuple(entry["files"])
    source = Source("", parts, tuple(map(str, parts))) if len(parts) > 1 else find_sources(parts)[0]
    return dataclasses.replace(source, name=entry["source"])
