"""Know the files that msr-batch wrote, by the ledger that each output folder has."""

import json
from collections.abc import Iterable
from functools import cache

from pydantic import BaseModel

from msr_batch import storage
from msr_batch.errors import OutputError
from msr_batch.report import names

FORMAT_VERSION = 2  # also that of the records
_POSSIBLE = {names.LEDGER, names.RECORDS, *names.outputs_of(names.EXPORTS), *names.EVALUATION}


class Ledger(BaseModel):
    version: int = FORMAT_VERSION
    outputs: list[str] = []  # the names that jobs have claimed
    sha256: dict[str, list[str]] = {}  # of each file as written; two while it is replaced; none in version 1

    @classmethod
    def read(cls, out: str) -> "Ledger":
        try:
            content = json.loads(storage.read_bytes(f"{out}/{names.LEDGER}"))
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        if content.pop("version") > FORMAT_VERSION:
            raise OutputError(f"a newer msr-batch wrote {out}; upgrade, or choose another --out")
        return cls(**content)

    def write(self, out: str) -> None:
        storage.write_bytes(f"{out}/{names.LEDGER}", self.model_dump_json().encode())


def without_outputs(paths: Iterable[str], named: str) -> list[str]:
    """Those that a folder or pattern found, less any job's outputs. What it names outright, it means."""
    meant, ledger_of = storage.absolute(named).split("/"), cache(Ledger.read)

    def is_output(path: str) -> bool:
        parts = storage.absolute(path).split("/")
        for depth, part in enumerate(parts):
            name = names.first_name(part)
            if name not in _POSSIBLE or part in meant:
                continue
            claimed = ledger_of("/".join(parts[:depth])).outputs
            if claimed and name in (*claimed, names.LEDGER):
                return name != "chips" or bool(names.IN_CHIPS.fullmatch(parts[-1]))
        return False

    return [path for path in paths if not is_output(path)]
