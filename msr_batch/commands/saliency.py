"""`msr-batch saliency`: the workers make each scene's map tile by tile, and this process writes it."""

import logging
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
import rasterio
import rasterio.shutil
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from rasterio.control import GroundControlPoint
from rasterio.windows import Window

from msr_batch import storage
from msr_batch.config import MapSettings, SceneOptions
from msr_batch.engine.cluster import Client, connect
from msr_batch.engine.records import Record
from msr_batch.engine.runner import Runner, running
from msr_batch.engine.task import Task
from msr_batch.errors import OutputError, SettingsError, SourceError, explained
from msr_batch.grid import Octave, Octaves, Rect
from msr_batch.imagery.describing import describe_all
from msr_batch.imagery.formats.gdal_raster import unplaced_is_fine
from msr_batch.imagery.reader import needs_ingest
from msr_batch.imagery.scene import Scene
from msr_batch.imagery.sources.finding import find_sources
from msr_batch.imagery.sources.own_files import MAP_MARK
from msr_batch.output_folder.manifest import refuse_existing
from msr_batch.request import check_cluster
from msr_batch.scorers.saliency_method import SaliencyMethod
from msr_batch.stages.pyramids import build_pyramids, copy_of
from msr_batch.stages.workspace import Copy, Job, Workspace

_LARGEST_PNG = 2**26  # pixels
_ENDINGS = {".tif": "tif", ".tiff": "tif", ".zarr": "zarr", ".png": "png"}
Pieces = Iterator[tuple[Rect, np.ndarray]]


def write_maps(values: dict[str, Any], client: Client | None) -> list[str]:
    settings = MapSettings.parse(**values)
    check_cluster(settings, client is not None)
    options = SceneOptions().with_defaults(settings.given())
    scenes, unopened = describe_all(find_sources(settings.sources, settings.bands), options, join=False)
    kind = _ENDINGS.get(storage.suffix(settings.out), settings.format)
    method = SaliencyMethod.of(settings.scorer, settings)
    targets = _targets(settings, scenes, kind)
    work = f"{storage.absolute(targets[0]).rpartition('/')[0]}/.msr-batch-{uuid.uuid4().hex}"
    octaves = Octaves(Octave(number, 1, scene.bounds) for number, scene in enumerate(scenes))
    copies = (
        copy_of(scene, f"{work}/scenes.zarr", 1, settings.tile_size) if needs_ingest(scene.header) else None
        for scene in scenes
    )
    job = Job(work, settings.tile_size, tuple(scenes), tuple(copies), octaves)
    tiles = sum(scene.bounds.scale(1 / settings.tile_size).area for scene in scenes)
    try:
        with connect(settings, client, tiles) as connected, running(job, connected, settings.quiet) as runner:
            waiting, written = dict(enumerate(targets)), list[str]()
            while waiting:
                try:
                    build_pyramids(runner, job, set(range(len(scenes))) - waiting.keys())
                    for number in list(waiting):
                        _write(runner, job, number, method, kind, waiting[number])
                        written.append(waiting.pop(number))
                except SourceError:
                    lost = [n for n in waiting if scenes[n].source.location in runner.unreadable]
                    waiting = {number: target for number, target in waiting.items() if number not in lost}
                    if not (settings.skip_unreadable and lost and (waiting or written)):
                        raise
    finally:
        with suppress(FileNotFoundError):
            storage.filesystem(work).rm(work, recursive=True)
    for why in (*unopened.values(), *runner.unreadable.values()):
        logging.getLogger("msr_batch").warning("Note: a scene has no map: %s.", why)
    return written


def _write(runner: Runner, job: Job, number: int, method: SaliencyMethod, kind: str, target: str) -> None:
    scene, location = job.scenes[number], storage.absolute(target)
    scale = 1 if kind == "png" else method.scale(job.octaves[number])
    bounds, side = scene.bounds.scale(scale), max(round(job.tile_size * scale), 512)
    pieces = _pieces(runner, number, method, list(bounds.split(side, side)), scale)
    try:
        with explained(OutputError, f"cannot write {target}"):
            _WRITERS[kind](location, scene, bounds, scale, pieces)
    except SourceError:
        with suppress(FileNotFoundError):  # half a Zarr store would read as a map of nothing
            storage.filesystem(location).rm(location, recursive=True)
        raise


