"""Describe the scenes of a job, without reading them whole."""

import dataclasses
import sys
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import rasterio
from rasterio.session import DummySession

from msr_batch import storage
from msr_batch.config import MOST_ZOOM, SceneOptions, ViewOptions
from msr_batch.digest import digest
from msr_batch.errors import SettingsError, SourceError, explained
from msr_batch.grid import Rect
from msr_batch.imagery.formats.containers import SeveralImages
from msr_batch.imagery.formats.gdal_raster import GdalRaster, unplaced_is_fine
from msr_batch.imagery.levels.overviews import sound_levels
from msr_batch.imagery.mosaic.dates import day_in
from msr_batch.imagery.mosaic.joining import images_of
from msr_batch.imagery.mosaic.raster import Mosaic, header_of, open_tile
from msr_batch.imagery.mosaic.tiles import Tile, Tiles
from msr_batch.imagery.places.area_text import brief
from msr_batch.imagery.raster import Header, Patch, Raster, with_nodata
from msr_batch.imagery.scene import Scene, fingerprint_of
from msr_batch.imagery.sources.bands import sources_in
from msr_batch.imagery.sources.failures import source_errors
from msr_batch.imagery.sources.parts import info_of
from msr_batch.imagery.sources.remote import version_of
from msr_batch.imagery.sources.source import Source
from msr_batch.imagery.values.stretch import stretch_of
from msr_batch.imagery.values.view import View, choose_bands
from msr_batch.imagery.values.viewing import surveyed, view_of
from msr_batch.locations import shown

if TYPE_CHECKING:
    from msr_batch.imagery.places.area import Area

LARGEST_SIDE, MOST_BANDS = 4_000_000, 1000
_LONGEST_ROW = 2**20  # bytes, in a scene that is not tiled
_SHARING = 16  # the scenes that a shared stretch is measured on
_REQUESTS = 32  # at once
_CROWDED = 1000  # sources in one folder
_ALPHAS_TRIED = 8  # tiles of a mosaic
Spread = Callable[[Callable[[Sequence[Any]], list[Any]], Sequence[Any]], list[Any]]


def describe_all(
    sources: Sequence[Source], options: SceneOptions, join: bool = True, spread: Spread | None = None
) -> tuple[list[Scene], dict[Source, str]]:
    """Tiles are joined. Also gives why each source that was skipped could not be opened.

    With `spread`, others open the files first, and only those that fail there are opened here.
    """
    area, excluded = None, []
    if options.aoi or options.exclude:
        from msr_batch.imagery.places.area import Area

        area = Area.read(options.aoi) if options.aoi else None
        excluded = [Area.read(text, "--exclude") for text in options.exclude or ()]
    scenes, skipped = _scenes(sources, options, join, spread)
    scenes = [_placed(scene, options, area, excluded) for scene in scenes]
    if not scenes:
        raise SourceError(next(iter(skipped.values()), "no scene can be read"))
    if all(scene.area is not None and not scene.area.area for scene in scenes):
        if any(scene.excluded is not None for scene in scenes):
            raise SettingsError("--exclude leaves nothing to search")
        raise SettingsError(
            f"--aoi {brief(options.aoi or '')} touches no scene. A box is west,south,east,north in degrees, "
            "unless it ends with a CRS or px, as in 0,0,900,600,px"
        )
    return _with_one_stretch(scenes) if options.stretch == "shared" else scenes, skipped


