"""Run the tasks of one stage after another, with progress and a bound on those in flight."""

import sys
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

from distributed import Client, Future, KilledWorker, as_completed, get_worker
from tqdm import tqdm

from msr_batch.errors import MsrBatchError, SourceError
from msr_batch.job.cluster import JobPlugin
from msr_batch.job.records import Record
from msr_batch.job.task import Task
from msr_batch.job.workspace import Job

_BAR = "{desc:<14}{percentage:3.0f}% {bar:30} {elapsed} gone, {remaining} left"


class Runner:
    def __init__(self, client: Client, plugin: str, quiet: bool) -> None:
        self._client, self._plugin, self._quiet = client, plugin, quiet
        self._background: Future | None = None
        self._threads, self._counted_at = 0, -float("inf")
        self.seconds = defaultdict[str, float](float)  # that the job waited for each stage
        self.work = defaultdict[str, float](float)  # seconds that its tasks took, on all workers

    def run(self, stage: str, tasks: Iterable[Task], total: float | None = None) -> list[Record]:
        """The records, in the order of the tasks. Give the `total` of their sizes if they are made lazily."""
        if total is None:
            tasks = list(tasks)
            total = sum(task.size for task in tasks)
        if not total:
            return []
        with self._progress(stage, total) as progress:
            records = dict(self._finished(stage, enumerate(tasks), progress))
        return [records[index] for index in range(len(records))]

    def start(self, stage: str, task: Task) -> Callable[[], Record]:
        """Run one long task beside the stages that follow. Gives a function that waits for its record."""
        future = self._background = self._submit(task)

        def wait() -> Record:
            with self._progress(stage, 1) as progress:
                record = self._record(stage, future)
                progress.update()
            return record

        return wait

    @contextmanager
    def _progress(self, stage: str, total: float) -> Iterator[tqdm]:
        started, on_screen = time.perf_counter(), sys.stderr.isatty()
        with tqdm(
            desc=stage,
            total=total,
            bar_format=_BAR,
            leave=not on_screen,
            disable=self._quiet,
            mininterval=0.2 if on_screen else 10,
            delay=0.3 if on_screen else 2,
            smoothing=0,
        ) as progress:
            yield progress
        self.seconds[stage] += time.perf_counter() - started

    def _finished(
        self, stage: str, waiting: Iterator[tuple[int, Task]], progress: tqdm
    ) -> Iterator[tuple[int, Record]]:
        flying: dict[Future, tuple[int, float]] = {}
        arrivals: Any = as_completed(loop=self._client.loop)
        unreadable: SourceError | None = None
        left = progress.total
        try:
            while True:
                for index, task in islice(waiting, max(self._most_in_flight() - len(flying), 0)):
                    future = self._submit(task)
                    flying[future] = index, task.size
                    arrivals.add(future)
                if not flying:
                    break
                future = next(arrivals)
                index, size = flying.pop(future)
                try:
                    yield index, self._record(stage, future)
                except SourceError as error:
                    unreadable = unreadable or error  # the rest goes on, so that its work is saved
                progress.update(min(size, left))
                left -= min(size, left)
        finally:
            for future in flying:
                future.release()
        if unreadable:
            raise unreadable

    def _most_in_flight(self) -> int:
        if time.monotonic() - self._counted_at > 5:  # workers come and go
            self._threads, self._counted_at = sum(self._client.nthreads().values()), time.monotonic()
        if self._background is not None and not self._background.done():
            return max(self._threads - 1, 1)  # one more would wait behind the long task
        return max(2 * self._threads, 2)

    def _submit(self, task: Task) -> Future:
        return self._client.submit(
            _Call(self._plugin, task), key=f"{task.function.__name__}-{uuid.uuid4().hex}"
        )

    def _record(self, stage: str, future: Future) -> Record:
        try:
            record = future.result()
        except KilledWorker:
            raise MsrBatchError(f"workers keep dying during {stage}; is memory short?") from None
        if isinstance(record, MsrBatchError):
            raise record
        self.work[stage] += float(record["seconds"])
        return record


class _Call:
    """Hides a task from Dask, which would otherwise search it for keys and rebuild its dataclasses."""

    def __init__(self, plugin: str, task: Task) -> None:
        self._plugin, self._task = plugin, task

    def __call__(self) -> Record | MsrBatchError:
        plugin: Any = get_worker().plugins[self._plugin]
        try:
            return self._task.run(plugin.workspace)
        except MsrBatchError as error:
            return type(error)(str(error))  # raised, Dask would log it, and its cause may not pickle


@contextmanager
def running(job: Job, client: Client, quiet: bool) -> Iterator[Runner]:
    plugin = JobPlugin(job)
    client.register_plugin(plugin)
    try:
        yield Runner(client, plugin.name, quiet)
    finally:
        with suppress(OSError):  # if the scheduler is gone, so is the plugin
            client.unregister_worker_plugin(plugin.name)
