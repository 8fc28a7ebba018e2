"""Saliency maps of arrays in memory: at once for NumPy, and chunk by chunk for Dask."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr

from msr_batch.config import MapSettings
from msr_batch.engine.lazy_arrays import as_chunk, deferred
from msr_batch.errors import SettingsError, SourceError, explained
from msr_batch.grid import Octave, Rect
from msr_batch.imagery.raster import Header, Patch, Raster, colours_of, mask_values, scaling_in, with_nodata
from msr_batch.imagery.reader import OctaveReader, Reader, level_for
from msr_batch.imagery.scene import Scene
from msr_batch.imagery.sources.arrays import as_data_array, nodata_of
from msr_batch.imagery.sources.source import Source
from msr_batch.imagery.values.fill import LONG_RUN
from msr_batch.imagery.values.view import View, bands_shown, choose_bands
from msr_batch.imagery.values.viewing import first_places, surveyed, view_of
from msr_batch.keywords import OfArray
from msr_batch.scorers.saliency_method import SaliencyMethod

_SMALLEST_CHUNK, _LARGEST_CHUNK = 1024, 8192


class _Array:
    """Reads parts of an array as a scene. Not a dataclass, which Dask would take apart."""

    def __init__(self, header: Header, nodata: float | None, settings: MapSettings) -> None:
        self.header, self._nodata, self._settings = header, nodata, settings
        self._bands = bands_shown(header, choose_bands(header, settings.bands))
        self._method = SaliencyMethod.of(settings.scorer, settings)
        self._octave = Octave(0, 1, header.bounds())
        self._held: dict[Rect, np.ndarray] = {}

    def read(self, level: int, rect: Rect, bands: Sequence[int]) -> Patch:
        """What is not held is nodata: the samples of a lazy array are chosen before any is seen."""
        for held, values in self._held.items():
            if rect.clip(held) == rect:
                pixels = values[rect.within(held).yx].take(bands, axis=2)
                return mask_values(np.abs(pixels) if pixels.dtype.kind == "c" else pixels, self._nodata)
        shape = rect.height, rect.width
        return Patch(np.zeros((*shape, len(bands)), self.header.dtype), np.zeros(shape, np.uint8))

    def close(self) -> None:
        pass

    def needed(self, rect: Rect) -> Rect:
        method, octave = self._method, self._octave
        scale = method.scale(octave)
        held = method.blocks.pixels_needed(method.held_for(octave, rect, 1), octave.bounds(scale))
        return held.scale(1 / scale).grow(4 * 2 ** level_for(scale) + LONG_RUN).clip(octave.bounds())

    def view(self, parts: list[np.ndarray], rects: list[Rect]) -> View:
        raster = self._holding(parts, rects)
        view = view_of(raster, self._bands, self._settings)
        return view if view.fills is not None else surveyed(raster, view)[0]

    def draw(self, values: np.ndarray, rect: Rect, view: View) -> np.ndarray:
        scene = Scene(Source("the array", ("",)), self.header, view, "")
        reader = Reader(scene, self._holding([values], [self.needed(rect)]))
        return self._method.picture(OctaveReader(reader, self._octave), rect, 1)

    def _holding(self, parts: list[np.ndarray], rects: list[Rect]) -> Raster:
        part = copy.copy(self)
        part._held = dict(zip(rects, parts, strict=True))
        return with_nodata(part, self._settings.nodata)


def map_of_array(array: Any, values: dict[str, Any]) -> Any:
    if unknown := values.keys() - (taken := {"scorer", *OfArray.__annotations__}):
        raise SettingsError(f"saliency_map takes {', '.join(sorted(taken))}, and not {min(unknown)}")
    settings = MapSettings.parse(sources="array", out="memory", **values)
    if isinstance(settings.stretch, str):
        raise SettingsError("saliency_map takes a stretch only as two numbers")
    with explained(SourceError, "cannot use the array"):
        image = as_data_array(array)
        data = image.data if image.ndim == 3 else image.data[..., None]
        colours = colours_of(image[image.dims[2]].values if image.ndim == 3 else np.zeros(1))
        dtype = np.zeros(0, data.dtype).real.dtype.name
        scaling = scaling_in(image.attrs, len(colours))
        header = Header(data.shape[1], data.shape[0], dtype, colours, True, "tiles", (0,), None, scaling)
        source = _Array(header, nodata_of(image), settings)
    lazy = image.chunks is not None
    call = deferred if lazy else lambda function: function
    sampled = first_places(header) if lazy else [header.bounds()]
    view = call(source.view)([data[rect.yx] for rect in sampled], sampled)

    def part(rect: Rect) -> Any:
        piece = call(source.draw)(data[source.needed(rect).yx], rect, view)
        return as_chunk(piece, (rect.height, rect.width), np.float32) if lazy else piece

    # Each chunk needs its surroundings too, so small ones would repeat much of the work.
    steps = np.clip(data.chunksize[:2], _SMALLEST_CHUNK, _LARGEST_CHUNK) if lazy else (_LARGEST_CHUNK,) * 2
    down, across = ([*range(0, side, step), side] for side, step in zip(data.shape, steps, strict=False))
    rows = [[part(Rect(x0, y0, x1, y1)) for x0, x1 in pairwise(across)] for y0, y1 in pairwise(down)]
    result = np.block(rows)  # lazy if they are
    if not isinstance(array, xr.DataArray):
        return result
    coords = {name: coord for name, coord in image.coords.items() if set(coord.dims) <= set(image.dims[:2])}
    return xr.DataArray(result, coords, image.dims[:2], "saliency")
