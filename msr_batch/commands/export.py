"""`msr-batch export`: write a finished run's detections in further formats."""

import logging
from typing import Any

from msr_batch import storage
from msr_batch.config import ResultOptions
from msr_batch.errors import OutputError, SettingsError, explained
from msr_batch.imagery.scene import Scene
from msr_batch.output_folder.manifest import claim, refuse_existing
from msr_batch.output_folder.names import EXPORTS
from msr_batch.output_folder.replacing import replacing
from msr_batch.outputs.exports import write_formats
from msr_batch.outputs.reopening import RunScenes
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
    scenes = RunScenes(result)
    return [scenes.open(n) for n, files in enumerate(scenes.entries) if any(f["detections"] for f in files)]
