"""Expand what the user named, such as folders, patterns, lists and STAC items, into sources."""

import dataclasses
import glob
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from msr_batch import storage
from msr_batch.errors import OutputError, SettingsError, SourceError, explained
from msr_batch.imagery.sources.left_out import LeftOut
from msr_batch.imagery.sources.source import Source, is_gdal_name
from msr_batch.imagery.sources.stac.fetching import is_stac
from msr_batch.imagery.sources.stac.narrowing import Narrowing
from msr_batch.imagery.sources.stac.scenes import stac_sources
from msr_batch.locations import shown
from msr_batch.output_folder.manifest import Manifest, without_outputs
from msr_batch.output_folder.names import STORE

MOST_SOURCES = 1_000_000
_FILES = {".tif", ".tiff", ".jpg", ".jpeg", ".png", ".jp2", ".j2k", ".vrt", ".webp", ".bmp", ".img", ".ntf"}
_LISTS = {".txt", ".lst", ".list"}
_ZARR_MARKERS = ("zarr.json", ".zarray", ".zgroup")


def find_sources(
    given: Sequence[Any],
    bands: Any = None,
    out: str | None = None,
    left_out: LeftOut | None = None,
    narrowing: Narrowing | None = None,
) -> list[Source]:
    """In a fixed order, naming each scene once. Arrays are written to `out`, for the workers to read."""
    found: dict[tuple[str, ...], Source] = {}
    left_out, narrowing = left_out or LeftOut(), narrowing or Narrowing()
    for number, item in enumerate(given):
        given_as = item if isinstance(item, str) else "the array"
        with explained(SourceError, f"cannot open {given_as}", given_as):
            for source in (
                _expand(item, bands, left_out, narrowing)
                if isinstance(item, str)
                else [_stored(item, number, out)]
            ):
                found.setdefault(source.parts, source)
        if len(found) > MOST_SOURCES:
            raise SourceError(f"a job can have up to {MOST_SOURCES:,} scenes; split this one")
    if not found:
        raise SourceError("; ".join(["there is nothing to search", *left_out.notes()]))
    if narrowing.dates and not narrowing.used:
        raise SettingsError("--dates narrows a STAC search or catalogue, and no source is one")
    sources = _without_copies(list(found.values()))
    if not (sources := _without_own(sources, out) if out else sources):
        raise SourceError("the only images there are an earlier run's output")
    return list(_named_apart(sources))


def _without_own(sources: list[Source], out: str) -> list[Source]:
    """A list, or a pattern that the shell expanded, may name what this very job is going to replace."""
    with explained(OutputError, f"cannot write to {out}"):
        manifest = Manifest.read(out)
    real = cache(lambda folder: folder if storage.is_url(folder) else os.path.realpath(folder))

    def is_own(source: Source) -> bool:
        folder, _, name = source.location.rpartition("/")
        above, _, inside = f"{real(folder)}/{name}".partition(f"{real(out)}/")
        # What else is in the records and the store is never replaced, and may be meant.
        return not above and (name == STORE or not source.is_zarr) and manifest.covers(inside.split("/"))

    return [source for source in sources if not is_own(source)] if manifest.outputs else sources


def _without_copies(sources: list[Source]) -> list[Source]:
    """With both scene.tif and the scene.zarr that `ingest` made of it, each object would count twice."""
    twins = {f"{source.location.rpartition('.')[0]}.zarr" for source in sources if not source.is_zarr}
    return [source for source in sources if not (source.location in twins and _is_ingested(source.location))]


def _is_ingested(location: str) -> bool:
    from msr_batch.imagery.levels.pyramid import ATTRIBUTE  # slow to import

    file = f"{location}/.zattrs"
    return storage.exists(file) and ATTRIBUTE.encode() in storage.read_bytes(file)


def _named_apart(sources: Iterable[Source]) -> Iterator[Source]:
    """Results know a scene by its name alone."""
    counts = Counter[str]()
    for source in sources:
        counts[source.name] += 1
        count = counts[source.name]
        yield dataclasses.replace(source, name=f"{source.name} ({count})") if count > 1 else source


