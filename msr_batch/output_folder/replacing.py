"""Put new files in an output folder, and keep each old one that is not as msr-batch wrote it."""

import hashlib
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from msr_batch import storage
from msr_batch.output_folder.manifest import Manifest
from msr_batch.output_folder.names import IN_CHIPS, RECORDS, kept_name

_JOURNALS = ("-wal", "-shm", "-journal")  # where SQLite holds edits to a GeoPackage that is open
_SUMMARIES = ("report.json", "evaluation.json")


@contextmanager
def replacing(out: str, names: Collection[str]) -> Iterator["Replacement"]:
    """On leaving, what was written to its `folder` takes the place of `names`. The rest of those go."""
    near = None if storage.is_url(out) else Path(out, RECORDS)  # on the same disk, so that nothing is copied
    if near:
        near.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=near) as folder:
        yield (replacement := Replacement(out, names, Path(folder)))
        replacement.finish()


class Replacement:
    def __init__(self, out: str, names: Collection[str], folder: Path) -> None:
        self._out, self._names, self.folder = out, names, folder
        self._old: list[str] = []
        self._kept: dict[str, str] | None = None  # the new name of each file that must not be lost

    def notes(self) -> list[str]:
        """Decide what to keep, and tell of it. Ask late, since edits after this are not seen."""
        kept = {old.split("/")[0]: new.split("/")[0] for old, new in self._plan().items()}
        listed = ", ".join(f"{old} as {new}" for old, new in kept.items() if not old.endswith(_JOURNALS))
        return [f"kept what you may have edited, which is from earlier results: {listed}"] * bool(listed)

    def finish(self) -> None:
        out, kept = self._out, self._plan()
        files = sorted(path for path in self.folder.rglob("*") if path.is_file())
        new = {path.relative_to(self.folder).as_posix(): _checksum(str(path)) for path in files}
        for old, name in kept.items():
            _rename(f"{out}/{old}", f"{out}/{name}")
        # Noted first, beside the old checksum, so that a kill leaves no file that looks edited.
        manifest = Manifest.read(out)
        for file, checksum in new.items():
            manifest.sha256.setdefault(file, []).append(checksum)
        manifest.write(out)
        # A summary goes first and comes back last, so that it never stands beside another job's files.
        for file in sorted(self._old, key=lambda file: file not in _SUMMARIES):
            if file not in kept and (file in _SUMMARIES or file not in new):
                storage.remove(f"{out}/{file}")
        for file in sorted(new, key=lambda file: file in _SUMMARIES):
            with storage.writing(f"{out}/{file}") as path:
                shutil.move(self.folder / file, path)
        manifest = Manifest.read(out)
        noted = manifest.sha256.items()
        others = {file: each for file, each in noted if file.split("/")[0] not in self._names}
        manifest.sha256 = others | {file: [checksum] for file, checksum in new.items()}
        manifest.write(out)

    def _plan(self) -> dict[str, str]:
        if self._kept is None:
            present, written = set(storage.list_folder(self._out)), Manifest.read(self._out).sha256
            self._old = [file for name in self._names if name in present for file in self._files(name)]
            # A journal that stayed would be applied to the new file, and spoil it.
            journals = present & {name + ending for name in self._names for ending in _JOURNALS}
            in_use = {journal.rpartition("-")[0] for journal in journals}
            changed = [file for file in self._old if file in in_use or self._is_changed(file, written)]
            changed += sorted(journals)
            number = next(n for n in count(1) if not any(f".kept-{n}." in f"{name}." for name in present))
            self._kept = {file: kept_name(file, number) for file in changed}
        return self._kept

    def _files(self, name: str) -> list[str]:
        if name != "chips":
            return [name]
        inside = storage.list_folder(f"{self._out}/{name}")
        return [f"{name}/{each}" for each in inside if IN_CHIPS.fullmatch(each)]

    def _is_changed(self, file: str, written: dict[str, list[str]]) -> bool:
        """One that has no checksum may be, unless it is the very same as its successor."""
        checksum, successor = _checksum(f"{self._out}/{file}"), self.folder / file
        is_ours = checksum in written.get(file, ())
        return not (is_ours or (successor.exists() and checksum == _checksum(str(successor))))


def _checksum(location: str) -> str:
    def read() -> str:
        with storage.filesystem(location).open(location) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return storage.retried(location, read)


def _rename(old: str, new: str) -> None:
    if storage.is_url(old):
        storage.retried(old, lambda: storage.filesystem(old).cp_file(old, new))
        storage.remove(old)
    else:
        Path(new).parent.mkdir(exist_ok=True)
        Path(old).rename(new)
