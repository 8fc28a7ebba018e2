"""The list of what msr-batch has written to an output folder. It replaces nothing else there."""

import json
from collections.abc import Iterable

from msr_batch import storage
from msr_batch.errors import OutputError, explained

FORMAT_VERSION = 1  # also that of the records
_NAME = "msr-batch.json"


def claimed(out: str) -> list[str]:
    try:
        ledger = json.loads(storage.read_bytes(f"{out}/{_NAME}"))
    except (FileNotFoundError, NotADirectoryError):
        return []
    if ledger["version"] > FORMAT_VERSION:
        raise OutputError(f"a newer msr-batch wrote {out}; upgrade, or choose another --out")
    return ledger["outputs"]


def claim(out: str, names: Iterable[str]) -> None:
    """Make sure that these can be written, and that doing so destroys nobody's files."""
    with explained(OutputError, f"cannot write to {out}"):
        ours = claimed(out)
        new = sorted({*names, "records"} - set(ours))
        # Asked again, since another run may have claimed and written them meanwhile.
        if (foreign := set(new) & set(storage.list_folder(out))) and (foreign := foreign - set(claimed(out))):
            raise OutputError(
                f"{out}/{min(foreign)} exists and msr-batch did not write it; choose another --out"
            )
        if new:
            ledger = {"version": FORMAT_VERSION, "outputs": sorted([*ours, *new])}
            storage.write_bytes(f"{out}/{_NAME}", json.dumps(ledger).encode())


def refuse_existing(targets: Iterable[str]) -> None:
    """For files that are written outside an output folder, where nothing says whose they are."""
    for target in targets:
        with explained(OutputError, f"cannot write {target}"):
            if storage.exists(storage.absolute(target)):
                raise OutputError(f"{target} exists; choose another --out")
