"""Find and describe the scenes of a job, without reading them whole."""

import dataclasses
import glob
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from msr_batch import storage
from msr_batch.digest import digest
from msr_batch.errors import MsrBatchError, SourceError, without_secrets
from msr_batch.imagery.gdal_raster import GdalRaster
from msr_batch.imagery.overviews import sound_levels
from msr_batch.imagery.raster import Header, Raster
from msr_batch.imagery.view import View, choose_bands, measure_stretch

LARGEST_SIDE = 4_000_000
_IMAGE_SUFFIXES = {".tif", ".tiff", ".jpg", ".jpeg", ".png", ".jp2", ".vrt", ".zarr"}
_ZARR_MARKERS = ("zarr.json", ".zarray", ".zgroup")


@dataclass(frozen=True)
class Scene:
    name: str  # as the user gave it, less any secret
    location: str
    is_zarr: bool
    header: Header
    view: View
    fingerprint: str  # changes when the source does


def find_sources(sources: Sequence[str]) -> list[str]:
    """Expand folders and patterns, in a fixed order, naming each scene once."""
    found: dict[str, str] = {}
    for source in sources:
        with source_errors(f"cannot open {source}"):
            for name in _expand(source):
                found.setdefault(storage.absolute(name), name)
    return list(found.values())


def describe(source: str, bands: Sequence[int] | None = None, *, rendered: bool = True) -> Scene:
    """A scene that is only copied need not be `rendered`, and may have any bands."""
    location = storage.absolute(source)
    with source_errors(f"cannot open {source}"):
        is_zarr = _is_zarr(location)
        with closing(open_raster(location, is_zarr)) as raster:
            header = raster.header
            if not 0 < min(header.width, header.height) <= max(header.width, header.height) <= LARGEST_SIDE:
                raise ValueError(
                    f"it is {header.width} x {header.height} px, and a side may be 1 to {LARGEST_SIDE}"
                )
            chosen = choose_bands(header, bands) if rendered else (0,)
            view = View(chosen, measure_stretch(raster, chosen) if rendered else None)
            if not is_zarr:
                header = dataclasses.replace(header, levels=sound_levels(raster, chosen))
        fingerprint = digest(without_secrets(location), _version(location, raster.files), header)
    return Scene(without_secrets(source), location, is_zarr, header, view, fingerprint)


def open_raster(location: str, is_zarr: bool) -> Raster:
    if not is_zarr:
        return GdalRaster(location)
    from msr_batch.imagery.zarr_raster import open_zarr  # slow to import, and most sources need none of it

    return open_zarr(location)


@contextmanager
def source_errors(what: str) -> Iterator[None]:
    """Each library and file system raises its own kinds of error, and all mean the same to the user."""
    try:
        yield
    except MsrBatchError:
        raise
    except FileNotFoundError:
        raise SourceError(f"{what}: no such file or folder") from None
    except Exception as error:
        # Not chained: the cause may quote a signed URL.
        raise SourceError(f"{what}: {error.__cause__ or error}") from None


def _expand(source: str) -> list[str]:
    if source.startswith(("http://", "https://")):
        return [source]
    location = storage.absolute(source)
    files = storage.filesystem(location)
    if files.isfile(location) or _is_zarr(location):
        return [source]
    if files.isdir(location):
        names = (PurePosixPath(path).name for path in files.ls(location, detail=False))
        paths = [f"{source.rstrip('/')}/{name}" for name in names if not name.startswith(".")]
    elif not glob.has_magic(source):
        raise FileNotFoundError
    elif storage.is_url(source):
        paths = [files.unstrip_protocol(path) for path in files.glob(source)]
    else:
        paths = glob.glob(str(Path(source).expanduser()), recursive=True)  # noqa: PTH207
    images = sorted(path for path in paths if PurePosixPath(path).suffix.lower() in _IMAGE_SUFFIXES)
    if not images:
        raise ValueError("it holds no images")
    return images


def _is_zarr(location: str) -> bool:
    if PurePosixPath(without_secrets(location)).suffix.lower() in _IMAGE_SUFFIXES - {".zarr"}:
        return False
    return any(storage.filesystem(location).isfile(f"{location}/{marker}") for marker in _ZARR_MARKERS)


def _version(location: str, parts: Sequence[str]) -> list[str]:
    """The size and time stamp of every file that the scene is made of."""
    files = storage.filesystem(location)
    if parts:
        entries = [storage.filesystem(part).info(part) for part in parts]
    else:
        entries = [entry for _, entry in sorted(files.find(location, detail=True).items())]
    keys = ("size", "mtime", "ETag", "Last-Modified")
    return [str(entry.get(key)) for entry in entries for key in keys]
