"""Choose a scene's view, from the settings and from samples of its pixels."""

import dataclasses
from collections.abc import Sequence

from msr_batch.config import ViewOptions
from msr_batch.grid import Rect
from msr_batch.imagery.mosaic.raster import Mosaic
from msr_batch.imagery.raster import SMALL_SCENE, Header, Patch, Raster
from msr_batch.imagery.values.fill import find_fills, probes, survey
from msr_batch.imagery.values.samples import places_to_sample, sample
from msr_batch.imagery.values.stretch import Stretch, stretch_of
from msr_batch.imagery.values.view import View, bands_shown

_CLEARLY_BETTER = 4


def view_of(raster: Raster, bands: tuple[int, ...], options: ViewOptions) -> View:
    header, stretch = raster.header, options.stretch
    fills = () if options.nodata == "none" else None
    view = View(bands, bands_shown(header, bands), None, stretch == "none", header.scaling, fills)
    # A stretch past 255 is meant for a job's deeper scenes.
    if isinstance(stretch, tuple) and (header.dtype != "uint8" or stretch[1] <= 255):
        view = dataclasses.replace(view, stretch=stretch)
        return _in_its_units(raster, view, stretch) if view.scaling else _with_fills(raster, view)
    if header.dtype == "uint8":
        return _with_fills(raster, dataclasses.replace(view, scaling=()))
    if stretch == "shared":  # measured once all scenes are known
        return _with_fills(raster, dataclasses.replace(view, stretch=(0, 1)))
    view, patches = surveyed(raster, view)
    return dataclasses.replace(view, stretch=stretch_of(list(map(view.scaled, patches))))


def first_places(header: Header) -> list[Rect]:
    """All that is sampled of a scene that is mostly ground, from top to bottom."""
    return sorted(
        {*probes(header.bounds()), *next(places_to_sample(header.bounds()))}, key=lambda rect: rect.y0
    )


def surveyed(raster: Raster, view: View) -> tuple[View, list[Patch]]:
    """The view with its fills, and a sample of the ground in the bands that are stretched."""
    bounds, bands = raster.header.bounds(), view.shown if view.raw else view.bands
    # In one pass, for formats that are decoded from the top.
    held = {rect: raster.read(0, rect, bands) for rect in first_places(raster.header)}

    def read(rect: Rect) -> Patch:
        return held.get(rect) or raster.read(0, rect, bands)

    if view.fills == ():
        return view, sample(read, bounds, lambda patch: patch.valid)
    fills, patches = survey(read, bounds, _rim(raster))
    shown = tuple(tuple(fill[bands.index(band)] for band in view.shown) for fill in fills)
    return dataclasses.replace(view, fills=shown), patches


def _with_fills(raster: Raster, view: View) -> View:
    """Left to the readers where they decode the whole scene anyway."""
    header = raster.header
    decoded_whole = header.access == "stream" or header.bounds().area <= SMALL_SCENE
    if view.fills is not None or (decoded_whole and not _rim(raster)):
        return view
    fills = find_fills(lambda rect: raster.read(0, rect, view.shown), header.bounds(), _rim(raster))
    return dataclasses.replace(view, fills=fills)


def _rim(raster: Raster) -> list[Rect]:
    """Vendors leave out the tiles that are all collar, so a mosaic's own border may show none of it."""
    return raster.tiles.beside_gaps(raster.header.bounds()) if isinstance(raster, Mosaic) else []


def _in_its_units(raster: Raster, view: View, given: Stretch) -> View:
    """A stretch is in scaled values, such as 0,0.3, unless it clearly fits the stored ones, as 0,3000 may."""
    view, patches = surveyed(raster, view)
    stored, scaled = (
        _agreement(given, stretch_of(each)) for each in (patches, list(map(view.scaled, patches)))
    )
    return dataclasses.replace(view, scaling=()) if stored > _CLEARLY_BETTER * scaled else view


def _agreement(one: Sequence[float], other: Sequence[float]) -> float:
    """Intersection over union."""
    (lowest, low), (high, highest) = map(sorted, zip(one, other, strict=True))
    return max(high - low, 0) / (highest - lowest)
