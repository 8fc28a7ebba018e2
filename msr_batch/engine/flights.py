"""The tasks that are on the cluster. One that stalls, hangs or loses its worker is run again."""

import copy
import queue
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from distributed import Client, Future, KilledWorker

from msr_batch import outages
from msr_batch.engine.cluster import Workers
from msr_batch.engine.records import Record
from msr_batch.engine.supervising import Hung, Limits
from msr_batch.engine.task import Task
from msr_batch.engine.worker import Call, InnerJob, WorkerJob, WorkerSetup
from msr_batch.errors import ClusterError, DetectorError, MsrBatchError, explained

_LOOK = 2.0  # seconds
_STALLED, _HUNG = 30.0, 300.0  # the least seconds without a sign of life
_TIMES_STALLED, _TIMES_HUNG = 10, 50  # and how many times as long as its peers take
_TRIES = 2
_FETCHING = 5  # seconds at first. Dask would wait long for a result whose worker has left.
_SHARE_OF_RESOURCE = 0.5  # so that one task reads while another runs the detector


class Watched(NamedTuple):
    """The detector, as far as the engine must know it to tell that it hangs."""

    name: str = ""
    seconds: float = 0  # that one call takes, if the user has said


class Dispatcher:
    """Sends a job's tasks, and knows how long they take and which workers are held up."""

    def __init__(self, client: Client, setup: WorkerSetup, workers: Workers, detector: Watched) -> None:
        self.client, self._setup, self.workers, self.detector = client, setup, workers, detector
        self._seconds, self._counts = defaultdict[Any, float](float), Counter[Any]()  # for each function
        self._reports: dict[str, tuple[float, dict[str, Any]]] = {}  # the latest of each task
        self.job = setup.job
        self._inner: str | None = None
        client.subscribe_topic(setup.token, self._hear)

    @contextmanager
    def within(self, job: WorkerJob) -> Iterator[Dispatcher]:
        inner, other = InnerJob(job), copy.copy(self)
        other.job, other._inner = job, inner.name
        try:
            with explained(ClusterError, "cannot hand the job to the workers"):
                self.client.register_plugin(inner)
            yield other
        finally:
            with suppress(Exception):  # if the scheduler is gone, so is the job
                if self.client.status == "running":
                    self.client.unregister_worker_plugin(inner.name)

    def _hear(self, event: tuple[float, dict[str, Any]]) -> None:
        self._reports[event[1]["key"]] = time.monotonic(), event[1]

    def _held_up(self) -> list[dict[str, Any]]:
        recent = time.monotonic() - max(3 * _LOOK, 2)
        return [report for heard, report in list(self._reports.values()) if heard > recent]

    def stalled(self) -> dict[str, str]:
        """The worker of each such task."""
        return {each["key"]: each["worker"] for each in self._held_up() if not each["server"]}

    def unstalled_workers(self) -> list[str]:
        return sorted(set(self.workers.able) - set(self.stalled().values()))

    def trouble(self) -> str:
        if not self.workers.slots():
            return "waiting for workers"
        if server := next(filter(None, (report["server"] for report in self._held_up())), None):
            outages.announce(server)
            return f"waiting for {server}"
        return "a task has stalled" if self.stalled() else ""

    def note(self, task: Task, seconds: float) -> None:
        self._seconds[task.function] += seconds
        self._counts[task.function] += 1

    def usual_seconds(self, task: Task) -> float:
        """Of its peers, or 0."""
        return self._seconds[task.function] / max(self._counts[task.function], 1)

    def submit(self, task: Task, priority: int) -> Future:
        resource = self.workers.resource
        usual = max(self.usual_seconds(task), self.detector.seconds * task.detects)
        limits = Limits(_LOOK, max(_STALLED, _TIMES_STALLED * usual), max(_HUNG, _TIMES_HUNG * usual))
        preferred = self.unstalled_workers() if self.stalled() else []
        with explained(ClusterError, "lost the scheduler"):
            return self.client.submit(
                Call(self._setup, self._inner, task, limits),
                key=f"{task.function.__name__}-{uuid.uuid4().hex}",
                resources={resource: _SHARE_OF_RESOURCE} if resource and task.detects else None,
                priority=priority,
                workers=preferred or None,
                allow_other_workers=bool(preferred),
            )


@dataclass
class _Flight:
    index: int
    task: Task
    futures: dict[str, Future] = field(default_factory=dict)
    hangs: int = 0
    alone: bool = False
    fetching: float = _FETCHING


