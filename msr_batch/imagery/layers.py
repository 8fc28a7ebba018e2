"""Read vector layers, and place their shapes on a scene's pixels."""

import io
from typing import TYPE_CHECKING

import numpy as np
import shapely

from msr_batch import storage
from msr_batch.imagery.georeference import Georeference, crs_of, reproject
from msr_batch.imagery.raster import Header

if TYPE_CHECKING:
    import geopandas

PIXELS = "px"  # in the place of a CRS


def read_layer(path: str) -> "geopandas.GeoDataFrame":
    import geopandas

    location = storage.absolute(path)
    storage.filesystem(location).info(location)
    file = io.BytesIO(storage.read_bytes(location)) if storage.is_url(location) else location
    if storage.suffix(path) in (".parquet", ".geoparquet"):
        return geopandas.read_parquet(file)
    layers = geopandas.list_layers(file).dropna()["name"].tolist()
    if len(layers) != 1:
        raise ValueError(f"it must have one layer with geometry, not {', '.join(layers) or 'none'}")
    layer = geopandas.read_file(file, layer=layers[0])
    if layer.crs and layer.crs.is_geographic and (np.abs(layer.total_bounds) > [360, 90] * 2).any():
        # GeoJSON is longitude and latitude unless it says otherwise, whatever its numbers are.
        return layer.set_crs(None, allow_override=True)
    return layer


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
        around[:, 0], turns = _near(around[:, 0], around[len(around) // 2, 0]), [-360, 0, 360]
    # A projection may fail or fold far from its own ground.
    (west, south), (east, north) = around.min(axis=0), around.max(axis=0)
    frames = [shapely.box(west + turn, south, east + turn, north) for turn in turns]
    near = shapely.intersection(shapes, shapely.union_all(frames))
    near = shapely.segmentize(near, np.ptp(around, axis=0).max() / 64)
    return shapely.transform(near, lambda points: _to_pixels(points, crs, georeference, np.median(native[0])))


def _to_pixels(points: np.ndarray, crs: str, georeference: Georeference, middle: float) -> np.ndarray:
    if not len(points):
        return points
    own = georeference.crs_wkt or ""
    east, north = reproject(crs, own, *points.T)
    east = _near(east, middle) if own and crs_of(own).is_geographic else east
    return np.column_stack(georeference.to_pixels(east, north))


def _near(longitudes: np.ndarray, middle: float) -> np.ndarray:
    return longitudes - 360 * np.round((longitudes - middle) / 360)
