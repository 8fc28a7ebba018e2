"""What msr-batch wrote beside a scene is no further scene."""

import json
import os
import posixpath
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cache

from msr_batch import storage
from msr_batch.config import SceneOptions
from msr_batch.digest import digest
from msr_batch.errors import OutputError, SourceError, explained
from msr_batch.imagery.describing import describe
from msr_batch.imagery.sources.left_out import LeftOut
from msr_batch.imagery.sources.source import Source, is_gdal_name
from msr_batch.output_folder.manifest import Manifest
from msr_batch.output_folder.names import STORE

MAP_MARK = "msr-batch saliency map"  # in the header of each TIFF or PNG that `saliency` writes
_HEADER = 4096  # bytes
_TILE_SIZES = range(512, 2**16 + 1, 512)


def is_map(source: Source) -> bool:
    if source.is_zarr:
        return storage.exists(f"{source.location}/saliency/.zarray")
    if storage.suffix(source.location) not in (".tif", ".tiff", ".png") or is_gdal_name(source.location):
        return False
    with suppress(Exception):  # describing it will say why
        return MAP_MARK.encode() in storage.filesystem(source.location).cat_file(source.location, 0, _HEADER)
    return False


def without_own(sources: list[Source], out: str) -> list[Source]:
    """A list, or a pattern that the shell expanded, may name what this very job is going to replace."""
    with explained(OutputError, f"cannot write to {out}"):
        manifest = Manifest.read(out)
    real = cache(
        lambda folder: folder if storage.is_url(folder) else storage.with_slashes(os.path.realpath(folder))
    )

    def is_own(source: Source) -> bool:
        folder, _, name = source.location.rpartition("/")
        above, _, inside = f"{real(folder)}/{name}".partition(f"{real(out)}/")
        # What else is in the records and the store is never replaced, and may be meant.
        return not above and (name == STORE or not source.is_zarr) and manifest.covers(inside.split("/"))

    return [source for source in sources if not is_own(source)] if manifest.outputs else sources


def without_copies(sources: list[Source], left_out: LeftOut) -> list[Source]:
    """With both a scene and the store that `ingest` made of it, each object would count twice."""
    originals = [source for source in sources if not source.is_zarr]
    copies = {source for source in sources if originals and source.is_zarr and _is_copy(source, originals)}
    for copy in copies:
        left_out.add("ingested duplicate", copy.name)
    return [source for source in sources if source not in copies] if copies else sources


def _is_copy(store: Source, originals: Sequence[Source]) -> bool:
    from msr_batch.imagery.levels.pyramid import ATTRIBUTE  # slow to import

    file = f"{store.location}/.zattrs"
    if not storage.exists(file) or ATTRIBUTE.encode() not in (content := storage.read_bytes(file)):
        return False
    if posixpath.splitext(store.location)[0] in (posixpath.splitext(each.location)[0] for each in originals):
        return True
    attributes = json.loads(content)
    size = [attributes[ATTRIBUTE]["header"][side] for side in ("width", "height")]
    return any(attributes.get("origin") in _origins(each) for each in originals if _size(each) == size)


def _size(source: Source) -> list[int] | None:
    with suppress(OSError, ValueError, SourceError), closing(source.open(source.remotes())) as raster:
        return [raster.header.width, raster.header.height]
    return None


def _origins(source: Source) -> list[str]:
    """What `ingest` would note of it."""
    with suppress(SourceError):
        scene = describe(source, SceneOptions(bands=(1,), stretch=(0, 1), nodata="none"))
        return [digest(scene.fingerprint, size) for size in _TILE_SIZES]
    return []
