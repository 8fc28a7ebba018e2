"""Each output folder lists the names that jobs have claimed there. msr-batch replaces nothing else."""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from pydantic import BaseModel

from msr_batch import storage
from msr_batch.errors import OutputError, explained
from msr_batch.output_folder import names

FORMAT_VERSION = 2  # also that of the records
_POSSIBLE = {names.MANIFEST, names.RECORDS, *names.outputs_of(names.EXPORTS), *names.EVALUATION}


class Manifest(BaseModel):
    version: int = FORMAT_VERSION
    outputs: list[str] = []  # the names that jobs have claimed
    sha256: dict[str, list[str]] = {}  # of each file as written; two while it is replaced; none in version 1
    fingerprints: dict[str, list[str]] = {}  # the same for each folder, of all the files in it
    exports: dict[str, dict[str, Any]] = {}  # the settings that each format was last exported with

    @classmethod
    def read(cls, out: str) -> Manifest:
        try:
            content = json.loads(storage.read_bytes(f"{out}/{names.MANIFEST}"))
        except FileNotFoundError, NotADirectoryError:
            return cls()
        if content.pop("version") > FORMAT_VERSION:
            raise OutputError(f"a newer msr-batch wrote {out}; upgrade, or choose another --out")
        return cls(**content)

    def write(self, out: str) -> None:
        storage.write_bytes(f"{out}/{names.MANIFEST}", self.model_dump_json().encode())

    @classmethod
    def remember(cls, out: str, exports: dict[str, dict[str, Any]]) -> None:
        manifest = cls.read(out)
        if manifest.exports != (
            changed := {name: each for name, each in (manifest.exports | exports).items() if each}
        ):
            manifest.exports = changed
            manifest.write(out)

    def covers(self, parts: Sequence[str]) -> bool:
        """Whether a path in its folder is an output, is in one, or is one that was kept."""
        name = names.first_name(parts[0])
        if name in names.FOLDERS and not names.FOLDERS[name].fullmatch("/".join(parts[1:])):
            return False
        return name in self.outputs or (name == names.MANIFEST and bool(self.outputs))


def without_outputs(paths: Iterable[str], named: str) -> list[str]:
    """Those that a folder or pattern found, less any job's outputs, unless it spells out their name."""
    spelt, manifest_of = storage.absolute(named).split("/"), cache(Manifest.read)

    def is_output(parts: list[str]) -> bool:
        return any(
            manifest_of("/".join(parts[:depth])).covers(parts[depth:])
            for depth, part in enumerate(parts)
            # The first test spares a request for each folder of a bucket.
            if names.first_name(part) in _POSSIBLE and parts[: depth + 1].count(part) > spelt.count(part)
        )

    return [path for path in paths if not is_output(storage.absolute(path).split("/"))]


def claim(out: str, wanted: Iterable[str]) -> None:
    """Make sure that these can be written, and that doing so destroys nobody's files."""
    with explained(OutputError, f"cannot write to {out}"):
        # Listed first, since another run may claim and write them meanwhile.
        present, manifest = set(storage.list_folder(out)), Manifest.read(out)
        new = {*wanted, names.RECORDS} - set(manifest.outputs)
        if foreign := new & present:
            path = f"{out}/{min(foreign)}"
            raise OutputError(f"{path} exists and msr-batch did not write it; choose another --out")
        if new:
            manifest.outputs = sorted([*manifest.outputs, *new])
            manifest.write(out)


def refuse_existing(targets: Iterable[str]) -> None:
    """For files that are written outside an output folder, where nothing says whose they are."""
    for target in targets:
        with explained(OutputError, f"cannot write {target}"):
            if storage.exists(storage.absolute(target)):
                raise OutputError(f"{target} exists; choose another --out")
