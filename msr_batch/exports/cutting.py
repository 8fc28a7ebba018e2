"""Make an export's images in parallel: on the workers of a run, or else in threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import rasterio
from rasterio.session import DummySession
from tqdm import tqdm

from msr_batch import storage
from msr_batch.engine.records import Record
from msr_batch.engine.task import Task
from msr_batch.imagery.formats.gdal_raster import unplaced_is_fine
from msr_batch.imagery.reader import Reader
from msr_batch.imagery.scene import Scene
from msr_batch.imagery.sources.remote import BlockCache
from msr_batch.outputs.reopening import RunScenes
from msr_batch.stages.workspace import Job, Workspace

if TYPE_CHECKING:
    from msr_batch.engine.runner import Runner

_MOST_THREADS, _PIXELS_AT_ONCE, _GDAL_CACHE = 8, 2**26, 2**26


class Cut(NamedTuple):
    scene: int  # its number in `RunScenes`
    function: Callable[..., dict[str, bytes]]  # from a reader and the arguments to files, by name
    arguments: tuple[Any, ...]
    pixels: int = 0  # that it holds in memory, if those are many


Cutter = Callable[[RunScenes, Iterable[Cut], int, str], None]  # given about how many, and their folder


def on_workers(runner: Runner, job: Job) -> Cutter:
    numbers = {file.source.name: number for number, scene in enumerate(job.scenes) for file in scene.files}

    def cutter(scenes: RunScenes, cuts: Iterable[Cut], count: int, folder: str) -> None:
        tasks = (
            Task(cut_images, (numbers[scenes.entries[cut.scene][0]["source"]], cut), None) for cut in cuts
        )
        with runner.within(job) as own:
            for _, record in own.stream("exports", tasks, count):
                for name in (name for name in record if name[0] == "/"):
                    storage.write_bytes(folder + name, record[name].tobytes())

    return cutter


def cut_images(workspace: Workspace, scene: int, cut: Cut) -> Record:
    reader = workspace.octave(int(workspace.job.octaves.first_of(np.array(scene)))).reader
    files = cut.function(reader, *cut.arguments)
    return {f"/{name}": np.frombuffer(content, np.uint8) for name, content in files.items()}


def in_threads(scenes: RunScenes, cuts: Iterable[Cut], count: int, folder: str) -> None:
    readers: dict[int, Reader] = {}  # the last one of each thread

    def work(scene: Scene, cut: Cut) -> None:
        thread = threading.get_ident()
        if thread in readers and readers[thread].scene is not scene:
            readers.pop(thread).close()
        if thread not in readers:
            readers[thread] = scenes.reader(cut.scene, scene, cache)
        for name, content in cut.function(readers[thread], *cut.arguments).items():
            storage.write_bytes(f"{folder}/{name}", content)

    def close() -> None:
        for reader in readers.values():
            reader.close()

    threads, opened = min(os.cpu_count() or 1, _MOST_THREADS), lru_cache(4)(scenes.open)
    flying = deque[tuple[Future[None], int]]()
    with ExitStack() as stack:
        stack.enter_context(unplaced_is_fine())  # which each thread would otherwise undo under another
        stack.enter_context(rasterio.Env(session=DummySession(), GDAL_CACHEMAX=_GDAL_CACHE))
        cache = BlockCache(Path(stack.enter_context(TemporaryDirectory())))
        stack.callback(close)
        pool = stack.enter_context(ThreadPoolExecutor(threads))
        for cut in tqdm(cuts, "images", count, leave=False, disable=None, delay=2):
            while flying and (
                len(flying) >= 2 * threads or cut.pixels + sum(held for _, held in flying) > _PIXELS_AT_ONCE
            ):
                flying.popleft()[0].result()
            flying.append((pool.submit(work, opened(cut.scene), cut), cut.pixels))
        for future, _ in flying:
            future.result()