def _scenes(
    sources: Sequence[Source], options: SceneOptions, join: bool, spread: Spread | None
) -> tuple[list[Scene], dict[Source, str]]:
    """In the order of their first files."""
    failed: dict[str, str] = {}  # why, by location
    folders = Counter(source.location.rpartition("/")[0] for source in sources)
    crowded = {folder for folder, files in folders.items() if files > _CROWDED}
    own = SceneOptions.model_construct(**{name: getattr(options, name) for name in ViewOptions.model_fields})

    def attempt[T](action: Callable[..., T], *arguments: Any) -> T | None:
        try:
            return action(*arguments)
        except SourceError as error:
            if isinstance(error, SeveralImages) or not (options.skip_unreadable and error.source):
                raise
            failed[error.source] = str(error)
            return None

    def each[T](action: Callable[[Any], T], here: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
        done = spread(partial(_those_that_open, action, threads), items) if spread else [None] * len(items)
        failures = pool.map(here, (item for item, result in zip(items, done, strict=True) if result is None))
        return (next(failures) if result is None else result for result in done)

    def opened(source: Source, alone: bool = len(sources) == 1) -> list[tuple[Source, Scene | Tile | None]]:
        try:
            return attempt(_source_opened, options, join and not alone, crowded, source) or [(source, None)]
        except SeveralImages as file:
            inner = sources_in(source, file.images, options.bands)
            return [pair for each in inner for pair in opened(each, alone and len(inner) == 1)]

    threads = _REQUESTS if any(storage.is_url(source.location) for source in sources) else 1
    # Each thread silences this warning too, and would otherwise restore it under another.
    with unplaced_is_fine(), ThreadPoolExecutor(threads) as pool:
        opening, scene_of = partial(_source_opened, own, join, crowded), partial(_scene_of, own)
        found = [pair for pairs in each(opening, opened, sources) for pair in pairs]
        scenes = [each for _, each in found if isinstance(each, Scene)]
        waiting = [each for _, each in found if isinstance(each, Tile)]
        while waiting:  # again, for the neighbours of a tile whose pixels have proved unreadable
            images = attempt(images_of, waiting) or []
            made = list(filter(None, each(scene_of, partial(attempt, scene_of), images)))
            done = {tile.source.name for scene in made for tile in scene.files}
            waiting = [t for t in waiting if t.source.name not in done and t.source.location not in failed]
            scenes += made
    order = {source.name: number for number, (source, _) in enumerate(found)}
    skipped = {source: failed[source.location] for source, _ in found if source.location in failed}
    return sorted(scenes, key=lambda scene: order[scene.files[0].source.name]), skipped


def _those_that_open[T](action: Callable[[Any], T], threads: int, items: Sequence[Any]) -> list[T | None]:
    def tried(item: Any) -> T | None:
        with suppress(SourceError):
            return action(item)
        return None

    with unplaced_is_fine():
        return list(_lasting_pool(threads).map(tried, items))


@cache
def _lasting_pool(threads: int) -> ThreadPoolExecutor:
    """Each new thread would load PROJ's database again."""
    return ThreadPoolExecutor(threads)


def _source_opened(
    options: SceneOptions, may_join: bool, crowded: set[str], source: Source
) -> list[tuple[Source, Scene | Tile | None]]:
    with _unlisted() if source.location.rpartition("/")[0] in crowded else nullcontext():
        return [(source, _opened(source, options, may_join))]


def _scene_of(options: SceneOptions, tiles: Tiles) -> Scene | None:
    return describe(tiles[0].source, options) if len(tiles) == 1 else _mosaic(tiles, options)


def _unlisted() -> rasterio.Env:
    """GDAL would start to list a crowded folder for each file, and give up, in a third of its time."""
    return rasterio.Env(session=DummySession(), GDAL_DISABLE_READDIR_ON_OPEN="TRUE")


def describe(source: Source, options: SceneOptions) -> Scene:
    scene = _opened(source, options, may_join=False)
    assert isinstance(scene, Scene)
    return scene


def _opened(source: Source, options: SceneOptions, may_join: bool) -> Scene | Tile:
    """Of what may be a tile, only the header is read."""
    with source_errors(source, f"cannot open {source.name}"):
        remotes, view = source.remotes(), None
        with closing(source.open(remotes)) as own:
            raster = with_nodata(own, options.nodata)
            header, place = raster.header, raster.header.georeference
            _check_limits(header)
            if may_join and place and place.transform and not source.is_zarr:
                crs = place.crs_wkt and sys.intern(place.crs_wkt)  # so that workers are sent one copy
                header = dataclasses.replace(header, georeference=dataclasses.replace(place, crs_wkt=crs))
            elif _alpha_is_data(own):
                return describe(dataclasses.replace(source, alpha=False), options)
            else:
                if isinstance(own, GdalRaster) and header.access != "stream":  # fails if it is cut short
                    own.read(0, Rect(header.width - 1, header.height - 1, header.width, header.height), (0,))
                header, view = _viewed(raster, source, options)
            files = _files(source, own)
        entries = tuple(tuple(sorted(remote.used)) if remote else () for remote in remotes)
    # What cannot be told to be unchanged counts as changed.
    versions = [version_of(info) if info else uuid.uuid4().hex for info in files]
    fingerprint = digest(list(map(shown, source.parts)), versions, entries, header, options.nodata)
    size = sum(info["size"] for info in files if info) + sum(entry.size for part in entries for entry in part)
    source = dataclasses.replace(source, entries=entries, date=source.date or day_in(source.name))
    if view is None:
        return Tile(source, header, fingerprint, size)
    return Scene(source, header, view, fingerprint, size, nodata=options.nodata)


def _alpha_is_data(raster: Raster) -> bool:
    return isinstance(raster, GdalRaster) and raster.alpha_is_data()


def _viewed(raster: Raster, source: Source, options: SceneOptions) -> tuple[Header, View]:
    """What takes samples of pixels: the stretch, the fill, and which overviews are sound."""
    header = raster.header
    named = source.is_just(options.bands)
    view = view_of(raster, choose_bands(header, ("all",) if named else options.bands), options)
    if not source.is_zarr:
        header = dataclasses.replace(header, levels=sound_levels(raster, view.shown))
    return header, view


def _mosaic(tiles: Tiles, options: SceneOptions) -> Scene:
    tiles = _with_true_alpha(tiles, options)
    source = dataclasses.replace(tiles[0].source, name=f"{tiles[0].source.name} and {len(tiles) - 1:,} more")
    # No one file is at fault here, unless it says so itself.
    with explained(SourceError, f"cannot open {source.name}"):
        _check_side(header := header_of(tiles))
        with closing(Mosaic(tiles, header, options.nodata)) as raster:
            header, view = _viewed(raster, source, options)
    size = sum(tile.size for tile in tiles)
    return Scene(
        source, header, view, fingerprint_of(tiles, header), size, nodata=options.nodata, tiles=tiles
    )


def _with_true_alpha(tiles: Tiles, options: SceneOptions) -> Tiles:
    """If a few tiles show that their "alpha" band is data, it is in all."""
    for tile in tiles[:: -(-len(tiles) // _ALPHAS_TRIED)] if tiles[0].header.masked else ():
        with (
            source_errors(tile.source, f"cannot read {tile.source.name}"),
            closing(open_tile(tile)) as raster,
        ):
            if _alpha_is_data(raster):
                sources = [dataclasses.replace(each.source, alpha=False) for each in tiles]
                return _tiles_at(sources, [each.corner_xy for each in tiles], options)
    return tiles


def _tiles_at(sources: Sequence[Source], corners: Sequence[Sequence[int]], options: SceneOptions) -> Tiles:
    opened = [_opened(source, options, may_join=True) for source in sources]
    tiles = (each if isinstance(each, Tile) else each.files[0] for each in opened)
    return Tiles(tile.at(*corner) for tile, corner in zip(tiles, corners, strict=True))


def describe_again(sources: Sequence[Source], entries: Sequence[dict[str, Any]]) -> Scene:
    """As the run saw it, by the entries of its files in `report.json`."""
    reported = entries[0]
    options = SceneOptions.parse(**{name: reported.get(name) for name in ("bands", "stretch", "nodata")})
    if reported.get("mosaic"):
        scene = _mosaic(_tiles_at(sources, [entry["offset"] for entry in entries], options), options)
    else:
        scene = describe(sources[0], options)
    return scene.viewed(scaling=tuple(map(tuple, reported.get("scaling") or ())))


def _check_side(header: Header) -> None:
    width, height = header.width, header.height
    if not 0 < min(width, height) <= max(width, height) <= LARGEST_SIDE:
        raise ValueError(f"it is {width} x {height} px, and a side may be 1 to {LARGEST_SIDE:,}")


def _check_limits(header: Header) -> None:
    _check_side(header)
    width = header.width
    if len(header.colours) > MOST_BANDS:
        raise ValueError(f"it has {len(header.colours)} bands, and may have up to {MOST_BANDS:,}")
    row_bytes = width * len(header.colours) * np.dtype(header.dtype).itemsize
    if header.access != "tiles" and row_bytes > _LONGEST_ROW:
        raise ValueError(f"it is not tiled, and its rows of {width} px take over 1 MB; save it as a COG")


def _with_one_stretch(scenes: list[Scene]) -> list[Scene]:
    deep, samples = [scene for scene in scenes if scene.view.stretch], list[Patch]()
    for scene in deep[:: -(-len(deep) // _SHARING) or 1]:
        with source_errors(scene.source, f"cannot read {scene.name}"), closing(scene.open()) as raster:
            samples += map(scene.view.scaled, surveyed(raster, scene.view)[1])
    stretch = stretch_of(samples) if samples else None
    return [scene.viewed(stretch=scene.view.stretch and stretch) for scene in scenes]


def _placed(scene: Scene, options: SceneOptions, area: Area | None, excluded: list[Area]) -> Scene:
    """With the options that depend on where it lies."""
    header, georeference = scene.header, scene.header.georeference
    if georeference and georeference.rpcs and options.height is not None:
        georeference = dataclasses.replace(georeference, height=options.height)
        header = dataclasses.replace(header, georeference=georeference)
    zoom_xy, shape, without = (options.zoom or 1.0,) * 2, None, None
    if options.gsd:
        with explained(SettingsError, f"--gsd {options.gsd:g} does not suit {scene.name}"):
            zoom_xy = _zoom(header, options.gsd)
    if area or excluded:
        from msr_batch.imagery.places.area import on_scene

        area, excluded = area and _in_files(area, scene), [_in_files(each, scene) for each in excluded]
        shape, without = on_scene(area, excluded, header, scene.name, zoom_xy)
    return dataclasses.replace(scene, header=header, zoom_xy=zoom_xy, area=shape, excluded=without)


def _in_files(area: Area, scene: Scene) -> Area:
    """Pixels are those of each file, also in a mosaic."""
    from shapely.affinity import translate

    from msr_batch.imagery.places.layers import PIXELS

    if not scene.tiles or (area.crs != PIXELS and area.scenes is None):
        return area
    shapes = [translate(area.on(tile.header, tile.source.name), *tile.corner_xy) for tile in scene.tiles]
    return type(area)(np.array(shapes), PIXELS)


def _zoom(header: Header, gsd: float) -> tuple[float, float]:
    if not (header.georeference and header.georeference.crs_wkt):
        raise ValueError("it has no CRS, so the size of its pixels is unknown")
    metres = np.array(header.georeference.metres_per_pixel(header.width / 2, header.height / 2))
    zoom = metres / gsd
    if not 1 / 1024 <= zoom.min() <= zoom.max() <= MOST_ZOOM:
        raise ValueError(f"its pixels are {metres.max():.3g} m, and can be enlarged up to {MOST_ZOOM} times")
    # A map's scale is a little off nearly everywhere, which is no reason to interpolate.
    whole = 2 ** np.round(np.log2(zoom))
    across, down = np.where(np.abs(zoom / whole - 1) < 0.01, whole, zoom).tolist()
    return across, down


def _files(source: Source, raster: Any) -> list[dict[str, Any] | None]:
    """Those that the scene is made of and that were not read through a `RemoteFiles`. None is one unseen."""
    if source.is_zarr and storage.is_http(source.location):
        return [None]  # a web server cannot be listed
    names = [source.location] if source.is_zarr else raster.files
    files = [info for found in map(info_of, names) for info in ([None] if found is None else found)]
    return files if files or storage.is_url(source.location) else [None]
