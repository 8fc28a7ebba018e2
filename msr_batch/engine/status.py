"""The small file in which each run shows its progress, and through which it can be cancelled."""

import os
import socket
import time
import uuid
from contextlib import suppress
from typing import Any, Literal

import psutil
from pydantic import BaseModel, Field

from msr_batch import storage
from msr_batch.errors import MsrBatchError, OutputError, explained

FORMAT_VERSION = 2  # in version 1, `done` and `seconds_left` were those of the stage
BEAT, _SILENCE = 2, 30  # seconds between signs of life, and without one before a job counts as dead
_QUEUED = 600  # that a submitted job may wait for a worker
State = Literal["submitted", "running", "finished", "failed", "cancelled", "died"]


def process_name(pid: int | None = None) -> tuple[str, int, float]:
    """Process numbers are reused, and each container has its own, so the start is part of the name."""
    process = psutil.Process(pid)
    if process.status() == psutil.STATUS_ZOMBIE:
        raise psutil.NoSuchProcess(process.pid)
    # Windows stores the start as it was, and its boot time drifts. Elsewhere, the two move with the clock.
    boot = 0 if os.name == "nt" else psutil.boot_time()
    return socket.gethostname(), process.pid, round(process.create_time() - boot, 2)


def rough_duration(seconds: float) -> str:
    """For a job that is under way, where decimals would promise too much."""
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class Status(BaseModel):
    version: int = FORMAT_VERSION
    run: str = Field(default_factory=lambda: uuid.uuid4().hex)
    job: str | None = None  # of a submission, which Dask runs again if its worker dies
    state: State = "running"
    stage: str = "starting"
    done: float = 0  # the share of the job
    seconds_left: float | None = None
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
            return process_name(self.process[1]) != self.process
        except psutil.NoSuchProcess:
            return True

    def __str__(self) -> str:
        left = (
            f", {self.done:.0%} done, about {rough_duration(self.seconds_left)} left"
            if self.seconds_left
            else ""
        )
        again = "The same command continues from the work that was saved."
        return {
            "submitted": "Submitted, and waiting for a worker.",
            "running": f"Running for {rough_duration(self.beat - self.started)}{left}: {self.stage}.",
            "finished": f"Finished.\n{self.message}",
            "failed": f"Failed: {self.message}\n{again}",
            "cancelled": f"Cancelled during {self.stage}. {again}",
            "died": f"Died during {self.stage}, last heard from {time.time() - self.beat:.0f} s ago. {again}",
        }[self.state]


def runs_folder(out: str) -> str:
    return f"{out}/records/runs"


def all_statuses(out: str) -> list[Status]:
    found = []
    for name in storage.list_folder(runs_folder(out)):
        if name.endswith(".json") and name[0] != ".":
            with suppress(FileNotFoundError, ValueError):  # just removed, or cut short by a power cut
                found.append(Status.model_validate_json(storage.read_bytes(f"{runs_folder(out)}/{name}")))
    return found


def save_status(out: str, status: Status) -> None:
    status.beat = time.time()
    storage.write_bytes(f"{runs_folder(out)}/{status.run}.json", status.model_dump_json().encode())


def read_status(out: Any) -> Status:
    with explained(OutputError, f"cannot read the status in {out}"):
        # Twice, since a successor may replace the only one between its listing and its reading.
        statuses = all_statuses(storage.absolute(out)) or all_statuses(storage.absolute(out))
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
            older = "so any results there are older"
            raise MsrBatchError(f"the last job on {out} is not finished, {older}. {status}")


def cancel_job(out: Any) -> Status:
    # Dask starts a submitted job again, however long it has been without a worker.
    if (status := read_status(out)).is_live or (status.state == "died" and status.job):
        storage.write_bytes(f"{runs_folder(storage.absolute(out))}/{status.job or status.run}.cancel", b"")
        if status.state != "running":
            status.state = "cancelled"
            save_status(storage.absolute(out), status)
        while (status := read_status(out)).is_live:
            time.sleep(BEAT / 4)
    return status
