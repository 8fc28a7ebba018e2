"""A raster with the nodata value that the user gave."""

import dataclasses
from collections.abc import Sequence

from msr_batch.grid import Rect
from msr_batch.imagery.raster import Patch, Raster, mask_values


class WithNodata:
    """It has no reduced levels, since the source's own were averaged with that value in them."""

    def __init__(self, raster: Raster, nodata: float) -> None:
        self._raster, self._nodata = raster, nodata
        self.header = dataclasses.replace(raster.header, masked=True, levels=(0,))

    def read(self, level: int, rect: Rect, bands: Sequence[int]) -> Patch:
        pixels, cover = self._raster.read(level, rect, bands)
        return mask_values(pixels, self._nodata, cover)

    def close(self) -> None:
        self._raster.close()


def with_nodata(raster: Raster, nodata: float | str | None) -> Raster:
    return WithNodata(raster, nodata) if isinstance(nodata, float) else raster
