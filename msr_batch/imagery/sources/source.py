"""Where a scene's pixels are, in a form that any worker can open."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass

from msr_batch import storage
from msr_batch.imagery.formats.band_stack import BandStack
from msr_batch.imagery.formats.gdal_raster import GdalRaster
from msr_batch.imagery.raster import Raster, Scaling
from msr_batch.imagery.sources.remote import BlockCache, Entry, RemoteFiles


@dataclass(frozen=True)
class Source:
    name: str  # as the user gave it, less any secret
    parts: tuple[str, ...]  # several are its bands, which may differ in resolution
    band_names: tuple[str, ...] = ()  # one for each part or, if there is only one, for each of its bands
    is_zarr: bool = False
    alpha: bool = True  # whether a band that is called alpha is one
    entries: tuple[tuple[Entry, ...], ...] = ()  # for each remote part, its file and sidecars, once known
    scalings: tuple[Scaling, ...] = ()  # for each part, what a catalogue states in place of the file
    date: str | None = None  # when it was taken, in ISO 8601
    fault: str | None = None  # why it cannot be opened, where a catalogue has shown that already

    @property
    def location(self) -> str:
        return self.parts[0]

    def is_just(self, bands: Sequence[int | str] | None) -> bool:
        """Whether its parts were picked by this --bands, which then means all of it."""
        return self.band_names == tuple(map(str, bands or ())) and len(self.band_names) == len(self.parts)

    def remotes(self, cache: BlockCache | None = None) -> list[RemoteFiles | None]:
        if self.fault:
            raise ValueError(self.fault)
        return [
            RemoteFiles(part, self.entries[index] if self.entries else None, cache)
            if storage.is_url(part) and not self.is_zarr and not is_gdal_name(part)
            else None
            for index, part in enumerate(self.parts)
        ]

    def open(self, remotes: list[RemoteFiles | None]) -> Raster:
        if self.is_zarr:
            from msr_batch.imagery.formats.zarr_raster import open_zarr  # slow to import

            return open_zarr(self.location)
        for remote in filter(None, remotes):
            if not remote.entry(remote.path):
                remote.check()
                raise FileNotFoundError
        is_stack = len(self.band_names) == len(self.parts)
        names = () if is_stack else self.band_names
        rasters = [
            GdalRaster(*opening, self.alpha, names) for opening in zip(self.parts, remotes, strict=True)
        ]
        for raster, scaling in zip(rasters, self.scalings, strict=False):
            if len(scaling) >= (bands := len(raster.header.colours)):  # it may list alpha too
                raster.header = dataclasses.replace(raster.header, scaling=scaling[:bands])
        return BandStack(rasters, self.band_names) if is_stack else rasters[0]


def is_gdal_name(name: str) -> bool:
    """Such as that of a subdataset, or of a file in a zip."""
    return bool(re.match(r"/vsi\w+/|[A-Z][A-Za-z0-9_]+:(?!//)", name))
