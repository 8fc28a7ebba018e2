"""Give GDAL the files of a bucket or a web server, through fsspec and a cache on the local disk.

A search comes back to the same parts of a scene in every round, from every worker of a machine.
"""

import io
import posixpath
import shutil
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple
from urllib.parse import urlsplit

from rasterio.abc import FileContainer

from msr_batch import storage
from msr_batch.digest import digest
from msr_batch.outages import Outage
from msr_batch.signing import signed_if_refused

_BLOCK, _UNCACHED_BLOCK = 2**20, 2**16  # without a cache only headers and samples are read
_MOST_BLOCKS = 4096  # that one process keeps on the disk
_KEPT_FREE = 2**32  # bytes, since the results may go to the same disk
ROOT = "remote"  # stands for the host in GDAL's paths, which its errors quote: a URL may hold a password


class Entry(NamedTuple):
    path: str
    size: int
    version: str


class BlockCache:
    def __init__(self, folder: Path) -> None:
        self.folder, self._written = folder, deque[Path]()

    def get(self, key: str, fetch: Callable[[], bytes]) -> bytes:
        path = self.folder / key
        with suppress(OSError):
            return path.read_bytes()
        block = fetch()
        with suppress(OSError):  # the job can do without
            self.folder.mkdir(0o700, exist_ok=True)
            if self._written and (len(self._written) >= _MOST_BLOCKS or self._is_tight()):
                self._written.popleft().unlink(missing_ok=True)
            if not self._is_tight():
                storage.write_bytes(str(path), block)
                self._written.append(path)
        return block

    def _is_tight(self) -> bool:
        return shutil.disk_usage(self.folder).free < _KEPT_FREE


