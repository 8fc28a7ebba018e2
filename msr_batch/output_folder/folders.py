"""The outputs that are folders. They may hold millions of files, so nothing here keeps a list of those."""

import base64
import hashlib
import os
from array import array
from collections.abc import Iterable, Iterator

import numpy as np

from msr_batch import storage


def files_in(folder: str) -> Iterator[str]:
    """Their paths from there, at any depth. One that has been given may be moved or removed."""
    if storage.is_url(folder):
        files = storage.filesystem(folder)
        for path in storage.retried(folder, lambda: files.find(folder)):
            yield files.unstrip_protocol(path).removeprefix(f"{folder}/")
    elif os.path.isdir(folder):  # noqa: PTH112
        with os.scandir(folder) as entries:
            for entry in entries:
                inner = files_in(entry.path) if entry.is_dir() else None
                yield from [entry.name] if inner is None else (f"{entry.name}/{name}" for name in inner)


class Fingerprints:
    """Eight bytes for each file, from its name and checksum."""

    def __init__(self, stored: str = "") -> None:
        self._sorted = np.frombuffer(base64.b64decode(stored), "<u8")

    @staticmethod
    def stored(files: Iterable[tuple[str, str]]) -> str:
        values = np.array(array("Q", (_fingerprint(*file) for file in files)), "<u8")
        return base64.b64encode(np.sort(values).tobytes()).decode()

    def __contains__(self, file: tuple[str, str]) -> bool:
        place = self._sorted.searchsorted(value := np.uint64(_fingerprint(*file)))
        return bool(place < len(self._sorted) and self._sorted[place] == value)


def _fingerprint(name: str, checksum: str) -> int:
    return int.from_bytes(hashlib.sha256(os.fsencode(f"{checksum} {name}")).digest()[:8])
