"""One unit of work. It reads its own pixels, returns a small record, and does no harm if run twice."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from msr_batch.digest import OWN_CODE, digest
from msr_batch.engine.records import Record, Records, same_answers
from msr_batch.errors import Outdated


@dataclass(frozen=True)
class Task:
    function: Callable[..., Record]
    arguments: tuple[Any, ...]
    depends_on: str | None  # a digest of what else the result depends on; None to leave no record
    size: float = 1  # for the progress bar
    detects: bool = False  # so that it may be kept to some workers
    withheld: tuple[str, ...] = ()  # arrays that stay in the record, as those do whose name starts with _
    place: Callable[[], str] | None = field(default=None, compare=False)  # says where it works, for errors
    exclusive: bool = False  # it lays out a store, which two must not do at once

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"place": None}  # only the driver asks, and it may hold the whole job

    @cached_property
    def key(self) -> str:
        return f"{self.function.__name__}/{digest(OWN_CODE, self.depends_on, self.arguments)}"

    def run(self, workspace: Any, records: Records) -> Record:
        record = records.find(self.key) if self.depends_on else None
        if record is None:
            started = time.perf_counter()
            record = self.function(workspace, *self.arguments)
            record["seconds"] = np.array(time.perf_counter() - started)
            if self.depends_on:
                records.save(self.key, record | {"_run": np.array(records.run)})
        elif self.detects and "count" in record and record["_run"] != records.run:
            self._recheck(workspace, records, record)
            record["reused"] = np.array(self.size)
        return {name: array for name, array in record.items() if name[0] != "_" and name not in self.withheld}

    def _recheck(self, workspace: Any, records: Records, record: Record) -> None:
        """No digest sees all that a detector depends on. Each worker redoes an empty task and a full one."""
        if (found_some := bool(record["count"])) not in records.rechecked:
            if not same_answers(record, self.function(workspace, *self.arguments)):
                raise Outdated("the detector gives other answers than it gave an earlier run")
            records.rechecked.add(found_some)
