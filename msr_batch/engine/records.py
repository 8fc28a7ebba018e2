"""Each finished task leaves a record, named after all that its result depends on."""

import io
import json
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from msr_batch import storage
from msr_batch.errors import OutputError, explained

Record = dict[str, np.ndarray]
Finished = Iterator[tuple[int, Record]]  # each task's place and record, as they finish


class Records:
    def __init__(self, out: str, run: str = "") -> None:
        self._out, self.folder, self.run = out, f"{out}/records", run
        self.rechecked = set[bool]()  # the kinds of earlier runs' tasks that gave the same again

    def find(self, key: str) -> Record | None:
        with explained(OutputError, f"cannot read the records in {self._out}"):
            try:
                with np.load(io.BytesIO(storage.read_bytes(f"{self.folder}/{key}.npz"))) as arrays:
                    return dict(arrays)
            except FileNotFoundError, EOFError, zipfile.BadZipFile:  # a power cut can leave one cut short
                return None

    def load(self, key: str) -> Record:
        if (record := self.find(key)) is None:
            raise OutputError(f"a record in {self._out} has gone; is that folder the same for every worker?")
        return record

    def save(self, key: str, record: Record) -> None:
        content = io.BytesIO()
        np.savez(content, allow_pickle=False, **record)
        with explained(OutputError, f"cannot write to {self._out}"):
            storage.write_bytes(f"{self.folder}/{key}.npz", content.getvalue())

    def read_note(self, key: str) -> Any:
        """What was noted under this key, or None."""
        record = self.find(f"notes/{key}")
        return record and json.loads(str(record["value"]))

    def write_note(self, key: str, value: Any) -> None:
        self.save(f"notes/{key}", {"value": np.array(json.dumps(value))})

    def first_choice(self, key: str, value: Any) -> Any:
        """The value that was first offered for this key, so that a job that continues chooses as before."""
        if (earlier := self.read_note(key)) is None:
            self.write_note(key, value)
        return value if earlier is None else earlier


def same_answers(stored: Record, fresh: Record) -> bool:
    """But for rounding, which differs between processors. Bytes allow for none, so they are left out."""

    def same(a: np.ndarray, b: np.ndarray) -> bool:
        if a.dtype.names:
            return all(same(a[name], b[name]) for name in a.dtype.names)
        tolerance = 0.002 * np.nan_to_num(np.abs(a)).clip(0.1, 10) if a.dtype.kind == "f" else 0
        return a.shape == b.shape and bool(np.isclose(a, b, 0, tolerance, equal_nan=True).all())

    compared = (name for name, array in fresh.items() if array.dtype != np.uint8)
    return all(name in stored and same(stored[name], fresh[name]) for name in compared)
