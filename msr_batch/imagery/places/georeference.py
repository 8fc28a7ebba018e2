"""Between a scene's pixels and the map."""

import dataclasses
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import GCPTransformer, RPCTransformer

if TYPE_CHECKING:
    import pyproj

LON_LAT = "EPSG:4326"
_MOST_SPLINED = 1000  # its cost is cubic
Points = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Georeference:
    """An affine transform, control points as (column, row, x, y), or RPCs as GDAL lists them."""

    crs_wkt: str | None
    transform: tuple[float, ...] | None = None
    control_points: tuple[tuple[float, float, float, float], ...] = ()
    rpcs: tuple[tuple[str, str], ...] = ()
    height: float | None = None  # of the ground above the ellipsoid, for RPCs

    def to_map(self, x: np.ndarray, y: np.ndarray) -> Points:
        if self.transform:
            return _apply(self.transform, x, y)
        with self._transformer() as transformer:
            east, north = transformer.xy(y, x, zs=self.height, offset="ul")
        return np.asarray(east), np.asarray(north)

    def to_pixels(self, east: np.ndarray, north: np.ndarray) -> Points:
        if self.transform:
            return _apply(tuple(~Affine(*self.transform))[:6], east, north)
        with self._transformer() as transformer:
            y, x = transformer.rowcol(east, north, zs=self.height, op=np.positive)
        return np.asarray(x), np.asarray(y)

    def coarser(self, cell_xy: tuple[float, float]) -> Self:
        """For a grid of cells of this many pixels. RPCs are left behind."""
        across, down = cell_xy
        points = tuple((x / across, y / down, east, north) for x, y, east, north in self.control_points)
        transform = self.transform and tuple(np.multiply(self.transform, (across, down, 1) * 2).tolist())
        return dataclasses.replace(self, transform=transform, control_points=points, rpcs=())

    def metres_per_pixel(self, x: float, y: float) -> tuple[float, float]:
        """On the ground, along a row and along a column. A map's own metres may be others."""
        assert self.crs_wkt
        crs, places = crs_of(self.crs_wkt), self.to_map(x + np.array([0, 1, 0]), y + np.array([0, 0, 1]))
        if not crs.geodetic_crs:  # a site's own grid
            unit = crs.axis_info[0].unit_conversion_factor
            lengths = np.hypot(*(axis[1:] - axis[0] for axis in places)) * unit
        else:
            lon, lat = reproject(self.crs_wkt, crs.geodetic_crs.to_wkt(), *places)
            lengths = crs.get_geod().inv(lon[[0, 0]], lat[[0, 0]], lon[1:], lat[1:])[2]  # type: ignore[union-attr]
        return float(lengths[0]), float(lengths[1])

    def _transformer(self) -> Any:
        if self.rpcs:
            return RPCTransformer(RPC.from_gdal(dict(self.rpcs)), RPC_PIXEL_ERROR_THRESHOLD=0.01)
        # A polynomial would miss a radar scene's points by many pixels. A spline goes through them.
        points = [GroundControlPoint(y, x, *place) for x, y, *place in self.control_points]
        return GCPTransformer(points, tps=len(points) <= _MOST_SPLINED)


@lru_cache(maxsize=256)
def crs_of(text: str) -> pyproj.CRS:
    import pyproj

    return pyproj.CRS.from_user_input(text)


def reproject(source: str, target: str, x: np.ndarray, y: np.ndarray) -> Points:
    """East comes first in every CRS. A point that has no place in the target is infinite."""
    return (x, y) if source == target else _projection(source, target).transform(x, y)


@lru_cache(maxsize=256)
def _projection(source: str, target: str) -> pyproj.Transformer:
    import pyproj

    return pyproj.Transformer.from_crs(crs_of(source), crs_of(target), always_xy=True)


def _apply(transform: tuple[float, ...], x: np.ndarray, y: np.ndarray) -> Points:
    a, b, c, d, e, f = transform
    return a * x + b * y + c, d * x + e * y + f
