"""Each run keeps a small file in its output up to date. It shows progress, and keeps other runs out."""

import random
import socket
import threading
import time
import uuid
from contextlib import suppress
from typing import Any, Literal, Self

import psutil
from pydantic import BaseModel, Field

from msr_batch import storage
from msr_batch.errors import MsrBatchError, OutputError, TakenOver, explained
from msr_batch.locations import as_shown

FORMAT_VERSION = 1
_BEAT, _SILENCE = 2, 30  # seconds between signs of life, and without one before a job counts as dead
_QUEUED = 600  # that a submitted job may wait for a worker
State = Literal["submitted", "running", "finished", "failed", "cancelled", "died"]


class Cancelled(MsrBatchError):
    """The user asked the job to stop."""


def _process(pid: int | None = None) -> tuple[str, int, float]:
    """Process numbers are reused, and each container has its own, so the start is part of the name."""
    process = psutil.Process(pid)
    if process.status() == psutil.STATUS_ZOMBIE:
        raise psutil.NoSuchProcess(process.pid)
    return socket.gethostname(), process.pid, round(process.create_time() - psutil.boot_time(), 2)


class Status(BaseModel):
    version: int = FORMAT_VERSION
    run: str = Field(default_factory=lambda: uuid.uuid4().hex)
    job: str | None = None  # of a submission, which Dask runs again if its worker dies
    state: State = "running"
    stage: str = "starting"
    done: float = 0  # the share of that stage
    seconds_left: float | None = None  # in that stage
    message: str = ""  # the summary, or the cause
    started: float = Field(default_factory=time.time)
    beat: float = Field(default_factory=time.time)
    process: tuple[str, int, float] | None = None

    @property
    def is_live(self) -> bool:
        return self.state in ("submitted", "running")

    @property
    def is_silent(self) -> bool:
        return time.time() - self.beat > (_QUEUED if self.state == "submitted" else _SILENCE)

    @property
    def is_gone(self) -> bool:
        """Whether its process was on this machine, and has ended."""
        if not self.process or self.process[0] != socket.gethostname():
            return False
        try:
            return _process(self.process[1]) != self.process
        except psutil.NoSuchProcess:
            return True

    def __str__(self) -> str:
        left = "" if self.seconds_left is None else f", about {self.seconds_left:.0f} s left in this stage"
        again = "The same command continues from the work that was saved."
        return {
            "submitted": "Submitted, and waiting for a worker.",
            "running": f"Running for {self.beat - self.started:.0f} s: {self.stage}, {self.done:.0%}{left}.",
            "finished": f"Finished.\n{self.message}",
            "failed": f"Failed: {self.message}\n{again}",
            "cancelled": f"Cancelled during {self.stage}. {again}",
            "died": f"Died during {self.stage}, last heard from {time.time() - self.beat:.0f} s ago. {again}",
        }[self.state]


def runs_folder(out: str) -> str:
    return f"{out}/records/runs"


def _statuses(out: str) -> list[Status]:
    found = []
    for name in storage.list_folder(runs_folder(out)):
        if name.endswith(".json") and name[0] != ".":
            with suppress(FileNotFoundError, ValueError):  # just removed, or cut short by a power cut
                found.append(Status.model_validate_json(storage.read_bytes(f"{runs_folder(out)}/{name}")))
    return found


def _save(out: str, status: Status) -> None:
    status.beat = time.time()
    storage.write_bytes(f"{runs_folder(out)}/{status.run}.json", status.model_dump_json().encode())


def read_status(out: Any) -> Status:
    with explained(OutputError, f"cannot read the status in {out}"):
        statuses = _statuses(storage.absolute(out))
    if not statuses:
        raise OutputError(f"no job has written to {out}")
    for status in statuses:
        if status.is_live and (status.is_silent or (status.is_gone and not status.job)):
            status.state = "died"
    return max(statuses, key=lambda status: (status.is_live, status.started))


def refuse_unfinished(out: Any) -> None:
    """The files of an earlier run stay until a later one ends, and must not pass for that one's."""
    with suppress(OutputError):  # its records may have been deleted
        if (status := read_status(out)).state != "finished":
            raise MsrBatchError(
                f"the last job on {out} is not finished, so any results there are older. {status}"
            )


def cancel_job(out: Any) -> Status:
    # Dask starts a submitted job again, however long it has been without a worker.
    if (status := read_status(out)).is_live or (status.state == "died" and status.job):
        storage.write_bytes(f"{runs_folder(storage.absolute(out))}/{status.job or status.run}.cancel", b"")
        if status.state != "running":
            status.state = "cancelled"
            _save(storage.absolute(out), status)
        while (status := read_status(out)).is_live:
            time.sleep(_BEAT / 4)
    return status


def _enter(out: str, status: Status) -> None:
    """Write first and look second, so that of two runs at least one sees the other."""
    with explained(OutputError, f"cannot write to {out}"):
        for attempt in range(4):
            time.sleep(random.uniform(0, 0.3) * attempt)
            _save(out, status)
            others = [other for other in _statuses(out) if other.run != status.run]
            live = [other for other in others if other.is_live and not (other.is_silent or other.is_gone)]
            if not (rivals := [other for other in live if not other.job or other.job != status.job]):
                for other in others:
                    storage.remove(f"{runs_folder(out)}/{other.run}.json")
                return
            storage.remove(f"{runs_folder(out)}/{status.run}.json")
    where = f" on {rivals[0].process[0]}" if rivals[0].process else ""
    raise OutputError(
        f"another job{where} is writing to {out}; wait for it, or stop it with `msr-batch cancel`"
    )


class Lease:
    """Holds an output for one run, and says how that run ended."""

    def __init__(self, out: str, job: str | None = None) -> None:
        self._out, self.status = out, Status(job=job, process=_process())
        self.file = f"{runs_folder(out)}/{self.status.run}.json"
        self._ended, self._verdict = threading.Event(), list[MsrBatchError]()
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._stage_started = time.monotonic()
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
        stopped = isinstance(error, Cancelled | KeyboardInterrupt)
        self.status.state = self._ending if error is None else "cancelled" if stopped else "failed"
        if error is not None:
            self.status.message = as_shown(str(error) or type(error).__name__)
        with suppress(Exception):  # the run's own error, such as a full disk, says more
            if storage.exists(self.file):
                try:
                    _save(self._out, self.status)
                except OSError:  # left as it is, it would keep this process's next run out
                    storage.remove(self.file)
                    _save(self._out, self.status)

    def watch(self, stage: str, done: float) -> None:
        """Note the progress, and raise if the run must stop."""
        if stage != self.status.stage or done < self.status.done:
            self._stage_started = time.monotonic()
        left = (time.monotonic() - self._stage_started) * (1 - done) / done if done else None
        self.status.stage, self.status.done, self.status.seconds_left = stage, done, left
        if self._verdict:
            raise self._verdict[0]

    def confirm(self) -> None:
        """A run that slept, as on a closed laptop, may have lost the output to another."""
        self._look()
        self.watch("writing", 0)

    def _look(self) -> None:
        names = storage.list_folder(runs_folder(self._out))
        if f"{self.status.job or self.status.run}.cancel" in names:
            self._verdict.append(Cancelled("cancelled; the same command continues from here"))
        if f"{self.status.run}.json" not in names:
            self._verdict.append(TakenOver(f"another job has taken over {self._out}"))

    def _beat(self) -> None:
        while not self._ended.wait(_BEAT):
            with suppress(Exception):  # the tasks meet the same fault, and report it
                self._look()
                if not any(isinstance(each, TakenOver) for each in self._verdict):
                    _save(self._out, self.status)
