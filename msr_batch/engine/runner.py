"""Run the tasks of one stage after another, with progress and a bound on those in flight."""

import copy
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, nullcontext, suppress
from itertools import islice

from distributed import Client

from msr_batch import storage
from msr_batch.engine.cluster import Workers, check_versions
from msr_batch.engine.flights import Dispatcher, Flights, Watched
from msr_batch.engine.progress import Progress, Watch
from msr_batch.engine.records import Finished, Record
from msr_batch.engine.task import Task
from msr_batch.engine.worker import WorkerJob, WorkerSetup, check_worker
from msr_batch.errors import ClusterError, MsrBatchError, OutputError, SourceError, TakenOver, explained
from msr_batch.outages import in_a_hurry

_HOPELESS = 200  # reads that fail in a row
# An adaptive cluster asks for a worker for every 5 s of the work that it can see, so this lets it double.
_SECONDS_AHEAD, _MOST_AHEAD = 10, 1000


class Runner:
    def __init__(self, dispatcher: Dispatcher, progress: Progress) -> None:
        self._dispatcher, self._progress, self.workers = dispatcher, progress, dispatcher.workers
        self._background: Flights | None = None
        self._weight, self._stopping = 1.0, threading.Event()
        self.seconds = defaultdict[str, float](float)  # that the job waited for each stage
        self.work = defaultdict[str, float](float)  # seconds that its tasks took, on all workers
        self.unreadable: dict[str, str] = {}  # why, for the location of each source that has failed

    def forecast(self, work: float) -> None:
        """Say how much the detector has left to do, in the sizes of its tasks, for the time left."""
        self._progress.forecast(work * self._weight)

    @contextmanager
    def within(self, job: WorkerJob, weight: float = 1) -> Iterator[Runner]:
        """One for another job with the same detector and output. Several may run at once, each in a thread.

        All the work that is left is `weight` times that job's.
        """
        with (
            nullcontext(self._dispatcher)
            if job is self._dispatcher.job
            else self._dispatcher.within(job) as own
        ):
            other = copy.copy(self)
            other._dispatcher, other._background, other._weight = own, None, weight
            yield other

    @contextmanager
    def stopping_others(self) -> Iterator[None]:
        """If this thread fails, the stages that other threads are running fail too."""
        self._stopping.clear()
        try:
            yield
        except BaseException:
            self._stopping.set()
            raise

    def run(self, stage: str, tasks: Iterable[Task], total: float | None = None) -> list[Record]:
        """The records, in the order of the tasks. Give the `total` of their sizes if they are made lazily."""
        records = dict(self.stream(stage, tasks, total))
        return [records[index] for index in range(len(records))]

    def stream(self, stage: str, tasks: Iterable[Task], total: float | None = None) -> Finished:
        if total is None:
            tasks = list(tasks)
            total = sum(task.size for task in tasks)
        if total:
            yield from self._finished(stage, Flights(self._dispatcher, stage), enumerate(tasks), total)

    def start(self, stage: str, task: Task) -> Callable[[], Record]:
        """Run one long task beside the stages that follow. Gives a function that waits for its record."""
        self._background = flights = Flights(self._dispatcher, stage)
        flights.add(0, task)
        return lambda: dict(self._finished(stage, flights, iter(()), task.size))[0]

    def _finished(
        self, stage: str, flights: Flights, waiting: Iterator[tuple[int, Task]], total: float
    ) -> Finished:
        started, failures, usual = time.perf_counter(), 0, 0.0
        unreadable: SourceError | None = None
        self._progress.begin(stage, total)
        try:
            while failures < _HOPELESS:
                room = self._most_in_flight(usual) - len(flights)
                for index, task in islice(waiting, room if room > 0 and flights.takes_more else 0):
                    flights.add(index, task)
                if not flights:
                    break
                if self._stopping.is_set():
                    raise CancelledError
                self._progress.show(self._dispatcher.trouble())
                if not (landed := flights.landed()):
                    continue
                index, task, record = landed
                if isinstance(record, SourceError):
                    if record.source:
                        self.unreadable.setdefault(record.source, str(record))
                    unreadable, failures = unreadable or record, failures + 1  # the rest goes on, to be saved
                    self._progress.advance(task.size)
                    continue
                if isinstance(record, MsrBatchError):
                    raise record
                self.work[stage] += float(record["seconds"])
                self._dispatcher.note(task, float(record["seconds"]))
                self._progress.advance(task.size, task.detects and "count" in record, "reused" in record)
                failures, usual = 0, self._dispatcher.usual_seconds(task)
                yield index, record
        finally:
            flights.release()
            self.seconds[stage] += time.perf_counter() - started
        if failures == _HOPELESS:
            self.unreadable.clear()  # an outage, which is no reason to skip those scenes
        if unreadable:
            raise unreadable

    def _most_in_flight(self, seconds_each: float) -> int:
        slots = max(self.workers.slots(), 1)
        if self._background is not None and not self._background.has_arrival:
            return max(slots - 1, 1)  # one more would wait behind the long task
        ahead = slots * _SECONDS_AHEAD / seconds_each if seconds_each and self.workers.may_grow else 0
        return max(2 * slots, int(min(ahead, _MOST_AHEAD)))


@contextmanager
def running(
    job: WorkerJob,
    client: Client,
    quiet: bool,
    watch: Watch = lambda *progress: None,
    detector: Watched = Watched(),  # noqa: B008
    submission: str | None = None,
) -> Iterator[Runner]:
    """Checks every worker before any work."""
    setup, workers = WorkerSetup(job, submission), Workers(client, job.resource)
    ours = True
    with closing(Progress(quiet, watch)) as progress:
        workers.wait(lambda: progress.show("waiting for workers"))
        check_versions(client)
        try:
            with explained(OutputError, f"cannot write to {job.out}"):
                storage.write_bytes(setup.marker, b"")
            with explained(ClusterError, "cannot hand the job to the workers"):
                client.register_plugin(setup)
                faults = client.run(check_worker, setup.name, on_error="ignore").values()
            if fault := min(filter(None, faults), default=None):
                raise ClusterError(fault)
            yield Runner(Dispatcher(client, setup, workers, detector), progress)
        except TakenOver:
            ours = False  # the setup of that name is now the other job's
            raise
        finally:
            with suppress(Exception), in_a_hurry():
                storage.remove(setup.marker)
            with suppress(Exception):  # if the scheduler is gone, so is the setup
                if ours and client.status == "running":
                    client.unregister_worker_plugin(setup.name)
                    client.unsubscribe_topic(setup.token)
