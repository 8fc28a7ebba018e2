"""A finished run's scenes, opened again as the run saw them."""

import dataclasses
import re
from collections import Counter, defaultdict
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from msr_batch import storage
from msr_batch.errors import SourceError
from msr_batch.imagery.describing import describe_again
from msr_batch.imagery.reader import Reader
from msr_batch.imagery.scene import Scene
from msr_batch.imagery.sources.finding import find_sources
from msr_batch.imagery.sources.remote import BlockCache
from msr_batch.imagery.sources.source import Source
from msr_batch.output_folder.names import STORE
from msr_batch.report.result import Result
from msr_batch.stages.workspace import Copy

Entry = dict[str, Any]  # one of the `scenes` in report.json, which is a file


class RunScenes:
    """Those that could be read. A mosaic is one. None is opened until it is asked for."""

    def __init__(self, result: Result) -> None:
        images = defaultdict[str, list[Entry]](list)
        for entry in result.report["scenes"]:
            if entry["status"] != "unreadable":
                images[entry.get("mosaic") or entry["source"]].append(entry)
        self.names, self.entries = list(images), list(images.values())
        # For each `source`, its scene's number and its corner in that scene.
        self.places: dict[str, tuple[int, tuple[int, int]]] = {
            entry["source"]: (number, tuple(entry.get("offset", (0, 0))))
            for number, entries in enumerate(self.entries)
            for entry in entries
        }
        self._store = f"{result.location}/{STORE}"
        self._has_area = any(result.report["settings"].get(name) for name in ("aoi", "exclude"))

    def __len__(self) -> int:
        return len(self.entries)

    @cached_property
    def extents_xy(self) -> np.ndarray:
        """In the sources' pixels."""
        extents = np.zeros((len(self), 2), int)
        for entry in chain(*self.entries):
            number, corner = self.places[entry["source"]]
            extents[number] = np.maximum(extents[number], np.add(corner, (entry["width"], entry["height"])))
        return extents

    @cached_property
    def zooms_xy(self) -> np.ndarray:
        return np.reshape([entries[0].get("zoom", (1, 1)) for entries in self.entries], (-1, 2))

    def stems(self) -> list[str]:
        """To name files by. No two are alike, in any letter case."""
        names = (storage.name_of(entries[0]["source"]).stem for entries in self.entries)
        stems = [re.sub(r"[^\w-]+", "_", name).encode()[:120].decode(errors="ignore") for name in names]
        uses = Counter(map(str.casefold, stems))
        return [stem if uses[stem.casefold()] == 1 else f"{stem}.{n}" for n, stem in enumerate(stems, 1)]

    def open(self, number: int) -> Scene:
        entries = self.entries[number]
        scene = describe_again(list(map(_source, entries)), entries)
        for file, entry in zip(scene.files, entries, strict=True):
            if (file.header.width, file.header.height) != (entry["width"], entry["height"]):
                raise SourceError(f"{entry['source']} has changed its size since the run; run again")
        header, height = scene.header, entries[0].get("rpc_height")
        if header.georeference and height is not None:
            georeference = dataclasses.replace(header.georeference, height=height)
            header = dataclasses.replace(header, georeference=georeference)
        return dataclasses.replace(scene, header=header, zoom_xy=tuple(self.zooms_xy[number].tolist()))

    def reader(self, number: int, scene: Scene | None = None, cache: BlockCache | None = None) -> Reader:
        """With the run's pyramid if it is still there, which covers only what was near --aoi."""
        from msr_batch.imagery.levels.pyramid import Pyramid

        scene, path = scene or self.open(number), self.entries[number][0].get("store")
        if not (path and storage.exists(f"{self._store}/{path}/.zattrs")):
            return Reader.open(scene, cache=cache)
        pyramid = Pyramid(Copy(self._store, path, ()).open("r"), self._has_area or scene.is_partial)
        return Reader.open(scene, pyramid, pyramid.header.levels, cache)


def _source(entry: Entry) -> Source:
    parts = tuple(entry["files"])
    source = Source("", parts, tuple(map(str, parts))) if len(parts) > 1 else find_sources(parts)[0]
    return dataclasses.replace(source, name=entry["source"])
