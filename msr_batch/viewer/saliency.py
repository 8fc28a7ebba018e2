"""Tiles of the window scores that a run stored, coloured by their rank."""

from functools import cached_property, lru_cache
from typing import Any

import cv2
import numpy as np

from msr_batch import storage
from msr_batch.errors import OutputError, explained
from msr_batch.grid import Rect
from msr_batch.output_folder.names import STORE
from msr_batch.report.colours import brightness, saliency_ramp
from msr_batch.report.result import Result
from msr_batch.scorers.ranking import Ranking, histogram
from msr_batch.stages.workspace import Copy
from msr_batch.viewer.sheet import TILE, Sheet, Tile

_SCORES = "scores/1/scores"
_SAMPLED_SCENES, _SAMPLED_CHUNKS = 8, 64  # in all, to rank scores by
_MOST_CELLS = 2**23  # that are read for one tile


class Saliency:
    def __init__(self, result: Result, sheet: Sheet) -> None:
        self._sheet, self._report, self._store = sheet, result.report, f"{result.location}/{STORE}"
        firsts = np.unique(sheet.sources.scenes, return_index=True)[1]
        self._entries = [sheet.sources.entries[first] for first in firsts]
        self._array = lru_cache(256)(self._open)
        stored = [scene for scene, entry in enumerate(self._entries) if entry.get("store")]
        self._sampled = stored[:: -(-len(stored) // _SAMPLED_SCENES) or 1]

    @property
    def exists(self) -> bool:
        return any(map(self._path, self._sampled))

    def tile(self, tile: Tile) -> np.ndarray:
        """RGBA."""
        image = np.zeros((TILE, TILE, 4), np.uint8)
        with explained(OutputError, f"cannot read the saliency in {self._store}"):
            for scene, part, place in self._sheet.parts(tile):
                if self._sheet.is_too_small(scene, tile.zoom):
                    continue
                if (scores := self._under(scene, part, 2.0**tile.zoom)) is not None:
                    image[place.yx] = self._colours[scores.view(np.uint16)]
        return image

    def _under(self, scene: int, part: Rect, scale: float) -> np.ndarray | None:
        """The best score under each pixel."""
        if (array := self._array(scene)) is None:
            return None
        stride_xy = self._report["settings"]["tile_size"] / np.array(array.chunks[::-1])
        cell_xy = stride_xy / self._entries[scene].get("zoom", 1) * scale
        cells = part.scale(*1 / cell_xy).clip(Rect(0, 0, *array.shape[::-1]))
        if not 0 < cells.area <= _MOST_CELLS:
            return None
        reach = np.ceil(1 / cell_xy).astype(int)
        best = cv2.dilate(np.nan_to_num(array[cells.yx], nan=-np.inf), np.ones(reach[::-1], np.uint8))
        for axis in (0, 1):
            under = (np.arange(part[axis], part[axis + 2]) + 0.5) // cell_xy[axis] - cells[axis]
            best = best.take(under.astype(int), 1 - axis, mode="clip")
        return _halves(best)

    @cached_property
    def _colours(self) -> np.ndarray:
        """For each float16."""
        counts = np.zeros(2**16, np.int64)
        for array in (each for each in map(self._array, self._sampled) if each is not None):
            chunks = list(Rect(0, 0, *array.shape[::-1]).split(*array.chunks[::-1]))
            chosen = np.random.default_rng(0).permutation(len(chunks))[
                : _SAMPLED_CHUNKS // len(self._sampled)
            ]
            counts += sum(histogram(_halves(array[chunks[number].yx])) for number in chosen)
        levels = brightness(Ranking.of(counts))
        return np.column_stack([saliency_ramp()[(levels * 255).astype(int)], 90 + 130 * levels]).astype(
            np.uint8
        )

    def _open(self, scene: int) -> Any:
        return Copy(self._store, path, ()).open("r")[_SCORES] if (path := self._path(scene)) else None

    def _path(self, scene: int) -> str | None:
        """Reports of 0.1.0 do not name the maps, which is no matter if their scorer stored only one."""
        entry, scorer = self._entries[scene], self._report["scorer"] or "msr"
        if not (path := entry.get("maps")) and (group := entry.get("store")):
            names = [each for each in storage.list_folder(f"{self._store}/{group}") if each[:-9] == scorer]
            path = f"{group}/{names[0]}" if len(names) == 1 else None
        return path if path and storage.exists(f"{self._store}/{path}/{_SCORES}/.zarray") else None


def _halves(scores: np.ndarray) -> np.ndarray:
    """As the run ranked them."""
    return scores.clip(-6e4, 6e4).astype(np.float16)
