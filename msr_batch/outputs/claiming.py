"""Claim names in an output folder. msr-batch replaces nothing else there."""

from collections.abc import Iterable

from msr_batch import storage
from msr_batch.errors import OutputError, explained
from msr_batch.own_files import Manifest
from msr_batch.report.names import RECORDS


def claim(out: str, names: Iterable[str]) -> None:
    """Make sure that these can be written, and that doing so destroys nobody's files."""
    with explained(OutputError, f"cannot write to {out}"):
        # Listed first, since another run may claim and write them meanwhile.
        present, manifest = set(storage.list_folder(out)), Manifest.read(out)
        new = {*names, RECORDS} - set(manifest.outputs)
        if foreign := new & present:
            raise OutputError(
                f"{out}/{min(foreign)} exists and msr-batch did not write it; choose another --out"
            )
        if new:
            manifest.outputs = sorted([*manifest.outputs, *new])
            manifest.write(out)


def refuse_existing(targets: Iterable[str]) -> None:
    """For files that are written outside an output folder, where nothing says whose they are."""
    for target in targets:
        with explained(OutputError, f"cannot write {target}"):
            if storage.exists(storage.absolute(target)):
                raise OutputError(f"{target} exists; choose another --out")
