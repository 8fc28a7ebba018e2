"""Expand what the user named, such as folders, patterns, lists and STAC items, into sources."""

import dataclasses
import glob
import posixpath
import tarfile
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msr_batch import storage
from msr_batch.errors import SettingsError, SourceError, explained
from msr_batch.imagery.sources import listing
from msr_batch.imagery.sources.band_files import join_band_files
from msr_batch.imagery.sources.left_out import LeftOut
from msr_batch.imagery.sources.metadata import with_metadata
from msr_batch.imagery.sources.own_files import is_map, without_copies, without_own
from msr_batch.imagery.sources.sorting import IMAGES, images_among
from msr_batch.imagery.sources.source import Source, is_gdal_name
from msr_batch.imagery.sources.stac.fetching import is_stac
from msr_batch.imagery.sources.stac.narrowing import Narrowing
from msr_batch.imagery.sources.stac.scenes import stac_sources
from msr_batch.locations import shown

MOST_SOURCES = 1_000_000
_FEW = 64  # files in a bucket, for which one more request each is no burden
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
    sources = without_copies(join_band_files(list(found.values()), bands, left_out), left_out)
    if not (sources := without_own(sources, out) if out else sources):
        raise SourceError("the only images there are an earlier run's output")
    return list(_named_apart(sources))


def _named_apart(sources: Iterable[Source]) -> Iterator[Source]:
    """Results know a scene by its name alone."""
    counts = Counter[str]()
    for source in sources:
        counts[name := storage.legible(source.name)] += 1
        yield dataclasses.replace(source, name=f"{name} ({counts[name]})" if counts[name] > 1 else name)


def _stored(array: Any, number: int, out: str | None) -> Source:
    from msr_batch.imagery.sources.arrays import store_array

    if out is None:
        raise ValueError("only `run` takes arrays")
    name = str(getattr(array, "name", None) or f"array {number}")
    return Source(name, (store_array(array, out, number),), is_zarr=True)


def _expand(name: str, bands: Any, left_out: LeftOut, narrowing: Narrowing) -> Iterator[Source]:
    if storage.suffix(name) in _LISTS:
        yield from _listed(name, bands, left_out, narrowing)
    elif is_stac(name, storage.suffix(name) in IMAGES or listing.is_archive(name)) and not glob.has_magic(
        shown(name)
    ):
        yield from stac_sources(name, bands, narrowing, left_out)
    elif is_gdal_name(name):
        yield Source(shown(name), (name,))
    elif not (found := _images(name, bands, left_out, narrowing)):
        inside = f", but has subfolders; to search those, give '{name.rstrip('/')}/**/*'"
        raise ValueError("it holds no images" + inside * ("subfolder" in left_out.counts()))
    else:
        yield from found


def _source(path: str, is_one_of_few: bool = True) -> Source:
    location = storage.absolute(path)
    source = Source(shown(path), (location,), is_zarr=_is_zarr(location))
    may_ask = not storage.is_url(location) or (is_one_of_few and not storage.is_http(location))
    with suppress(PermissionError):  # how a bucket that cannot be listed says that a file is absent
        return with_metadata(
            source, shown(location), lambda name: may_ask and storage.exists(name), storage.read_bytes
        )
    return source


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
            plain = storage.suffix(path) in IMAGES and not glob.has_magic(path)
            yield from (
                [_source(path, len(lines) <= _FEW)] if plain else _expand(path, bands, left_out, narrowing)
            )


def _meant(entry: str, name: str) -> str:
    """A relative path is from the list's folder or, as `find` writes them, from the working one."""
    near = storage.beside(name, entry)
    if storage.is_url(near) or not Path(entry).exists():
        return near
    if Path(near).exists() and not Path(near).samefile(entry):
        raise ValueError("it exists both beside the list and in the working folder; give its full path")
    return entry


def _images(name: str, bands: Any, left_out: LeftOut, narrowing: Narrowing) -> list[Source]:
    location = storage.absolute(name)
    files = storage.filesystem(location)
    if storage.is_http(name) or files.isfile(location):
        return _in_archive(name, left_out) if listing.is_archive(name) else [_source(name)]
    if _is_zarr(location):
        return [_source(name)]
    if files.isdir(location):
        return _among(listing.of_folder(name), bands, left_out, narrowing)
    if glob.has_magic(name):
        return _among(listing.of_pattern(name), bands, left_out, narrowing, storage.suffix(name))
    files.info(location)  # says why, also where the cause is not a missing file
    return [_source(name)]


def _among(
    files: listing.Listing, bands: Any, left_out: LeftOut, narrowing: Narrowing, ending: str | None = None
) -> list[Source]:
    """`ending` is that of a pattern, which does not list the sidecars."""
    names, sources, packed = images_among(files, left_out, ending or ""), list[Source](), []
    for name in names:
        if listing.is_archive(name):
            packed.append(name)
        elif listing.is_product(name):
            sources += _among(listing.of_folder(name), bands, left_out, narrowing)
        elif storage.suffix(name) == ".json":
            sources += stac_sources(name, bands, narrowing, left_out)
        elif ending is not None or storage.suffix(name) == ".zarr":
            sources.append(_source(name, len(names) <= _FEW))
        else:
            source = Source(shown(name), (files.files[name],))
            sources.append(with_metadata(source, name, files.files.__contains__, files.read))
    sources = _without_maps(sources, left_out)
    loose = {source.name for source in sources}
    for name in packed:
        try:
            members = _in_archive(name, left_out)
        except zipfile.BadZipFile, tarfile.TarError:
            members = [_source(name)]  # describing it fails, or skips it
        if members and all(
            each.name.replace(f"{posixpath.basename(name)}/", "") in loose for each in members
        ):
            left_out.add("unpacked archive", name)
        else:
            sources += members
    return sources


def _in_archive(name: str, left_out: LeftOut) -> list[Source]:
    with listing.of_archive(name) as files:
        return _among(files, None, left_out, Narrowing())


def _without_maps(sources: list[Source], left_out: LeftOut) -> list[Source]:
    """Unless there is nothing else."""
    if len(sources) < 2 or (len(sources) > _FEW and storage.is_url(sources[0].location)):
        return sources
    maps = set(filter(is_map, sources))
    for source in (maps := maps if len(maps) < len(sources) else set()):
        left_out.add("saliency map", source.name)
    return [source for source in sources if source not in maps]


def _is_zarr(location: str) -> bool:
    if storage.suffix(location) in IMAGES or "?" in location:
        return False
    return any(storage.filesystem(location).isfile(f"{location}/{marker}") for marker in _ZARR_MARKERS)
