"""Describe the scenes of a job, without reading them whole."""

import dataclasses
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from msr_batch import storage
from msr_batch.config import SceneOptions
from msr_batch.digest import digest
from msr_batch.errors import SettingsError, SourceError, explained
from msr_batch.grid import Rect
from msr_batch.imagery.formats.containers import SeveralImages
from msr_batch.imagery.formats.gdal_raster import GdalRaster, unplaced_is_fine
from msr_batch.imagery.levels.overviews import sound_levels
from msr_batch.imagery.places.area_text import brief
from msr_batch.imagery.raster import Header, Patch, Raster, with_nodata
from msr_batch.imagery.sources.bands import sources_in
from msr_batch.imagery.sources.parts import info_of
from msr_batch.imagery.sources.remote import BlockCache, version_of
from msr_batch.imagery.sources.source import Source
from msr_batch.imagery.values.stretch import stretch_of
from msr_batch.imagery.values.view import View, choose_bands
from msr_batch.imagery.values.viewing import surveyed, view_of
from msr_batch.locations import shown

if TYPE_CHECKING:
    import shapely

    from msr_batch.imagery.places.area import Area

LARGEST_SIDE, MOST_BANDS = 4_000_000, 1000
_LONGEST_ROW = 2**20  # bytes, in a scene that is not tiled
_MOST_ZOOM = 16
_SHARING = 16  # the scenes that a shared stretch is measured on
_REQUESTS = 32  # at once


@dataclass(frozen=True)
class Scene:
    source: Source
    header: Header
    view: View
    fingerprint: str  # changes when the source does
    size: int = 0  # bytes, of all its files
    zoom_xy: tuple[float, float] = (1, 1)  # from the source's pixels to the scene's, which the detector sees
    area: "shapely.Geometry | None" = None  # of interest, in the scene's pixels
    nodata: float | str | None = None  # as the user gave it
    excluded: "shapely.Geometry | None" = None  # in the scene's pixels

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def bounds(self) -> Rect:
        return self.header.bounds().scale(*self.zoom_xy)

    @property
    def identity(self) -> str:
        """Changes when what the detector sees may."""
        area = None if self.area is None else self.area.wkb
        excluded = () if self.excluded is None else (self.excluded.wkb,)
        return digest(self.fingerprint, self.view, self.zoom_xy, area, *excluded)

    def open(self, cache: BlockCache | None = None) -> Raster:
        return with_nodata(self.source.open(self.source.remotes(cache)), self.nodata)

    def viewed(self, **changes: Any) -> "Scene":
        return dataclasses.replace(self, view=dataclasses.replace(self.view, **changes))

    def wanted(self, rect: Rect, scale: float = 1) -> Rect:
        """The part of a rectangle, at some scale, that the area of interest reaches."""
        if self.area is None:
            return rect
        import shapely

        part = self.area & shapely.box(*np.divide(rect, scale))
        return Rect(*part.bounds).scale(scale).clip(rect) if part.area else Rect(*rect[:2], *rect[:2])

    def ground(self, rect: Rect) -> "shapely.Geometry":
        """What `--aoi` and `--exclude` leave of a rectangle."""
        from msr_batch.imagery.places.area import left_of

        return left_of(rect, self.area, self.excluded)

    def reaches(self, shapes: np.ndarray) -> np.ndarray:
        """Which of these have a part in what they leave."""
        from msr_batch.imagery.places.area import reaching

        return reaching(shapes, self.area, self.excluded)


@contextmanager
def source_errors(source: Source, what: str) -> Iterator[None]:
    try:
        with explained(SourceError, what, *source.parts):
            yield
    except SourceError as error:
        error.source = source.location
        raise


def describe_all(sources: Sequence[Source], options: SceneOptions) -> tuple[list[Scene], dict[Source, str]]:
    """Also gives why each source that was skipped could not be opened."""
    area, excluded = None, []
    if options.aoi or options.exclude:
        from msr_batch.imagery.places.area import Area

        area = Area.read(options.aoi) if options.aoi else None
        excluded = [Area.read(text, "--exclude") for text in options.exclude or ()]
    skipped: dict[Source, str] = {}

    def attempt(source: Source) -> list[Scene]:
        try:
            return [_placed(describe(source, options), options, area, excluded)]
        except SeveralImages as file:
            inner = sources_in(source, file.images, options.bands)
            return [scene for each in inner for scene in attempt(each)]
        except SourceError as error:
            if not options.skip_unreadable:
                raise
            skipped[source] = str(error)
            return []

    threads = _REQUESTS if any(storage.is_url(source.location) for source in sources) else 1
    # Each thread silences this warning too, and would otherwise restore it under another.
    with unplaced_is_fine(), ThreadPoolExecutor(threads) as pool:
        scenes = [scene for found in pool.map(attempt, sources) for scene in found]
    skipped = dict(sorted(skipped.items(), key=lambda item: item[0].name))
    if not scenes:
        raise SourceError(next(iter(skipped.values())))
    if all(scene.area is not None and not scene.area.area for scene in scenes):
        if any(scene.excluded is not None for scene in scenes):
            raise SettingsError("--exclude leaves nothing to search")
        raise SettingsError(
            f"--aoi {brief(options.aoi or '')} touches no scene. A box is west,south,east,north in degrees, "
            "unless it ends with a CRS or px, as in 0,0,900,600,px"
        )
    return _with_one_stretch(scenes) if options.stretch == "shared" else scenes, skipped


