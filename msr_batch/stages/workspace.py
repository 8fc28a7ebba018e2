"""What a job's tasks share on one worker: its description, the open scenes and the loaded detector."""

import os
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import cv2
from rasterio.env import set_gdal_config
from threadpoolctl import threadpool_limits

from msr_batch import storage
from msr_batch.detectors.protocol import CanvasDetector, Detector, Recipe
from msr_batch.digest import digest
from msr_batch.engine.records import Records
from msr_batch.grid import Octaves
from msr_batch.imagery.reader import OctaveReader, Reader
from msr_batch.imagery.scene import Scene
from msr_batch.imagery.sources.remote import BlockCache
from msr_batch.imagery.sources.source import is_gdal_name
from msr_batch.imagery.values.fill import Fill

if TYPE_CHECKING:
    import zarr

    from msr_batch.imagery.levels.pyramid import Pyramid

_OPEN_SCENES, _VARIANTS = 4, 4
_GDAL_CACHE = 192 * 2**20


@dataclass(frozen=True)
class Copy:
    """Where a scene's pyramid is kept, and which of its levels."""

    store: str
    path: str
    levels: tuple[int, ...]

    def open(self, mode: Literal["r", "a"] = "a") -> zarr.Group:
        import zarr  # slow to import, and the driver needs none of it

        options = storage.storage_options(self.store)
        # Format 2, because a user's QGIS may have GDAL 3.10 or older, which cannot read format 3.
        return zarr.open_group(self.store, path=self.path, mode=mode, zarr_format=2, storage_options=options)


@dataclass(frozen=True)
class FastCopy:
    """The model in a lower precision."""

    precision: str
    ranges: tuple[tuple[float, ...], ...] | None  # of its tensors, for int8
    record: str  # of the task that made it, which holds the model's export if it needed one


@dataclass(frozen=True)
class Job:
    out: str
    tile_size: int
    scenes: tuple[Scene, ...]
    copies: tuple[Copy | None, ...]
    octaves: Octaves
    recipe: Recipe | None = None
    resource: str | None = None  # that a worker needs to run the detector

    @cached_property
    def _identities(self) -> list[str]:
        return [scene.identity for scene in self.scenes]

    def pixels_digest(self, octaves: Iterable[int] | None = None) -> str:
        """Of these octaves alone, so that a changed scene spoils only the records of tasks that read it."""
        chosen = (
            self.octaves if octaves is None else [self.octaves[number] for number in sorted(set(octaves))]
        )
        return digest([(self._identities[octave.scene], octave) for octave in chosen])

    def inputs(self) -> Iterator[str]:
        for source in (file.source for scene in self.scenes for file in scene.files):
            if not (source.is_zarr and storage.is_http(source.location)):  # a web server has no folders
                yield from (part for part in source.parts if not is_gdal_name(part))

    @contextmanager
    def workspace(self, scratch: Path) -> Iterator[Workspace]:
        if "GDAL_CACHEMAX" not in os.environ:
            set_gdal_config("GDAL_CACHEMAX", _GDAL_CACHE)
        threads = cv2.getNumThreads()
        cv2.setNumThreads(1)  # Dask runs a task on each core already
        try:
            with threadpool_limits(1, user_api="blas"):
                yield Workspace(self, BlockCache(scratch))
        finally:
            cv2.setNumThreads(threads)


class Workspace:
    def __init__(self, job: Job, cache: BlockCache | None = None, whole: Workspace | None = None) -> None:
        self.job, self._cache, self._whole = job, cache, whole
        self.records = Records(job.out)
        self._readers: dict[int, OrderedDict[tuple[int, tuple[int, ...]], Reader]] = {}
        self._fills: dict[int, tuple[Fill, ...] | None] = {}  # of scenes that are no longer open
        self.pyramid = lru_cache(_OPEN_SCENES)(self._open_pyramid)
        self.array = lru_cache(_OPEN_SCENES)(lambda group, path: group.open()[path])
        self._detector: Detector | None = None
        self._loading = threading.Lock()
        self.variant = lru_cache(_VARIANTS)(self._variant)

    def within(self, job: Job) -> Workspace:
        """For other scenes, with the same detector."""
        return Workspace(job, self._cache, self)

    @property
    def detector(self) -> Detector:
        if self._whole:
            return self._whole.detector
        with self._loading:
            if self._detector is None:
                assert self.job.recipe is not None
                self._detector = self.job.recipe.load()
            return self._detector

    def _variant(self, copy: FastCopy | None, size_xy: tuple[int, int]) -> CanvasDetector:
        exact = self.detector
        assert isinstance(exact, CanvasDetector) and self.job.recipe
        if copy and copy.precision == "float16":
            return exact.in_float16().resized(size_xy)
        if not (copy and find_spec("openvino")):  # which a worker of another kind may lack
            return exact if size_xy == exact.size_xy else exact.resized(size_xy)
        model = self.job.recipe.copied(exact, self.records.load(copy.record)["_exported"].tobytes())
        return model.fast_copy(size_xy, copy.ranges)

    def check_detector(self) -> None:
        """The client has loaded it too, but not on a GPU."""
        if self.job.recipe and self.job.recipe.options.device != "cpu":
            self.detector  # noqa: B018

    def _open_pyramid(self, scene: int) -> Pyramid:
        from msr_batch.imagery.levels.pyramid import Pyramid

        copy = self.job.copies[scene]
        assert copy is not None
        return Pyramid(copy.open(), partial=self.job.scenes[scene].is_partial)

    def reader(self, scene: int, copied: tuple[int, ...]) -> Reader:
        """This thread's reader, which takes the `copied` levels from the pyramid."""
        readers = self._readers.setdefault(threading.get_ident(), OrderedDict())
        key = scene, copied
        if key not in readers:
            described = self.job.scenes[scene]
            if (fills := self._fills.get(scene)) is not None:
                described = described.viewed(fills=fills)
            readers[key] = Reader.open(
                described, self.pyramid(scene) if copied else None, copied, self._cache
            )
            if len(readers) > _OPEN_SCENES:
                (number, _), oldest = readers.popitem(last=False)
                self._fills[number] = oldest.known_fills
                oldest.close()
        readers.move_to_end(key)
        return readers[key]

    def octave(self, number: int) -> OctaveReader:
        """For use once the pyramids are written."""
        octave = self.job.octaves[number]
        copy = self.job.copies[octave.scene]
        return OctaveReader(self.reader(octave.scene, copy.levels if copy else ()), octave)
