"""The files of a folder, a pattern or an archive."""

import glob
import posixpath
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from msr_batch import storage
from msr_batch.locations import shown
from msr_batch.output_folder.manifest import without_outputs

_ARCHIVE = re.compile(r"\.(zip|tar|tar\.gz|tgz)$", re.IGNORECASE)
_HIDDEN = re.compile(r"(^|/)(\.|__MACOSX/)")


class Listing(NamedTuple):
    files: dict[str, str]  # a location for each name, which is as the user would type it
    subfolders: list[str]
    read: Callable[[str], bytes]  # by name


def is_archive(name: str) -> bool:
    return bool(_ARCHIVE.search(storage.name_of(name).name))


def is_product(name: str) -> bool:
    """A folder that keeps its images in subfolders."""
    return storage.suffix(name) == ".safe"


def of_folder(name: str) -> Listing:
    location, name = storage.absolute(name), storage.with_slashes(name).rstrip("/")
    files = storage.filesystem(location)
    if is_product(name):
        root = files._strip_protocol(location)
        found = storage.retried(location, lambda: files.find(location))
        kinds = {path.removeprefix(f"{root}/"): "file" for path in found}
    else:
        rows = storage.retried(location, lambda: files.ls(location, detail=True))
        kinds = {posixpath.basename(row["name"]): row["type"] for row in rows}
    return _of(
        {f"{name}/{each}": kind for each, kind in kinds.items() if each and not _HIDDEN.search(each)}, name
    )


def of_pattern(pattern: str) -> Listing:
    if storage.is_url(pattern):
        files = storage.filesystem(pattern)
        kinds = {
            files.unstrip_protocol(path): row["type"]
            for path, row in files.glob(pattern, detail=True).items()
        }
    else:
        paths = glob.glob(str(Path(pattern).expanduser()), recursive=True)  # noqa: PTH207
        kinds = {storage.with_slashes(path): "directory" if Path(path).is_dir() else "file" for path in paths}
    entered = set(map(posixpath.dirname, kinds))
    stores = tuple(f"{path}/" for path in kinds if storage.suffix(path) in (".zarr", ".safe"))
    outer = {path: kind for path, kind in kinds.items() if not path.startswith(stores)}
    listing = _of(outer, pattern)
    return listing._replace(subfolders=[path for path in listing.subfolders if path not in entered])


def _of(kinds: dict[str, str], named: str) -> Listing:
    names = without_outputs(sorted(kinds), named)
    folders = {
        name
        for name in names
        if kinds[name] == "directory" and storage.suffix(name) not in (".zarr", ".safe")
    }
    if len(folders) == len(names) < len(kinds):
        raise ValueError("the only images there are an earlier run's output")
    files = {name: storage.absolute(name) for name in names if name not in folders}
    return Listing(files, sorted(folders), lambda name: storage.read_bytes(files[name]))


@contextmanager
def of_archive(name: str) -> Iterator[Listing]:
    """At every depth. GDAL reads the images where they are."""
    location, kind = storage.absolute(name), "zip" if storage.suffix(name) == ".zip" else "tar"
    archive: Any
    with (
        storage.filesystem(location).open(location) as file,
        zipfile.ZipFile(file) if kind == "zip" else tarfile.open(fileobj=file) as archive,
    ):
        if kind == "zip":
            paths, opened = [each.filename for each in archive.infolist() if not each.is_dir()], archive.open
        else:
            paths, opened = [each.name for each in archive if each.isfile()], archive.extractfile
        members, files = {}, {}
        for path in sorted(paths):
            if not _HIDDEN.search(inner := path.replace("\\", "/").removeprefix("./")):
                own = f"{shown(name)}/{inner}"
                members[own], files[own] = path, f"/vsi{kind}/{{{storage.gdal_path(location)}}}/{inner}"
        yield Listing(files, [], lambda own: opened(members[own]).read())