def describe(source: Source, options: SceneOptions) -> Scene:
    with source_errors(source, f"cannot open {source.name}"):
        remotes = source.remotes()
        with closing(source.open(remotes)) as raster:
            _check_limits(raster)
            if isinstance(raster, GdalRaster) and raster.alpha_is_data():
                return describe(dataclasses.replace(source, alpha=False), options)
            named = source.is_just(options.bands)
            files, raster = _files(source, raster), with_nodata(raster, options.nodata)
            header = raster.header
            view = view_of(raster, choose_bands(header, ("all",) if named else options.bands), options)
            if not source.is_zarr:
                header = dataclasses.replace(header, levels=sound_levels(raster, view.shown))
        entries = tuple(tuple(sorted(remote.used)) if remote else () for remote in remotes)
    # What cannot be told to be unchanged counts as changed.
    versions = [version_of(info) if info else uuid.uuid4().hex for info in files]
    fingerprint = digest(list(map(shown, source.parts)), versions, entries, header, options.nodata)
    size = sum(info["size"] for info in files if info) + sum(entry.size for part in entries for entry in part)
    source = dataclasses.replace(source, entries=entries)
    return Scene(source, header, view, fingerprint, size, nodata=options.nodata)


def describe_again(source: Source, reported: dict[str, Any]) -> Scene:
    """As the run saw it, by its entry in `report.json`."""
    options = SceneOptions.parse(**{name: reported.get(name) for name in ("bands", "stretch", "nodata")})
    scene, scaling = describe(source, options), tuple(map(tuple, reported.get("scaling") or ()))
    return scene.viewed(scaling=scaling)


def _check_limits(raster: Raster) -> None:
    header, (_, _, width, height) = raster.header, raster.header.bounds()
    if not 0 < min(width, height) <= max(width, height) <= LARGEST_SIDE:
        raise ValueError(f"it is {width} x {height} px, and a side may be 1 to {LARGEST_SIDE:,}")
    if len(header.colours) > MOST_BANDS:
        raise ValueError(f"it has {len(header.colours)} bands, and may have up to {MOST_BANDS:,}")
    row_bytes = width * len(header.colours) * np.dtype(header.dtype).itemsize
    if header.access != "tiles" and row_bytes > _LONGEST_ROW:
        raise ValueError(f"it is not tiled, and its rows of {width} px take over 1 MB; save it as a COG")
    if isinstance(raster, GdalRaster) and header.access != "stream":
        raster.read(0, Rect(width - 1, height - 1, width, height), (0,))  # fails if the file is cut short


def _with_one_stretch(scenes: list[Scene]) -> list[Scene]:
    deep, samples = [scene for scene in scenes if scene.view.stretch], list[Patch]()
    for scene in deep[:: -(-len(deep) // _SHARING) or 1]:
        with source_errors(scene.source, f"cannot read {scene.name}"), closing(scene.open()) as raster:
            samples += map(scene.view.scaled, surveyed(raster, scene.view)[1])
    stretch = stretch_of(samples) if samples else None
    return [scene.viewed(stretch=scene.view.stretch and stretch) for scene in scenes]


def _placed(scene: Scene, options: SceneOptions, area: "Area | None", excluded: "list[Area]") -> Scene:
    """With the options that depend on where it lies."""
    header, georeference = scene.header, scene.header.georeference
    if georeference and georeference.rpcs and options.height is not None:
        georeference = dataclasses.replace(georeference, height=options.height)
        header = dataclasses.replace(header, georeference=georeference)
    zoom_xy, shape, without = (1.0, 1.0), None, None
    if options.gsd:
        with explained(SettingsError, f"--gsd {options.gsd:g} does not suit {scene.name}"):
            zoom_xy = _zoom(header, options.gsd)
    if area or excluded:
        from msr_batch.imagery.places.area import on_scene

        shape, without = on_scene(area, excluded, header, scene.name, zoom_xy)
    return dataclasses.replace(scene, header=header, zoom_xy=zoom_xy, area=shape, excluded=without)


def _zoom(header: Header, gsd: float) -> tuple[float, float]:
    if not (header.georeference and header.georeference.crs_wkt):
        raise ValueError("it has no CRS, so the size of its pixels is unknown")
    metres = np.array(header.georeference.metres_per_pixel(header.width / 2, header.height / 2))
    zoom = metres / gsd
    if not 1 / 1024 <= zoom.min() <= zoom.max() <= _MOST_ZOOM:
        raise ValueError(f"its pixels are {metres.max():.3g} m, and can be enlarged up to {_MOST_ZOOM} times")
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
