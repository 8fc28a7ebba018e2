"""Run the tasks of one stage after another, with progress and a bound on those in flight."""

import queue
import sys
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from itertools import islice

from distributed import Client, Future, KilledWorker
from tqdm import tqdm

from msr_batch import storage
from msr_batch.engine.cluster import Workers, check_versions
from msr_batch.engine.records import Finished, Record
from msr_batch.engine.task import Task
from msr_batch.engine.worker import Call, WorkerJob, WorkerSetup, check_worker
from msr_batch.errors import ClusterError, MsrBatchError, OutputError, SourceError, TakenOver, explained

_BAR = "{desc:<14}{percentage:3.0f}% {bar:30} {elapsed} gone, {remaining} left"
_HOPELESS = 200  # reads that fail in a row
_SHARE_OF_RESOURCE = 0.5  # so that one task reads while another runs the detector
Watch = Callable[[str, float], None]


class Runner:
    def __init__(
        self, client: Client, setup: WorkerSetup, workers: Workers, quiet: bool, watch: Watch
    ) -> None:
        self._client, self._setup, self._quiet, self._watch = client, setup, quiet, watch
        self.workers = workers
        self._background: Future | None = None
        self.seconds = defaultdict[str, float](float)  # that the job waited for each stage
        self.work = defaultdict[str, float](float)  # seconds that its tasks took, on all workers
        self.unreadable: dict[str, str] = {}  # why, for the location of each source that has failed

    def run(self, stage: str, tasks: Iterable[Task], total: float | None = None) -> list[Record]:
        """The records, in the order of the tasks. Give the `total` of their sizes if they are made lazily."""
        records = dict(self.stream(stage, tasks, total))
        return [records[index] for index in range(len(records))]

    def stream(self, stage: str, tasks: Iterable[Task], total: float | None = None) -> Finished:
        if total is None:
            tasks = list(tasks)
            total = sum(task.size for task in tasks)
        if total:
            with self._progress(stage, total) as progress:
                yield from self._finished(stage, enumerate(tasks), progress)

    def start(self, stage: str, task: Task) -> Callable[[], Record]:
        """Run one long task beside the stages that follow. Gives a function that waits for its record."""
        arrivals = queue.SimpleQueue[Future]()
        self._background = future = self._submit(task, arrivals)

        def wait() -> Record:
            with self._progress(stage, 1) as progress:
                self._next(stage, arrivals, 0)
                progress.update()
            return self._record(stage, future)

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

    def _finished(self, stage: str, waiting: Iterator[tuple[int, Task]], progress: tqdm) -> Finished:
        flying: dict[str, tuple[Future, int, float]] = {}
        arrivals, left, failures = queue.SimpleQueue[Future](), progress.total, 0
        unreadable: SourceError | None = None
        try:
            while failures < _HOPELESS:
                for index, task in islice(waiting, max(self._most_in_flight() - len(flying), 0)):
                    future = self._submit(task, arrivals)
                    flying[str(future.key)] = future, index, task.size
                if not flying:
                    break
                future, index, size = flying.pop(self._next(stage, arrivals, 1 - left / progress.total))
                try:
                    yield index, self._record(stage, future)
                    failures = 0
                except SourceError as error:
                    unreadable, failures = unreadable or error, failures + 1  # the rest goes on, to be saved
                future.release()
                progress.update(min(size, left))
                left -= min(size, left)
        finally:
            for future, *_ in flying.values():
                future.release()
        if failures == _HOPELESS:
            self.unreadable.clear()  # an outage, which is no reason to skip those scenes
        if unreadable:
            raise unreadable

    def _next(self, stage: str, arrivals: queue.SimpleQueue[Future], done: float) -> str:
        while True:
            self._watch(stage, done)
            with suppress(queue.Empty):
                return str(arrivals.get(timeout=0.5).key)
            self.workers.slots()  # which raises once none is left

    def _most_in_flight(self) -> int:
        slots = self.workers.slots()
        if self._background is not None and not self._background.done():
            return max(slots - 1, 1)  # one more would wait behind the long task
        return max(2 * slots, 2)

    def _submit(self, task: Task, arrivals: queue.SimpleQueue[Future]) -> Future:
        resource = self.workers.resource
        with explained(ClusterError, "lost the scheduler"):
            future = self._client.submit(
                Call(self._setup, task),
                key=f"{task.function.__name__}-{uuid.uuid4().hex}",
                resources={resource: _SHARE_OF_RESOURCE} if resource and task.detects else None,
            )
            future.add_done_callback(arrivals.put)
        return future

    def _record(self, stage: str, future: Future) -> Record:
        try:
            record = future.result()
        except KilledWorker:
            raise ClusterError(f"workers keep dying during {stage}; is memory short?") from None
        except (CancelledError, OSError):
            raise ClusterError(f"lost the scheduler during {stage}") from None
        if isinstance(record, SourceError) and record.source:
            self.unreadable.setdefault(record.source, str(record))
        if isinstance(record, MsrBatchError):
            raise record
        self.work[stage] += float(record["seconds"])
        return record


@contextmanager
def running(
    job: WorkerJob, client: Client, quiet: bool, watch: Watch = lambda stage, done: None
) -> Iterator[Runner]:
    """Checks every worker before any work."""
    setup, workers = WorkerSetup(job), Workers(client, job.resource)
    workers.wait(lambda: watch("waiting for workers", 0))
    check_versions(client)
    ours = True
    try:
        with explained(OutputError, f"cannot write to {job.out}"):
            storage.write_bytes(setup.marker, b"")
        with explained(ClusterError, "cannot hand the job to the workers"):
            client.register_plugin(setup)
            faults = client.run(check_worker, setup.name, on_error="ignore").values()
        if fault := min(filter(None, faults), default=None):
            raise ClusterError(fault)
        yield Runner(client, setup, workers, quiet, watch)
    except TakenOver:
        ours = False  # the setup of that name is now the other job's
        raise
    finally:
        with suppress(Exception):  # if the scheduler is gone, so is the setup
            storage.remove(setup.marker)
            if ours and client.status == "running":
                client.unregister_worker_plugin(setup.name)
