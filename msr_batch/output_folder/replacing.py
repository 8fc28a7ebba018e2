"""Put new files in an output folder, and keep each old one that is not as msr-batch wrote it."""

import hashlib
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, compress, count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from msr_batch import storage
from msr_batch.output_folder.folders import Fingerprints, files_in
from msr_batch.output_folder.manifest import Manifest
from msr_batch.output_folder.names import CACHES, DETECTIONS, FOLDERS, RECORDS, kept_name

_JOURNALS = ("-wal", "-shm", "-journal")  # where SQLite holds edits to a GeoPackage that is open
_SUMMARIES = ("report.json", "evaluation.json")
_REQUESTS = 32


@contextmanager
def replacing(out: str, names: Collection[str]) -> Iterator[Replacement]:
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
        self._present: set[str] = set()
        self._kept: dict[str, str] | None = None  # the new name of each file that must not be lost

    def notes(self) -> list[str]:
        """Decide what to keep, and tell of it. Ask late, since edits after this are not seen."""
        kept = {old.split("/")[0]: new.split("/")[0] for old, new in self._plan().items()}
        listed = ", ".join(f"{old} as {new}" for old, new in kept.items() if not old.endswith(_JOURNALS))
        return [f"kept what you may have edited, which is from earlier results: {listed}"] * bool(listed)

    def finish(self) -> None:
        out, kept, new = self._out, self._plan(), sorted(self.folder.iterdir())
        files = {path.name: [_checksum(str(path))] for path in new if path.is_file()}
        folders = {
            path.name: [Fingerprints.stored(self._checksums(path.name))] for path in new if path.is_dir()
        }
        for old, name in kept.items():
            _rename(f"{out}/{old}", f"{out}/{name}")
        # Noted first, beside the old checksum, so that a kill leaves no file that looks edited.
        self._note(files, folders, replace=False)
        # A summary goes first and comes back last, so that it never stands beside another job's files.
        for name in sorted(self._present & {*self._names}, key=lambda name: name not in _SUMMARIES):
            gone = (
                file for file in self._old(name) if name in _SUMMARIES or not (self.folder / file).is_file()
            )
            caches = (file for file in CACHES if file.startswith(f"{name}/"))
            self._each(lambda file: storage.remove(f"{out}/{file}"), chain(gone, caches))
            if name in files and Path(out, name).is_dir():  # a folder of parts gives way to one file
                for folder, _, _ in os.walk(Path(out, name), topdown=False):
                    Path(folder).rmdir()
        for name in folders:
            self._each(self._move, (f"{name}/{file}" for file in files_in(f"{self.folder}/{name}")))
        for name in sorted(files, key=lambda name: name in _SUMMARIES):
            self._move(name)
        self._note(files, folders, replace=True)

    def _checksums(self, name: str) -> Iterator[tuple[str, str]]:
        for file in files_in(f"{self.folder}/{name}"):
            yield f"{name}/{file}", _checksum(f"{self.folder}/{name}/{file}")

    def _note(self, files: dict[str, list[str]], folders: dict[str, list[str]], replace: bool) -> None:
        manifest = Manifest.read(self._out)
        for noted, new in ((manifest.sha256, files), (manifest.fingerprints, folders)):
            for name in self._names if replace else ():
                noted.pop(name, None)
            noted |= {name: noted.get(name, []) + values for name, values in new.items()}
        manifest.write(self._out)

    def _move(self, file: str) -> None:
        with storage.writing(f"{self._out}/{file}") as path:
            shutil.move(self.folder / file, path)

    def _each(self, action: Callable[[str], bool | None], files: Iterator[str]) -> list[str]:
        """Gives those for which it is true. A bucket is sent many requests at once."""
        chosen = list[str]()
        with ThreadPoolExecutor(_REQUESTS) as pool:
            apply = pool.map if storage.is_url(self._out) else map
            while some := list(islice(files, 32 * _REQUESTS)):
                chosen += compress(some, list(apply(action, some)))
        return chosen

    def _plan(self) -> dict[str, str]:
        if self._kept is None:
            present, manifest = set(storage.list_folder(self._out)), Manifest.read(self._out)
            fingerprints = [Fingerprints(each) for each in chain(*manifest.fingerprints.values())]
            # A journal that stayed would be applied to the new file, and spoil it.
            journals = present & {name + ending for name in self._names for ending in _JOURNALS}
            in_use = {journal.rpartition("-")[0] for journal in journals}

            def is_changed(file: str) -> bool:
                """One that has no checksum may be, unless it is the very same as its successor."""
                checksum, successor = _checksum(f"{self._out}/{file}"), self.folder / file
                if checksum in manifest.sha256.get(file, ()) or any(
                    (file, checksum) in each for each in fingerprints
                ):
                    return file in in_use
                return file in in_use or not (successor.is_file() and checksum == _checksum(str(successor)))

            old = (file for name in self._names if name in present for file in self._old(name))
            changed = self._each(is_changed, old) + sorted(journals)
            number = next(n for n in count(1) if not any(f".kept-{n}." in f"{name}." for name in present))
            self._present, self._kept = present, {file: kept_name(file, number) for file in changed}
        return self._kept

    def _old(self, name: str) -> Iterator[str]:
        place = f"{self._out}/{name}"
        if name == DETECTIONS and storage.retried(place, lambda: storage.filesystem(place).isdir(place)):
            return (f"{name}/{file}" for file in files_in(place))  # a stranger there would be read as a part
        if name not in FOLDERS:
            return iter([name])
        return (f"{name}/{file}" for file in files_in(place) if FOLDERS[name].fullmatch(file))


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
        Path(new).parent.mkdir(parents=True, exist_ok=True)
        Path(old).rename(new)
