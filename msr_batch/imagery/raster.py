"""What every kind of source offers: a header, and patches of its levels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Literal, NamedTuple, Protocol

import cv2
import numpy as np

from msr_batch.grid import Rect
from msr_batch.imagery.places.georeference import Georeference

# What must be decoded to read a window: the tiles under it, its whole rows, or all rows before it too.
Access = Literal["tiles", "rows", "stream"]
LARGEST_TILE = 2048
# Up to this many pixels, a scene that is not tiled is decoded whole rather than ingested.
SMALL_SCENE = 2**24
# For each band, the scale and offset that turn stored values into real ones. Empty if no band has any.
Scaling = tuple[tuple[float, float], ...]
_LARGEST_VALUE = np.float32(1e30)  # only fill is larger, such as -3.4e38 or NetCDF's 9.97e36
RGB = ("red", "green", "blue")
_X_NAMES = {"x", "lon", "longitude", "col", "column", "columns", "width"}
_Y_NAMES = {"y", "lat", "latitude", "row", "rows", "height"}


class Patch(NamedTuple):
    pixels: np.ndarray  # (y, x, band)
    cover: np.ndarray | None  # (y, x): the share of each pixel that holds data, 0 to 255; None if all do

    @property
    def valid(self) -> np.ndarray:
        return np.ones(self.pixels.shape[:2], bool) if self.cover is None else self.cover > 0

    def part(self, rect: Rect) -> Patch:
        return Patch(self.pixels[rect.yx], None if self.cover is None else self.cover[rect.yx])


@dataclass(frozen=True)
class Header:
    width: int
    height: int
    dtype: str
    colours: tuple[str, ...]  # one for each band: "red", "gray", "undefined" and so on
    masked: bool
    access: Access
    levels: tuple[int, ...]  # level k is reduced 2**k times
    georeference: Georeference | None
    scaling: Scaling = ()

    def bounds(self, level: int = 0) -> Rect:
        return Rect(0, 0, self.width, self.height).scale(0.5**level)


class Raster(Protocol):
    header: Header

    def read(self, level: int, rect: Rect, bands: Sequence[int]) -> Patch:
        """Bands count from 0, and `rect` lies inside the level."""

    def close(self) -> None: ...


def axes_of(shape: Sequence[int], names: Sequence[str]) -> tuple[int, ...]:
    """The y axis of an array, its x axis and, if there is one, its band axis."""
    names = [name.lower() for name in names]
    named = [axis for known in (_Y_NAMES, _X_NAMES) for axis, name in enumerate(names) if name in known]
    if len(named) == 2:
        return (*named, *(axis for axis in range(len(shape)) if axis not in named))
    if len(shape) == 2:
        return 0, 1
    return (1, 2, 0) if shape[0] < shape[2] else (0, 1, 2)


def colours_of(coordinate: np.ndarray) -> tuple[str, ...]:
    """Of an array's bands, from their coordinate if that holds names."""
    if coordinate.dtype.kind in "UTO":
        return tuple(str(name).lower() for name in coordinate)
    return {1: ("gray",), 3: RGB}.get(len(coordinate), ("undefined",) * len(coordinate))


def scaling_of(scales: Any, offsets: Any, bands: int) -> Scaling:
    """Each is one number, or one for each band. Some writers say "none" with a scale of 0 or NaN."""
    scales, offsets = (np.broadcast_to(np.array(each, float), bands) for each in (scales, offsets))
    pairs = zip(np.nan_to_num(scales).tolist(), np.nan_to_num(offsets).tolist(), strict=True)
    scaling = tuple((scale or 1.0, offset) for scale, offset in pairs)
    return () if set(scaling) == {(1, 0)} else scaling


def scaling_in(attributes: Mapping[str, Any], bands: int) -> Scaling:
    """As CF says it, or as rioxarray does for bands that differ."""
    scales, offsets = (
        attributes[each] if np.size(attributes.get(each, ())) == bands else attributes.get(for_all, neutral)
        for each, for_all, neutral in (("scales", "scale_factor", 1), ("offsets", "add_offset", 0))
    )
    return scaling_of(scales, offsets, bands)


def interleave(planes: Any) -> np.ndarray:
    """From (band, y, x) to (y, x, band). OpenCV does the usual case several times as fast."""
    is_usual = len(planes) == 3 and planes[0].dtype == np.uint8
    return cv2.merge(list(planes)) if is_usual else np.stack(planes, axis=2)


def assemble(rect: Rect, block_xy: tuple[int, int], block_at: Callable[[Rect], Patch]) -> Patch:
    """From the blocks of a grid that lie under it."""
    pixels = cover = None
    for block in rect.scale(1 / block_xy[0], 1 / block_xy[1]).scale(*block_xy).split(*block_xy):
        patch, part = block_at(block), block.clip(rect)
        if pixels is None:
            pixels = np.empty((rect.height, rect.width, patch.pixels.shape[2]), patch.pixels.dtype)
        pixels[part.within(rect).yx] = patch.pixels[part.within(block).yx]
        if patch.cover is not None:
            cover = np.full((rect.height, rect.width), 255, np.uint8) if cover is None else cover
            cover[part.within(rect).yx] = patch.cover[part.within(block).yx]
    assert pixels is not None
    return Patch(pixels, None if cover is None or cover.min() == 255 else cover)


def cover_of(valid: np.ndarray) -> np.ndarray:
    return valid.astype(np.uint8) * np.uint8(255)


def mask_values(pixels: np.ndarray, nodata: float | None, cover: np.ndarray | None = None) -> Patch:
    """Mark the pixels that are nodata, and zero all that is masked.

    Where the nodata value is an ordinary one too, as 0 or any 8-bit value is, every band must have it.
    """
    if nodata is not None and not np.isnan(nodata):
        combine = np.logical_or if nodata == 0 or pixels.dtype == np.uint8 else np.logical_and
        valid = reduce(combine, (band != nodata for band in np.moveaxis(pixels, 2, 0)))
        cover = cover_of(valid) if cover is None else cover * valid
    if pixels.dtype.kind == "f":
        finite = (np.abs(pixels) < _LARGEST_VALUE).all(axis=2)
        cover = cover_of(finite) if cover is None else cover * finite
    if cover is None or cover.min(initial=255) == 255:
        return Patch(pixels, None)
    pixels[cover == 0] = 0
    return Patch(pixels, cover)


class WithNodata:
    """With the user's nodata value. It has no reduced levels: the source's were averaged with that value."""

    def __init__(self, raster: Raster, nodata: float) -> None:
        self._raster, self._nodata = raster, nodata
        self.header = replace(raster.header, masked=True, levels=(0,))

    def read(self, level: int, rect: Rect, bands: Sequence[int]) -> Patch:
        pixels, cover = self._raster.read(level, rect, bands)
        return mask_values(pixels, self._nodata, cover)

    def close(self) -> None:
        self._raster.close()


def with_nodata(raster: Raster, nodata: float | str | None) -> Raster:
    return WithNodata(raster, nodata) if isinstance(nodata, float) else raster