class RemoteFiles(FileContainer):
    """One file and its neighbours. `known`, if given, is all that exists of the file and its sidecars."""

    def __init__(self, location: str, known: tuple[Entry, ...] | None, cache: BlockCache | None) -> None:
        address, mark, query = location.partition("?") if storage.is_http(location) else (location, "", "")
        self._host, self._query = "{}://{}".format(*urlsplit(address)[:2]), mark + query
        self.path = ROOT + address.removeprefix(self._host)
        self._files, self._cache = storage.filesystem(location), cache
        self._stem = posixpath.splitext(self.path)[0]
        self._failure: Exception | None = None
        if known is None and location.startswith("s3://"):
            known = self._listed()
        self._complete = known is not None
        self._entries: dict[str, Entry | None] = {entry.path: entry for entry in known or ()}
        self.used: set[Entry] = set()
        self.block_size = _BLOCK if cache else _UNCACHED_BLOCK
        self.block = lru_cache(4)(self._block)
        self._whole: dict[str, IO[bytes]] = {}  # from a server that sends no less

    def check(self) -> None:
        """GDAL cannot be told why a read failed, and takes a sidecar that fails for one that is absent."""
        failure, self._failure = self._failure, None
        if isinstance(failure, Outage):
            raise failure
        if failure:
            raise OSError(f"{type(failure).__name__}: {failure}")

    def entry(self, path: str) -> Entry | None:
        path = posixpath.normpath(path) if "/." in path else path
        if path not in self._entries and path.startswith(f"{ROOT}/"):
            ruled_out = self._complete and self._is_sidecar(path)
            self._entries[path] = None if ruled_out else self.guarded(lambda: self._look_up(path))
        if entry := self._entries.get(path):
            self.used.add(entry)
        return entry

    def text_sidecars(self) -> dict[str, bytes]:
        """By name, the small ones that GDAL has asked for."""
        sidecars = (each for each in self.used if self._is_sidecar(each.path) and each.path != self.path)
        small = (each for each in sidecars if each.size < _BLOCK)
        return {posixpath.basename(each.path): _File(self, each).read() for each in small}

    def guarded(self, attempt: Callable[[], Any]) -> Any:
        try:
            return None if self._failure else attempt()
        except Exception as error:
            self._failure = error
            return None

    def _is_sidecar(self, path: str) -> bool:
        return path.startswith(self._stem) and "/" not in path.removeprefix(self._stem)

    def _url(self, path: str) -> str:
        return self._host + path.removeprefix(ROOT) + self._query

    def _listed(self) -> tuple[Entry, ...] | None:
        """One request, where GDAL would ask for each of twenty sidecars."""
        asked = {"Bucket": self._host.removeprefix("s3://"), "Prefix": self._stem.removeprefix(f"{ROOT}/")}
        asked |= self._files.req_kw  # who pays
        with suppress(PermissionError):  # some buckets can be read but not listed
            request = partial(self._files.call_s3, "list_objects_v2", Delimiter="/", **asked)
            page = storage.retried(self._host, request)
            if not page["IsTruncated"]:
                rows = page.get("Contents", ())
                return tuple(Entry(f"{ROOT}/{row['Key']}", row["Size"], row["ETag"]) for row in rows)
        return None

    def _look_up(self, path: str) -> Entry | None:
        def attempt() -> Entry | None:
            try:
                info = signed_if_refused(self._url(path), self._files.info, path == self.path)
            except (FileNotFoundError, PermissionError) as error:
                # fsspec gives a web server's every failure as a missing file.
                status = getattr(error.__cause__, "status", 500) if storage.is_http(self._host) else 404
                if status >= 429:
                    raise OSError(error.__cause__) from None
                if path == self.path and (status != 404 or isinstance(error, PermissionError)):
                    raise PermissionError("access is refused") from None
                return None
            if info["type"] == "file" and info["size"] is None:  # the server does not say
                content = signed_if_refused(self._url(path), self._files.cat_file)
                self._keep(path, content)
                return Entry(path, len(content), digest(content))
            return Entry(path, info["size"], version_of(info)) if info["type"] == "file" else None

        return storage.retried(self._host, attempt)

    def _block(self, entry: Entry, number: int) -> bytes:
        fetch = partial(storage.retried, self._host, partial(self._fetch, entry, number))
        if not self._cache:
            return fetch()
        key, had_whole = partial(digest, self._url(entry.path), entry), entry.path in self._whole
        block = self._cache.get(key(number), fetch)
        if entry.path in self._whole and not had_whole:  # so that no other worker asks for it again
            for other in range(min(-(-entry.size // self.block_size), _MOST_BLOCKS)):
                self._cache.get(key(other), partial(self._fetch, entry, other))
        return block

    def _fetch(self, entry: Entry, number: int) -> bytes:
        start, stop = number * self.block_size, min((number + 1) * self.block_size, entry.size)
        if whole := self._whole.get(entry.path):
            whole.seek(start)
            return whole.read(stop - start)
        span: dict[str, Any] = {"start": start, "end": stop}
        if storage.is_http(self._host):  # or fsspec would throw away a whole file that came instead
            span = {"headers": {"Range": f"bytes={start}-{stop - 1}"}}
        block = signed_if_refused(self._url(entry.path), partial(self._files.cat_file, **span))
        if len(block) == entry.size > stop - start:  # a server may ignore the range
            self._keep(entry.path, block)
            return block[start:stop]
        if len(block) != stop - start:
            raise OSError(f"the server sent {len(block)} of {stop - start} bytes")
        return block

    def _keep(self, path: str, content: bytes) -> None:
        self._whole[path] = file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        file.write(content)

    def open(self, path: str, mode: str = "r", **options: Any) -> _File:
        return _File(self, self._existing(path))

    def isfile(self, path: str) -> bool:
        return self.entry(path) is not None

    def size(self, path: str) -> int:
        return self._existing(path).size

    def _existing(self, path: str) -> Entry:
        if not (entry := self.entry(path)):
            raise FileNotFoundError(path)
        return entry

    def isdir(self, path: str) -> bool:
        return False

    def ls(self, path: str) -> list[str]:
        return []

    def mtime(self, path: str) -> int:
        return 0

    def rm(self, path: str) -> None:
        raise PermissionError(path)


class _File(io.RawIOBase):
    def __init__(self, files: RemoteFiles, entry: Entry) -> None:
        self._files, self._entry, self._at = files, entry, 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._entry.size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        stop, parts = min(self._at + size if size >= 0 else self._entry.size, self._entry.size), []
        while self._at < stop:
            number, skip = divmod(self._at, self._files.block_size)
            if not (block := self._files.guarded(partial(self._files.block, self._entry, number))):
                break
            parts.append(block[skip : skip + stop - self._at])
            self._at += len(parts[-1])
        return b"".join(parts)


def version_of(info: dict[str, Any]) -> str:
    """What changes when a file does, by whichever name its file system gives that."""
    keys = ("size", "mtime", "ETag", "etag", "Last-Modified")
    return " ".join(str(info[key]) for key in keys if key in info)
