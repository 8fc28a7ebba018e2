"""Rasters that GDAL opens."""

import contextvars
import posixpath
import re
import warnings
import weakref
from collections.abc import Callable, Sequence
from math import log2, prod
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning
from rasterio.session import DummySession
from rasterio.windows import Window

from msr_batch import storage
from msr_batch.grid import Rect
from msr_batch.imagery import raster
from msr_batch.imagery.formats.containers import SeveralImages, images_in
from msr_batch.imagery.formats.jpeg_tiles import has_jpeg_tiles, read_jpeg_tiles
from msr_batch.imagery.places import antimeridian
from msr_batch.imagery.places.georeference import LON_LAT, Georeference, crs_of
from msr_batch.imagery.raster import RGB, Access, Header, Patch, cover_of, interleave, mask_values, scaling_of
from msr_batch.imagery.sources.parts import OPENER, names_under
from msr_batch.imagery.sources.remote import RemoteFiles
from msr_batch.locations import shown
from msr_batch.outages import Outage

_LARGEST_BLOCK = 2**30  # bytes
_STREAMS = ("JPEG", "PNG", "GIF", "BIGGIF", "WEBP")
_NITF_GRIDS = {"GEOLOB", "MAPLOB"}  # extensions that place an orthoimage exactly
_OPAQUE = (1, 255, 65535)