def _targets(settings: MapSettings, scenes: list[Scene], kind: str) -> list[str]:
    if kind == "png" and (large := [scene.name for scene in scenes if scene.bounds.area > _LARGEST_PNG]):
        limit = f"{_LARGEST_PNG / 1e6:.0f} Mpx"
        raise SettingsError(f"{large[0]} is too large for a PNG, at over {limit}; write a .tif")
    if storage.suffix(settings.out) not in _ENDINGS:
        stems = [storage.name_of(scene.name).stem for scene in scenes]
        counts = Counter(stem.casefold() for stem in stems)
        names = (stem + f"-{n}" * (counts[stem.casefold()] > 1) for n, stem in enumerate(stems))
        targets = [f"{settings.out}/{name}.{kind}" for name in names]
    elif (count := len(scenes)) > 1:
        raise SettingsError(f"there are {count} scenes, so --out must be a folder; --format sets their kind")
    else:
        targets = [settings.out]
    refuse_existing(targets)
    return targets


def _pieces(runner: Runner, octave: int, method: SaliencyMethod, rects: list[Rect], scale: float) -> Pieces:
    tasks = [Task(draw, (octave, method, rect, scale), None) for rect in rects]
    for index, record in runner.stream("saliency", tasks):
        yield rects[index], record["map"]


def draw(workspace: Workspace, octave: int, method: SaliencyMethod, rect: Rect, scale: float) -> Record:
    return {"map": method.picture(workspace.octave(octave), rect, scale)}


def _write_png(location: str, scene: Scene, bounds: Rect, scale: float, pieces: Pieces) -> None:
    values = np.empty((bounds.height, bounds.width), np.float32)
    for rect, piece in pieces:
        values[rect.yx] = np.nan_to_num(piece)
    grey = cv2.normalize(values, values, 0, 255, cv2.NORM_MINMAX).round().astype(np.uint8)
    (text := PngInfo()).add_text("Software", MAP_MARK)
    with storage.writing(location) as path:
        Image.fromarray(grey).save(path, "PNG", pnginfo=text, compress_level=1)


def _write_cog(location: str, scene: Scene, bounds: Rect, scale: float, pieces: Pieces) -> None:
    place: dict[str, Any] = {}
    if georeference := scene.header.georeference and scene.header.georeference.coarser(_cell(scene, scale)):
        points = [GroundControlPoint(y, x, *point) for x, y, *point in georeference.control_points]
        if georeference.transform:
            place = {"crs": georeference.crs_wkt, "transform": rasterio.Affine(*georeference.transform)}
        elif points:
            place = {"crs": georeference.crs_wkt, "gcps": points}
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "bigtiff": "if_safer", "nodata": np.nan}
    with TemporaryDirectory() as folder, unplaced_is_fine():
        plain = Path(folder, "map.tif")
        with rasterio.open(plain, "w", "GTiff", *bounds[2:], 1, dtype="float32", **layout, **place) as file:
            file.update_tags(TIFFTAG_SOFTWARE=MAP_MARK)
            for rect, piece in pieces:
                file.write(piece, 1, window=Window.from_slices(*rect.yx))
        with storage.writing(location) as path:
            options = {"compress": "zstd", "level": 1, "predictor": "yes", "bigtiff": "if_safer"}
            rasterio.shutil.copy(plain, path, driver="COG", overview_resampling="average", **options)


def _write_zarr(location: str, scene: Scene, bounds: Rect, scale: float, pieces: Pieces) -> None:
    from msr_batch.imagery.levels.geozarr import GridGroup

    root = Copy(location, "", ()).open()
    try:
        grid = GridGroup(root, None, bounds, _cell(scene, scale), scene.header.georeference)
        grid.add("saliency", "float32", (512, 512))
        array: Any = root["saliency"]
        for rect, piece in pieces:
            array[rect.yx] = piece
    except BaseException:
        storage.filesystem(location).rm(location, recursive=True)  # a part of a map would pass for the whole
        raise


def _cell(scene: Scene, scale: float) -> tuple[float, float]:
    return 1 / (scale * scene.zoom_xy[0]), 1 / (scale * scene.zoom_xy[1])


_WRITERS = {"png": _write_png, "tif": _write_cog, "zarr": _write_zarr}