def _stored(array: Any, number: int, out: str | None) -> Source:
    from msr_batch.imagery.sources.arrays import store_array

    if out is None:
        raise ValueError("only `run` takes arrays")
    name = str(getattr(array, "name", None) or f"array {number}")
    return Source(name, (store_array(array, out, number),), is_zarr=True)


def _expand(name: str, bands: Any, left_out: LeftOut, narrowing: Narrowing) -> Iterator[Source]:
    if storage.suffix(name) in _LISTS:
        yield from _listed(name, bands, left_out, narrowing)
    elif is_stac(name, storage.suffix(name) in _FILES) and not glob.has_magic(shown(name)):
        yield from stac_sources(name, bands, narrowing, left_out)
    elif is_gdal_name(name):
        yield Source(shown(name), (name,))
    else:
        for path in _images(name, left_out):
            yield from (
                stac_sources(path, bands, narrowing, left_out)
                if storage.suffix(path) == ".json"
                else [_source(path)]
            )


def _source(path: str) -> Source:
    location = storage.absolute(path)
    return Source(shown(path), (location,), is_zarr=_is_zarr(location))


def _listed(name: str, bands: Any, left_out: LeftOut, narrowing: Narrowing) -> Iterator[Source]:
    lines = list(storage.read_lines(storage.absolute(name)))
    if not 0 < len(lines) <= MOST_SOURCES:
        raise ValueError(f"it lists {len(lines):,} scenes, and a list can have 1 to {MOST_SOURCES:,}")
    for number, line in lines:
        entry = line.strip('"')  # as Windows copies a path
        with explained(SourceError, f"cannot open {entry}, on line {number} of {name}", entry, name):
            if storage.suffix(entry) in _LISTS:
                raise ValueError("a list cannot name another")
            path = _meant(entry if storage.is_url(entry) else entry.replace("\\", "/"), name)
            # Opening the scene will tell if it is missing, and can then skip it.
            plain = storage.suffix(path) in _FILES and not glob.has_magic(path)
            yield from [_source(path)] if plain else _expand(path, bands, left_out, narrowing)


def _meant(entry: str, name: str) -> str:
    """A relative path is from the list's folder or, as `find` writes them, from the working one."""
    near = storage.beside(name, entry)
    if storage.is_url(near) or not Path(entry).exists():
        return near
    if Path(near).exists() and not Path(near).samefile(entry):
        raise ValueError("it exists both beside the list and in the working folder; give its full path")
    return entry


def _images(name: str, left_out: LeftOut) -> list[str]:
    if storage.is_http(name):
        return [name]
    location = storage.absolute(name)
    files = storage.filesystem(location)
    if files.isfile(location) or _is_zarr(location):
        return [name]
    suffixes = _FILES | {".zarr"}
    if files.isdir(location):
        paths = [f"{name.rstrip('/')}/{each}" for each in storage.list_folder(location) if each[0] != "."]
        for path in paths:
            if storage.suffix(path) not in suffixes:
                left_out.add("other file", path)
    elif not glob.has_magic(name):
        files.info(location)  # says why, also where the cause is not a missing file
        return [name]
    else:
        suffixes |= {storage.suffix(name)} - {"", ".*"}
        if storage.is_url(name):
            paths = [files.unstrip_protocol(path) for path in files.glob(name)]
        else:
            paths = glob.glob(str(Path(name).expanduser()), recursive=True)  # noqa: PTH207
    if not (found := sorted(path for path in paths if storage.suffix(path) in suffixes)):
        raise ValueError("it holds no images")
    return without_outputs(found, name)


def _is_zarr(location: str) -> bool:
    if storage.suffix(location) in _FILES or "?" in location:
        return False
    return any(storage.filesystem(location).isfile(f"{location}/{marker}") for marker in _ZARR_MARKERS)