class GdalRaster:
    """Use from one thread only. Palettes read as RGB, complex values as amplitude, alpha as the mask."""

    def __init__(
        self,
        location: str,
        remote: RemoteFiles | None = None,
        alpha: bool = True,
        names: tuple[str, ...] = (),
    ) -> None:
        """`names` are those of its bands by a catalogue or a vendor's metadata, which count for more."""
        self._path, self._remote = remote.path if remote else storage.gdal_path(location), remote
        # rasterio keeps an opener in a context variable, and Dask gives each task a context of its own.
        self._context = contextvars.copy_context()
        self._options = storage.gdal_options()
        if remote or self._path.startswith(storage.ESCAPED):  # a listing would not show their sidecars
            self._options["GDAL_DISABLE_READDIR_ON_OPEN"] = "TRUE"
        self._datasets: dict[int, rasterio.DatasetReader] = {}
        self._open_options: dict[int, dict[str, str]] = {0: {}}
        # Left to the garbage collector, a dataset would close outside its context, and crash the process.
        weakref.finalize(self, _close, self._datasets, self._context)
        with unplaced_is_fine():
            images = self._guarded(lambda: images_in(self._dataset(0)))
        if images:
            self.close()
            if remote:  # GDAL fetches these itself, since their names cannot go through an opener
                inner = re.compile(OPENER.pattern + re.escape(remote.path.partition("/")[2]))
                images = [inner.sub(lambda _: storage.gdal_path(location), name) for name in images]
            error = SeveralImages(
                f"{shown(location)} holds several images; name one of {', '.join(map(shown, images))}"
            )
            error.images = tuple(images)
            raise error
        self._guarded(lambda: self._describe(alpha, names))

    def _describe(self, alpha: bool, stated: tuple[str, ...]) -> None:
        dataset = self._dataset(0)
        georeference = _georeference(dataset) or (self._remote and _from_sidecars(self._remote))
        orientation = dataset.tags().get("EXIF_Orientation", "1") if dataset.driver == "JPEG" else "1"
        if orientation != "1" and not georeference:
            self._datasets.pop(0).close()
            self._open_options[0] = {"APPLY_ORIENTATION": "YES"}
            dataset = self._dataset(0)
        if not dataset.count:
            raise ValueError("it has no bands")
        dtype = {"complex_int16": "complex64"}.get(dataset.dtypes[0], dataset.dtypes[0])
        if prod(dataset.block_shapes[0]) * np.dtype(dtype).itemsize > _LARGEST_BLOCK:
            raise ValueError("one of its blocks takes over 1 GB; save it with tiles, as a COG")
        colours = dict(zip(dataset.indexes, dataset.colorinterp, strict=True))
        alphas = (index for index in colours if colours[index] == ColorInterp.alpha)
        self._alpha = (
            next(alphas, None) if alpha and (len(stated) != dataset.count or "alpha" in stated) else None
        )
        self._indexes = [index for index in colours if index != self._alpha]
        flags = dataset.mask_flag_enums[0]
        self._has_mask_band = MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags
        self._palette = _palette(dataset) if dataset.colorinterp[0] == ColorInterp.palette else None
        self._jpeg = has_jpeg_tiles(dataset) and (bool(self._remote) or Path(self._path).is_file())
        overviews = _overview_indexes(dataset) if self._palette is None else {}
        for level, index in overviews.items():
            self._open_options[level] = {"OVERVIEW_LEVEL": f"{index}only"}

        dtype, names = np.zeros(0, dtype).real.dtype.name, _band_names(dataset, self._indexes)
        own = np.array(self._indexes) - 1
        if len(stated) in (len(own), dataset.count):
            names = stated[: len(own)]
        scaling = scaling_of(np.take(dataset.scales, own), np.take(dataset.offsets, own), len(own))
        if self._palette is not None:
            dtype, names, scaling = "uint8", RGB, ()
        masks = (dataset.nodata, self._alpha, self._palette)
        self.header = Header(
            width=dataset.width,
            height=dataset.height,
            dtype=dtype,
            colours=names,
            masked=self._has_mask_band or dtype.startswith("float") or any(m is not None for m in masks),
            access=_access(dataset),
            levels=(0, *overviews),
            georeference=georeference,
            scaling=scaling,
        )

    @property
    def files(self) -> list[str]:
        """With sidecars, and the parts of a mosaic to any depth."""
        found: set[str] = set()
        with unplaced_is_fine():
            self._guarded(lambda: names_under(self._dataset(0), found))
        return sorted(found)

    def alpha_is_data(self) -> bool:
        """GDAL calls the fourth of four 8-bit bands alpha, also where it is near infrared."""
        if self._alpha is None or self.header.access == "stream":
            return False
        bounds, places = self.header.bounds(), np.linspace(0.1, 0.9, 5)
        corners = [(int(x * bounds.x1), int(y * bounds.y1)) for x in places for y in places]
        windows = [Window.from_slices(*Rect(x, y, x, y).grow(32).clip(bounds).yx) for x, y in corners]
        read = self._guarded(lambda: [self._dataset(0).read(self._alpha, window=each) for each in windows])
        values = np.concatenate(read, axis=None)
        return bool(2 * np.isin(values, _OPAQUE).sum() < np.count_nonzero(values))

    def read(self, level: int, rect: Rect, bands: Sequence[int]) -> Patch:
        pixels, cover = self._guarded(lambda: self._read(self._dataset(level), rect, bands))
        short = (0, rect.height - pixels.shape[0]), (0, rect.width - pixels.shape[1])
        if short != ((0, 0), (0, 0)):
            pixels = np.pad(pixels, (*short, (0, 0)), "edge")
            cover = None if cover is None else np.pad(cover, short, "edge")
        return Patch(pixels, cover)

    def _read(self, dataset: rasterio.DatasetReader, rect: Rect, bands: Sequence[int]) -> Patch:
        # Some writers round an overview's size down, which leaves it one pixel short.
        x, y = min(rect.x0, dataset.width - 1), min(rect.y0, dataset.height - 1)
        window = Window(x, y, min(rect.x1, dataset.width) - x, min(rect.y1, dataset.height) - y)
        cover = cover_of(dataset.read_masks(1, window=window) > 0) if self._has_mask_band else None
        if self._alpha is not None:
            cover = cover_of(dataset.read(self._alpha, window=window) > 0)
        if self._palette is not None:
            rgba = self._palette[dataset.read(1, window=window)]
            opaque = cover_of(rgba[..., 3] > 0)
            return mask_values(rgba[..., list(bands)], None, opaque if cover is None else cover & opaque)
        if self._jpeg:
            with self._remote.open(self._path) if self._remote else Path(self._path).open("rb") as file:
                pixels = read_jpeg_tiles(dataset, file, Rect(x, y, x + window.width, y + window.height))
            if pixels is not None:
                pixels = pixels if tuple(bands) == (0, 1, 2) else pixels.take(bands, 2)
                return mask_values(pixels, dataset.nodata, cover)
        planes = dataset.read([self._indexes[band] for band in bands], window=window)
        planes = np.abs(planes) if planes.dtype.kind == "c" else planes
        return mask_values(interleave(planes), dataset.nodata, cover)

    def close(self) -> None:
        _close(self._datasets, self._context)

    def _dataset(self, level: int) -> rasterio.DatasetReader:
        if level not in self._datasets:
            with unplaced_is_fine():
                options = {"sharing": False, "opener": self._remote, **self._open_options[level]}
                self._datasets[level] = rasterio.open(self._path, **options)
        return self._datasets[level]

    def _guarded[T](self, action: Callable[[], T]) -> T:
        environment = rasterio.Env(
            session=DummySession(),  # GDAL finds and renews credentials itself
            # By default a JPEG or PNG that is cut short reads as grey or black, with at most a warning.
            GDAL_ERROR_ON_LIBJPEG_WARNING="TRUE",
            GDAL_PNG_WHOLE_IMAGE_OPTIM="NO",
            GDAL_READDIR_LIMIT_ON_OPEN=50,  # in a larger folder, asking for each sidecar is quicker
            # What GDAL remembers of a gzip file would outlive a change to it.
            CPL_VSIL_GZIP_SAVE_INFO="NO",
            CPL_VSIL_GZIP_WRITE_PROPERTIES="NO",
            **self._options,
        )
        try:
            with environment:
                try:
                    return self._context.run(action)
                finally:
                    if self._remote:
                        self._remote.check()
        except Exception as error:
            self.close()  # a dataset that has failed may go on to give zeros
            if isinstance(error, Outage):  # which is not this scene's fault
                raise
            raise OSError(OPENER.sub("", str(error.__cause__ or error))) from None


