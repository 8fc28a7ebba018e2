"""Write a finished run's detections in further formats."""

import dataclasses
import logging
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

from msr_batch import storage
from msr_batch.config import ResultOptions
from msr_batch.detections.chips import chip_png
from msr_batch.errors import OutputError, SettingsError, explained
from msr_batch.imagery.finding import find_sources
from msr_batch.imagery.reader import Reader
from msr_batch.imagery.scene import Scene, describe_again
from msr_batch.imagery.source import Source
from msr_batch.outputs.claiming import claim, refuse_existing
from msr_batch.outputs.replacing import replacing
from msr_batch.report.names import EXPORTS
from msr_batch.report.result import Result

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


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


def write_formats(result: Result, locations: dict[str, str], scenes: Sequence[Scene]) -> None:
    if not locations:
        return
    from msr_batch.detections.formats import WRITERS

    layer = result.to_geodataframe()
    for name, location in locations.items():
        if name == "chips":
            _write_chips(location, layer, scenes)
            continue
        with storage.writing(location) as path:
            WRITERS[name](path, layer, result.report)


def _write_chips(folder: str, layer: "GeoDataFrame", scenes: Sequence[Scene]) -> None:
    """Each is named after its row in the detections."""
    from msr_batch.detections.formats import boxes_of, write_table

    names, by_name = [f"{row:07}.png" for row in range(len(layer))], {scene.name: scene for scene in scenes}
    for source, rows in layer.groupby("source", sort=False):
        with closing(Reader.open(by_name[source])) as reader:
            for row, box in zip(rows.index, boxes_of(rows), strict=True):
                storage.write_bytes(f"{folder}/{names[row]}", chip_png(reader, box))
    with storage.writing(f"{folder}/index.csv") as path:
        columns = ["source", "label", "score"]
        write_table(path, ["file", *columns], zip(names, *(layer[name] for name in columns), strict=True))


def _scenes_again(result: Result) -> list[Scene]:
    """Those with detections, as the run saw them."""
    scenes = []
    for entry in (entry for entry in result.report["scenes"] if entry["detections"]):
        parts = tuple(entry["files"])
        source = Source("", parts, tuple(map(str, parts))) if len(parts) > 1 else find_sources(parts)[0]
        scenes.append(describe_again(dataclasses.replace(source, name=entry["source"]), entry))
    return scenes
