"""Run the tasks of one stage after another, with progress and a bound on those in flight."""

import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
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

_BAR = "{desc:<12}{percentage:3.0f}% {bar:30} {elapsed} gone, {remaining} left"


class Runner:
    def __init__(self, client: Client, plugin: str, quiet: bool) -> None:
        self._client, self._plugin, self._quiet = client, plugin, quiet
        self.seconds: dict[str, float] = Counter()  # type: ignore[assignment]

    def run(self, stage: str, tasks: Iterable[Task], total: float | None = None) -> list[Record]:
        """The records, in the order of the tasks. Give the `total` of their sizes if they are made lazily."""
        if total is None:
            tasks = list(tasks)
            total = sum(task.size for task in tasks)
        started = time.perf_counter()
        on_screen = sys.stderr.isatty()
        with tqdm(
            desc=stage,
            total=total,
            bar_format=_BAR,
            leave=not on_screen,
            disable=self._quiet or not total,
            mininterval=0.2 if on_screen else 10,
            delay=0 if on_screen else 1,
            smoothing=0,
        ) as progress:
            records = dict(self._finished(iter(enumerate(tasks)), progress))
        self.seconds[stage] += time.perf_counter() - started
        return [records[index] for index in range(len(records))]

    def _finished(self, waiting: Iterator[tuple[int, Task]], progress: tqdm) -> Iterator[tuple[int, Record]]:
        flying: dict[Future, tuple[int, float]] = {}
        arrivals: Any = as_completed(loop=self._client.loop)
        unreadable: SourceError | None = None
        limit, counted_at = 0, -float("inf")
        try:
            while True:
                if time.monotonic() - counted_at > 5:  # workers come and go
                    limit, counted_at = 2 * sum(self._client.nthreads().values()) + 2, time.monotonic()
                for index, task in islice(waiting, max(limit - len(flying), 0)):
                    key = f"{task.function.__name__}-{self._plugin[-12:]}{time.monotonic_ns():x}{index}"
                    future = self._client.submit(_Call(self._plugin, task), key=key)
                    flying[future] = index, task.size
                    arrivals.add(future)
                if not flying:
                    break
                future = next(arrivals)
                index, size = flying.pop(future)
                try:
                    yield index, future.result()
                except SourceError as error:
                    unreadable = unreadable or error  # the rest goes on, so that its work is saved
                except KilledWorker:
                    raise MsrBatchError(f"workers keep dying during {progress.desc}; is memory short?") from None
                progress.update(min(size, progress.total - progress.n))
        finally:
            for future in flying:
                future.release()
        if unreadable:
            raise unreadable
        progress.update(progress.total - progress.n)


class _Call:
    """Hides a task from Dask, which would otherwise search it for keys and rebuild its dataclasses."""

    def __init__(self, plugin: str, task: Task) -> None:
        self._plugin, self._task = plugin, task

    def __call__(self) -> Record:
        plugin: Any = get_worker().plugins[self._plugin]
        return self._task.run(plugin.workspace)


@contextmanager
def running(job: Job, client: Client, quiet: bool) -> Iterator[Runner]:
    plugin = JobPlugin(job)
    client.register_plugin(plugin)
    try:
        yield Runner(client, plugin.name, quiet)
    finally:
        with suppress(OSError):  # if the scheduler is gone, so is the plugin
            client.unregister_worker_plugin(plugin.name)
