"""Write a run's files, and its detections in further formats."""

import dataclasses
import re
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

from msr_batch import storage
from msr_batch.config import ResultOptions, SceneOptions
from msr_batch.errors import OutputError, SettingsError, explained
from msr_batch.imagery.chips import chip_png
from msr_batch.imagery.finding import find_sources
from msr_batch.imagery.reader import Reader
from msr_batch.imagery.scene import Scene, describe
from msr_batch.imagery.source import Source
from msr_batch.job.ledger import claim, claimed
from msr_batch.report.names import EXPORTS
from msr_batch.report.result import Result

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from msr_batch.job.search import Search
    from msr_batch.job.strategy import Outcome
    from msr_batch.report.atlas import Pictures

_SCENE_COLUMNS = ("source", "status", "detections", "share_searched", "audit_missed", "flagged", "error")
_CHIP = re.compile(r"\d{7,}\.png")


def publish(search: "Search", outcome: "Outcome", pictures: "Pictures") -> Result:
    from msr_batch.detections.formats import write_table
    from msr_batch.detections.parquet import write_detections, write_searched
    from msr_batch.job.summary import profile_of, summarise
    from msr_batch.report.page import to_html

    request, out, scenes = search.request, search.job.out, search.job.scenes
    with explained(OutputError, f"cannot write to {out}"):
        # The report goes first and comes back last, so that one never stands beside another run's detections.
        storage.remove(f"{out}/report.json")
        write_detections(f"{out}/detections.parquet", outcome.detections, scenes, request.labels)
        write_searched(f"{out}/searched.parquet", outcome.searched, scenes)
        storage.write_bytes(f"{out}/profile", profile_of(request, outcome).to_bytes())
        result = Result(request.settings.out, summarise(search, outcome), out)
        with storage.writing(f"{out}/scenes.csv") as path:
            write_table(
                path,
                _SCENE_COLUMNS,
                ([scene.get(name) for name in _SCENE_COLUMNS] for scene in result.report["scenes"]),
            )
        # Also those of an earlier run or export, which would otherwise be stale.
        earlier = set(claimed(out)) & set(storage.list_folder(out))
        formats = [
            name for name, file in EXPORTS.items() if name in request.settings.format or file in earlier
        ]
        _export(result, {name: f"{out}/{EXPORTS[name]}" for name in formats}, scenes)
        storage.write_bytes(f"{out}/overview.jpg", pictures.overview(outcome.detections, outcome.searched))
        page = to_html(result.report, pictures, outcome.detections, outcome.searched, request.labels)
        storage.write_bytes(f"{out}/report.html", page.encode())
        storage.write_bytes(f"{out}/report.json", result.to_json().encode())
    return result


def export_results(result: Result, formats: Any, target: Any) -> list[str]:
    names: list[str] = [name for name in ResultOptions.parse(format=formats).format if name != "parquet"]
    if not names or (target and len(names) > 1):
        raise SettingsError(f"give {'one' if target else 'a'} --format of {', '.join(EXPORTS)}")
    if target:
        if storage.exists(location := storage.absolute(target)):
            raise OutputError(f"{target} exists; choose another --out")
        locations = {names[0]: location}
    else:
        claim(result.location, [EXPORTS[name] for name in names])
        locations = {name: f"{result.location}/{EXPORTS[name]}" for name in names}
    with explained(OutputError, f"cannot write {', '.join(locations.values())}"):
        _export(result, locations, _scenes_again(result) if "chips" in names else ())
    return [str(target)] if target else [f"{result.out}/{EXPORTS[name]}" for name in names]


def _export(result: Result, locations: dict[str, str], scenes: Sequence[Scene]) -> None:
    if not locations:
        return
    from msr_batch.detections.formats import WRITERS

    layer = result.to_geodataframe()
    for name, location in locations.items():
        if name == "chips":
            _write_chips(location, layer, scenes)
            continue
        with storage.writing(location) as path:
            WRITERS[name](path, layer, result.report["scenes"])


def _write_chips(folder: str, layer: "GeoDataFrame", scenes: Sequence[Scene]) -> None:
    """Each is named after its row in the detections."""
    from msr_batch.detections.formats import boxes_of, write_table

    names, by_name = [f"{row:07}.png" for row in range(len(layer))], {scene.name: scene for scene in scenes}
    for stale in set(filter(_CHIP.fullmatch, storage.list_folder(folder))) - set(names):
        storage.remove(f"{folder}/{stale}")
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
        options = SceneOptions.parse(bands=entry["bands"], stretch=entry["stretch"])
        scenes.append(describe(dataclasses.replace(source, name=entry["source"]), options))
    return scenes
