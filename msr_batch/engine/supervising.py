"""On a worker: run each task in a thread of its own, which can be left behind if it hangs."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

import psutil
from distributed.utils import thread_state

from msr_batch import outages
from msr_batch.engine.pulse import pulse
from msr_batch.engine.status import rough_duration
from msr_batch.errors import MsrBatchError

_BUSY = 0.01  # of a core. A thread that waits for a lock or a socket uses far less.
_LONGER = 6  # times the limit, for a detector that computes, and for any other task that waits


class Hung(MsrBatchError):
    """A task was given up. The message says for how long it was silent."""


@dataclass(frozen=True)
class Limits:
    """Seconds without a sign of life."""

    look: float  # between looks at the task
    stalled: float  # after which it is also run elsewhere
    hung: float  # after which it is given up


class _Thread(threading.Thread):
    """A daemon, which those of an executor are not: a hung one must not keep the process from ending."""

    def __init__(self) -> None:
        super().__init__(name="msr-batch", daemon=True)
        self.inbox = queue.SimpleQueue[Callable[[], None] | None]()
        self.start()

    def run(self) -> None:
        while work := self.inbox.get():
            work()
            del work

    def cpu_seconds(self) -> float | None:
        """None where the system numbers its threads otherwise, as macOS does."""
        own = (each for each in psutil.Process().threads() if each.id == self.native_id)
        return next((each.user_time + each.system_time for each in own), None)


class Supervisor:
    def __init__(self) -> None:
        self._idle, self._closed = queue.SimpleQueue[_Thread](), False

    def close(self) -> None:
        self._closed = True
        while not self._idle.empty():
            self._idle.get().inbox.put(None)

    def run[T](
        self, work: Callable[[], T], detects: bool, limits: Limits, report: Callable[[str | None], None]
    ) -> T:
        """While the task is held up, `report` gets the server that it awaits, or None if it has stalled."""
        outcome, sign, context, of_dask = Future[Any](), threading.Event(), copy_context(), vars(thread_state)

        def in_thread() -> None:
            vars(thread_state).update(of_dask)  # so that a detector can call get_worker()
            pulse.set(sign)
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        try:
            thread = self._idle.get_nowait()
        except queue.Empty:
            thread = _Thread()
        thread.inbox.put(lambda: context.run(in_thread))
        try:
            self._watch(thread, outcome, sign, detects, limits, report)
        finally:
            if outcome.done() and not self._closed:
                self._idle.put(thread)
            else:
                thread.inbox.put(None)
        return outcome.result()

    def _watch(
        self,
        thread: _Thread,
        outcome: Future[Any],
        sign: threading.Event,
        detects: bool,
        limits: Limits,
        report: Callable[[str | None], None],
    ) -> None:
        # Looks are counted, and no clock is read, so that a machine that was frozen has lost no time.
        silent, idle, cpu = 0.0, 0.0, None
        while not wait([outcome], limits.look).done:
            before, cpu = cpu, thread.cpu_seconds()
            computes = before is None or cpu is None or cpu - before > _BUSY * limits.look
            silent, idle = silent + limits.look, 0 if computes else idle + limits.look
            if server := outages.awaited.get(thread.ident or 0):
                report(server)
            if server or sign.is_set() or (computes and not detects):  # only a detector may loop for ever
                sign.clear()
                silent = idle = 0
            if silent > limits.stalled:
                if self._closed or (detects and idle > limits.hung) or silent > _LONGER * limits.hung:
                    raise Hung(rough_duration(silent))
                report(None)