def _close(datasets: dict[int, rasterio.DatasetReader], context: contextvars.Context) -> None:
    while datasets:
        context.run(datasets.popitem()[1].close)


def _from_sidecars(remote: RemoteFiles) -> Georeference | None:
    """Through rasterio's opener, GDAL reads world and RPC files as empty. So they are copied."""
    if not (sidecars := remote.text_sidecars()):
        return None
    with TemporaryDirectory() as folder, unplaced_is_fine():
        for name, content in sidecars.items():
            Path(folder, name).write_bytes(content)
        stand_in = Path(folder, posixpath.basename(remote.path))
        stand_in.write_bytes(cv2.imencode(".tif", np.zeros((1, 1), np.uint8))[1].tobytes())
        with rasterio.open(stand_in) as dataset:
            return _georeference(dataset)


def unplaced_is_fine() -> warnings.catch_warnings:
    return warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning)


def _access(dataset: rasterio.DatasetReader) -> Access:
    if dataset.driver in _STREAMS:
        return "stream"
    height, width = dataset.block_shapes[0]
    return "tiles" if width < dataset.width and max(height, width) <= raster.LARGEST_TILE else "rows"


def _band_names(dataset: rasterio.DatasetReader, indexes: list[int]) -> tuple[str, ...]:
    """Descriptions that name the three colours were typed on purpose; an interpretation may be a default."""
    described = [(dataset.descriptions[index - 1] or "").strip().lower() for index in indexes]
    if set(RGB) <= set(described):
        return tuple(name or "undefined" for name in described)
    colours = [dataset.colorinterp[index - 1].name.replace("alpha", "undefined") for index in indexes]
    return tuple(
        name if name and colour in ("gray", "undefined") else colour
        for name, colour in zip(described, colours, strict=True)
    )


def _overview_indexes(dataset: rasterio.DatasetReader) -> dict[int, int]:
    """For each level that the file has, GDAL's number of that overview."""
    if _access(dataset) != "tiles":
        return {}
    factors = dataset.overviews(1)
    return {int(log2(factor)): index for index, factor in enumerate(factors) if factor.bit_count() == 1}


def _palette(dataset: rasterio.DatasetReader) -> np.ndarray:
    table = np.zeros((np.iinfo(dataset.dtypes[0]).max + 1, 4), np.uint8)
    for value, rgba in dataset.colormap(1).items():
        table[value] = rgba
    if dataset.nodata is not None:
        table[int(dataset.nodata), 3] = 0
    return table


def _georeference(dataset: rasterio.DatasetReader) -> Georeference | None:
    # A NITF's corners are rounded to some 30 m, and know nothing of the ground's height.
    by_corners = dataset.driver == "NITF" and dataset.rpcs and not _NITF_GRIDS & set(dataset.tags(ns="TRE"))
    if not dataset.transform.is_identity and not by_corners:
        return Georeference(dataset.crs.to_wkt() if dataset.crs else None, tuple(dataset.transform)[:6])
    if rpcs := dataset.rpcs:
        listed = tuple(sorted(rpcs.to_gdal().items()))
        return Georeference(crs_of(LON_LAT).to_wkt(), rpcs=listed, height=rpcs.height_off)
    points, crs = dataset.gcps
    if not points:
        return None
    east = np.array([point.x for point in points])
    if crs and crs.is_geographic:
        east = antimeridian.near_first(east)
    placed = tuple((p.col, p.row, x, p.y) for p, x in zip(points, east.tolist(), strict=True))
    return Georeference(crs.to_wkt() if crs else None, None, placed)
