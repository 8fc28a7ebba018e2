"""One run at a time holds an output. It keeps its status fresh, and stops when told to."""

import random
import threading
import time
from contextlib import suppress
from typing import Any, Self

from msr_batch import storage
from msr_batch.engine.cluster import worker_is_leaving
from msr_batch.engine.status import BEAT, State, Status, all_statuses, process_name, runs_folder, save_status
from msr_batch.errors import ClusterError, MsrBatchError, OutputError, TakenOver, explained
from msr_batch.locations import as_shown
from msr_batch.outages import in_a_hurry


class Cancelled(MsrBatchError):
    """The user asked the job to stop."""


def _enter(out: str, status: Status) -> None:
    """Write first and look second, so that of two runs at least one sees the other."""
    with explained(OutputError, f"cannot write to {out}"):
        for attempt in range(4):
            time.sleep(random.uniform(0, 0.3) * attempt)
            save_status(out, status)
            others = [other for other in all_statuses(out) if other.run != status.run]
            live = [other for other in others if other.is_live and not (other.is_silent or other.is_gone)]
            if not (rivals := [other for other in live if not other.job or other.job != status.job]):
                for other in others:
                    storage.remove(f"{runs_folder(out)}/{other.run}.json")
                return
            storage.remove(f"{runs_folder(out)}/{status.run}.json")
    where = f" on {rivals[0].process[0]}" if rivals[0].process else ""
    advice = "wait for it, or stop it with `msr-batch cancel`"
    raise OutputError(f"another job{where} is writing to {out}; {advice}")


class Lease:
    """Holds an output for one run, and says how that run ended."""

    def __init__(self, out: str, job: str | None = None) -> None:
        self._out, self.status = out, Status(job=job, process=process_name())
        self.file = f"{runs_folder(out)}/{self.status.run}.json"
        self._ended, self._reasons_to_stop = threading.Event(), list[MsrBatchError]()
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._ending: State = "finished"

    def hand_over(self) -> None:
        """To a driver on the cluster."""
        self._ending, self.status.process = "submitted", None

    def __enter__(self) -> Self:
        _enter(self._out, self.status)
        self._look()
        self._heart.start()
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        self._ended.set()
        self._heart.join()
        if isinstance(error, ClusterError) and self.status.job and worker_is_leaving():
            return  # it has not failed. If no worker takes it up, it falls silent.
        stopped = isinstance(error, Cancelled | KeyboardInterrupt)
        self.status.state = self._ending if error is None else "cancelled" if stopped else "failed"
        if error is not None:
            self.status.message = as_shown(str(error) or type(error).__name__)
        # The run's own error, such as a full disk, says more.
        with suppress(Exception), in_a_hurry(error is not None):
            if storage.exists(self.file):
                try:
                    save_status(self._out, self.status)
                except OSError:  # left as it is, it would keep this process's next run out
                    storage.remove(self.file)
                    save_status(self._out, self.status)

    def watch(self, stage: str, done: float, seconds_left: float | None) -> None:
        """Note the progress, and raise if the run must stop."""
        self.status.stage, self.status.done, self.status.seconds_left = stage, done, seconds_left
        if self._reasons_to_stop:
            raise self._reasons_to_stop[0]

    def confirm(self) -> None:
        """A run that slept, as on a closed laptop, may have lost the output to another."""
        self._look()
        self.watch("writing", self.status.done, None)

    def _look(self) -> None:
        names = storage.list_folder(runs_folder(self._out))
        if f"{self.status.job or self.status.run}.cancel" in names:
            self._reasons_to_stop.append(Cancelled("cancelled; the same command continues from here"))
        if f"{self.status.run}.json" not in names:
            self._reasons_to_stop.append(TakenOver(f"another job has taken over {self._out}"))

    def _beat(self) -> None:
        while not self._ended.wait(BEAT):
            with suppress(Exception), in_a_hurry():  # the tasks meet the same fault, and report it
                self._look()
                if not any(isinstance(each, TakenOver) for each in self._reasons_to_stop):
                    save_status(self._out, self.status)
