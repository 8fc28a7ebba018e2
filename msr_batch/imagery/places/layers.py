"""Read vector layers, and place their shapes on a scene's pixels."""

import io
import re
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
import shapely

from msr_batch import storage
from msr_batch.imagery.places.antimeridian import TURN, near
from msr_batch.imagery.places.geojson import read_geojson
from msr_batch.imagery.places.georeference import Georeference, crs_of, reproject
from msr_batch.imagery.raster import Header

if TYPE_CHECKING:
    import geopandas

PIXELS = "px"  # in the place of a CRS


def read_layer(path: str, points: bool = False) -> geopandas.GeoDataFrame:
    """Every feature comes back as a valid area, or as `points`, or the first that cannot is named."""
    # GDAL and GEOS warn of what is mended or refused here: open rings, and coordinates that are NaN.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        layer = _features(storage.absolute(path))
        shapes = outlines(layer.geometry.to_numpy(), points)
    layer = layer.set_geometry(shapes, crs=layer.crs)
    beyond = (np.abs(layer.bounds.to_numpy()) > [360, 90] * 2).any(axis=1)
    if not (layer.crs and layer.crs.is_geographic and beyond.any()):
        return layer
    if (
        ~beyond & (shapely.area(shapes) < 1) & (shapely.area(shapes) > 0)
    ).any():  # too small for metres or pixels
        raise ValueError(f"feature {beyond.argmax() + 1} is not in longitude and latitude, as others are")
    # GeoJSON is longitude and latitude unless it says otherwise, whatever its numbers are.
    return layer.set_crs(None, allow_override=True)


def _features(location: str) -> geopandas.GeoDataFrame:
    import geopandas
    import pyogrio

    if storage.is_url(location):
        with TemporaryDirectory() as folder:
            return _features(_downloaded(location, Path(folder)))
    Path(location).stat()
    if storage.suffix(location) in (".parquet", ".geoparquet"):
        return geopandas.read_parquet(location)
    layers = geopandas.list_layers(location).dropna()["name"].tolist()
    if len(layers) != 1:
        raise ValueError(f"it must have one layer with geometry, not {', '.join(layers) or 'none'}")
    driver = pyogrio.read_info(location, layer=layers[0])["driver"]
    if not driver.startswith("GeoJSON"):
        return geopandas.read_file(location, layer=layers[0], on_invalid="fix")
    content = storage.read_bytes(location)
    if zipfile.is_zipfile(io.BytesIO(content)):
        archive = zipfile.ZipFile(io.BytesIO(content))
        content = archive.read(archive.namelist()[0])
    text = content.decode("utf-8-sig")
    lines = text.split("\x1e" if "\x1e" in text else "\n") if driver == "GeoJSONSeq" else [text]
    return read_geojson([line for line in lines if line.strip()])


def _downloaded(location: str, folder: Path) -> str:
    """GDAL tells formats by their endings, and a Shapefile is several files."""
    path = folder / f"layer{storage.suffix(location)}"
    path.write_bytes(storage.read_bytes(location))
    for ending in (".shx", ".dbf", ".prj", ".cpg") if path.suffix == ".shp" else ():
        with suppress(FileNotFoundError):
            sidecar = re.sub(r"\.shp(?=$|\?)", ending, location, count=1, flags=re.IGNORECASE)
            path.with_suffix(ending).write_bytes(storage.read_bytes(sidecar))
    return str(path)


def outlines(shapes: np.ndarray, points: bool = False) -> np.ndarray:
    """Each as a valid shape with an area. Nearly all are so already, and they may be a million."""
    shapes = shapely.force_2d(shapes)
    sound = (shapely.get_type_id(shapes) == shapely.GeometryType.POLYGON) & shapely.is_valid(shapes)
    for index in np.flatnonzero(~(sound & (shapely.area(shapes) > 0))).tolist():
        shapes[index] = _outline(index + 1, shapes[index], points)
    return shapes


def _outline(number: int, shape: shapely.Geometry | None, points: bool) -> shapely.Geometry:
    if shape is None or shape.is_empty:
        fault = "has no geometry that can be read"
    elif not np.isfinite(shapely.get_coordinates(shape)).all():
        fault = "has a coordinate that is not a number"
    elif points and "Point" in shape.geom_type:
        return shape
    elif odd := [part.geom_type for part in shapely.get_parts(shape) if "Polygon" not in part.geom_type]:
        fault = f"is a {odd[0]}, not a polygon"
    # The default method would make a hole of where two parts overlap.
    elif (valid := shapely.make_valid(shape, method="structure", keep_collapsed=False)).area:
        return valid
    else:
        fault = "has no area"
    raise ValueError(f"feature {number} {fault}; mend or delete it")


def in_pixels(shapes: np.ndarray, crs: str | None, header: Header) -> np.ndarray:
    """Shapes with no CRS are in the scene's own. What lies far from the scene is cut off."""
    georeference = header.georeference
    if crs == PIXELS or not (crs or georeference):
        return shapes
    if not georeference or (crs and not georeference.crs_wkt):
        raise ValueError("the scene has no place on the map, so only pixels can be used with it")
    own, crs = georeference.crs_wkt or "", crs or georeference.crs_wkt or ""
    x, y = np.mgrid[-0.05:1.05:23j, -0.05:1.05:23j].reshape(2, -1) * [[header.width], [header.height]]
    native = georeference.to_map(x, y)
    around = np.column_stack(reproject(own, crs, *native))
    around, turns = around[np.isfinite(around).all(axis=1)], [0]
    if crs and crs_of(crs).is_geographic:
        around[:, 0], turns = near(around[:, 0], around[len(around) // 2, 0]), [-TURN, 0, TURN]
    # A projection may fail or fold far from its own ground.
    (west, south), (east, north) = around.min(axis=0), around.max(axis=0)
    frames = [shapely.box(west + turn, south, east + turn, north) for turn in turns]
    kept = shapely.intersection(shapes, shapely.union_all(frames))
    kept = shapely.segmentize(kept, np.ptp(around, axis=0).max() / 64)
    return shapely.transform(kept, lambda points: _to_pixels(points, crs, georeference, np.median(native[0])))


def _to_pixels(points: np.ndarray, crs: str, georeference: Georeference, middle: float) -> np.ndarray:
    if not len(points):
        return points
    own = georeference.crs_wkt or ""
    east, north = reproject(crs, own, *points.T)
    east = near(east, middle) if own and crs_of(own).is_geographic else east
    return np.column_stack(georeference.to_pixels(east, north))