class Flights:
    """Those of one stage."""

    def __init__(self, dispatcher: Dispatcher, stage: str) -> None:
        self._dispatcher, self._stage = dispatcher, stage
        self._flying: dict[str, _Flight] = {}  # under the key of each of its futures
        self._suspects: list[_Flight] = []  # of killing their workers
        self._arrivals = queue.SimpleQueue[Future]()
        self._hangs_in_a_row, self._next_look = 0, 0.0

    def __len__(self) -> int:
        return len(self._flying) + len(self._suspects)

    @property
    def takes_more(self) -> bool:
        """Dask blames every task that a dying worker holds, so suspects are run with no others."""
        return not self._suspects and not any(flight.alone for flight in self._flying.values())

    @property
    def has_arrival(self) -> bool:
        return not (self._flying and self._arrivals.empty())

    def add(self, index: int, task: Task) -> None:
        self._send(_Flight(index, task), 0)

    def release(self) -> None:
        for flight in list(self._flying.values()):
            self._drop(flight)

    def landed(self) -> tuple[int, Task, Record | MsrBatchError] | None:
        """A task that has ended, if one does within a moment."""
        if self._suspects and not self._flying:
            self._suspects[0].alone = True
            self._send(self._suspects.pop(0))
        self._back_up()
        try:
            future = self._arrivals.get(timeout=0.5)
        except queue.Empty:
            return None
        if not (flight := self._flying.pop(str(future.key), None)):
            return None  # its twin was first
        del flight.futures[str(future.key)]
        try:
            result = None if future.status == "lost" else future.result(flight.fetching)
        except KilledWorker as death:
            if flight.alone:
                raise self._crash(flight.task, death) from None
            self._suspects += [flight] * (not flight.futures)
            return None
        except TimeoutError:  # it is run again, which only reads its record
            result, flight.fetching = None, 3 * flight.fetching
        except CancelledError, OSError:
            raise ClusterError(f"lost the scheduler during {self._stage}") from None
        finally:
            future.release()
        if isinstance(result, Hung):
            self._count_hang(flight, result)
        elif result is not None:
            self._drop(flight)
            self._hangs_in_a_row = 0
            return flight.index, flight.task, result
        if not flight.futures:
            self._send(flight)
        return None

    def _send(self, flight: _Flight, priority: int = 1) -> None:
        future = self._dispatcher.submit(flight.task, priority)
        flight.futures[str(future.key)], self._flying[str(future.key)] = future, flight
        future.add_done_callback(self._arrivals.put)

    def _drop(self, flight: _Flight) -> None:
        while flight.futures:
            key, future = flight.futures.popitem()
            del self._flying[key]
            future.release()

    def _back_up(self) -> None:
        """Run elsewhere what has stalled, and what waits behind it. The first try may yet end."""
        dispatcher = self._dispatcher
        if time.monotonic() < self._next_look or not (stalled := dispatcher.stalled()):
            return
        self._next_look = time.monotonic() + _LOOK
        if dispatcher.unstalled_workers():
            with explained(ClusterError, "lost the scheduler"):
                held = dispatcher.client.processing()
            stuck = {key for worker in stalled.values() for key in held.get(worker, ())}
            for flight in [self._flying[key] for key in stuck & self._flying.keys()]:
                tries = flight.hangs + len(flight.futures.keys() & stalled.keys())
                if not flight.task.exclusive and flight.futures.keys() <= stuck and tries < _TRIES:
                    self._send(flight)

    def _count_hang(self, flight: _Flight, silence: Hung) -> None:
        flight.hangs, self._hangs_in_a_row = flight.hangs + 1, self._hangs_in_a_row + 1
        if flight.hangs >= _TRIES:
            raise self._blame(
                flight.task, "hangs", f"no sign of life for {silence}, in each of {_TRIES} tries"
            )
        if self._hangs_in_a_row > max(self._dispatcher.workers.slots(), _TRIES):
            why = f"no sign of life for {silence}, as in the {self._hangs_in_a_row - 1} tasks before"
            raise self._blame(flight.task, "hangs", why)

    def _crash(self, task: Task, death: KilledWorker) -> MsrBatchError:
        cause = self._dispatcher.workers.cause_of_death(death.last_worker.nanny)
        unknown = "see the workers' logs; or were they stopped before it could end?"
        return self._blame(task, "keeps ending its worker's process", cause or unknown)

    def _blame(self, task: Task, what: str, why: str) -> MsrBatchError:
        who = f"the detector {self._dispatcher.detector.name}" if task.detects else "a task"
        where = f" at {task.place()}" if task.place else ""
        kind = DetectorError if task.detects else ClusterError
        return kind(f"{who} {what}{where}, during {self._stage}: {why}")
