"""Tiles of the scenes' own pixels, and where a pixel lies on the ground."""

import dataclasses
import threading
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from msr_batch.errors import MsrBatchError, SourceError, explained
from msr_batch.grid import Rect
from msr_batch.imagery.places.georeference import Georeference
from msr_batch.imagery.reader import Reader
from msr_batch.imagery.scene import Scene
from msr_batch.imagery.sources.remote import BlockCache
from msr_batch.outputs.reopening import RunScenes
from msr_batch.report.result import Result
from msr_batch.viewer.sheet import TILE, Sheet, Tile

_BACKGROUND, _NOT_SHOWN, _FAILED = (14, 18, 24), (58, 66, 78), (110, 36, 44)
_MOST_PIXELS = 2**27  # that are read for one scene's part of a tile
_SCENES_KEPT = 1024


class Imagery:
    """For use from several threads."""

    def __init__(self, result: Result, sheet: Sheet) -> None:
        self._sheet, self._scenes = sheet, RunScenes(result)
        self._folder = TemporaryDirectory(prefix="msr-batch-view-")
        self._cache = BlockCache(Path(self._folder.name))
        self._described = lru_cache(_SCENES_KEPT)(self._describe)
        self._locks = defaultdict[int, threading.Lock](threading.Lock)
        self._readers: dict[int, tuple[int, Reader]] = {}  # by thread
        self.problems: dict[int, str] = {}  # by scene
        self._too_costly: set[tuple[int, int]] = set()  # scenes and zooms

    def tile(self, tile: Tile) -> tuple[np.ndarray, bool]:
        """RGB, and whether all of it could be read."""
        pixels, is_sound = np.full((TILE, TILE, 3), _BACKGROUND, np.uint8), True
        for scene, part, place in self._sheet.parts(tile):
            try:
                pixels[place.yx] = self._read(scene, -tile.zoom, part)
            except MsrBatchError as error:
                self.problems[scene], pixels[place.yx], is_sound = str(error), _FAILED, False
        return pixels, is_sound

    def is_unshown(self, scene: int, zoom: int) -> bool:
        return self._sheet.is_too_small(scene, zoom) or (scene, zoom) in self._too_costly

    def georeference(self, scene: int) -> Georeference | None:
        return self._scene(scene).header.georeference

    def close(self) -> None:
        for _, reader in self._readers.values():
            reader.close()
        self._folder.cleanup()

    def _read(self, scene: int, level: int, rect: Rect) -> np.ndarray:
        if self._sheet.is_too_small(scene, -level):
            return np.array(_NOT_SHOWN)
        reader = self._reader(scene)
        stored = max(each for each in reader.levels if each <= level)
        if rect.area * 4 ** (level - stored) > _MOST_PIXELS:
            self._too_costly.add((scene, -level))
            return np.array(_NOT_SHOWN)
        patch = reader.read(0.5**level, rect.clip(reader.scene.header.bounds(level)))
        if patch.cover is None:
            return patch.pixels
        return cv2.copyTo(patch.pixels, patch.cover, np.full_like(patch.pixels, _BACKGROUND))

    def _reader(self, scene: int) -> Reader:
        """One for each thread, since a reader keeps up to 64 MB."""
        thread = threading.get_ident()
        if thread not in self._readers or self._readers[thread][0] != scene:
            with explained(SourceError, f"cannot open {self._sheet.sources.scene_names[scene]}"):
                reader = self._scenes.reader(scene, self._scene(scene), self._cache)
            if thread in self._readers:
                self._readers[thread][1].close()
            self._readers[thread] = scene, reader
        return self._readers[thread][1]

    def _scene(self, number: int) -> Scene:
        with self._locks[number]:
            return self._described(number)

    def _describe(self, number: int) -> Scene:
        """In the source's pixels, as the detections are."""
        with explained(SourceError, f"cannot open {self._sheet.sources.scene_names[number]}"):
            scene = self._scenes.open(number)
            if scene.header.bounds() != self._sheet.scene_rect(number):
                raise ValueError("its size has changed since the run")
        return dataclasses.replace(scene, zoom_xy=(1, 1))
