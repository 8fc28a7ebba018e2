"""From boxes in pixels to polygons on the map."""

from collections.abc import Sequence

import numpy as np
import shapely
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.transform import GCPTransformer
from rasterio.warp import transform

from msr_batch.imagery.raster import Georeference


def layer_crs(georeferences: Sequence[Georeference | None]) -> CRS | None:
    """The scenes' CRS if they have one between them, and longitude and latitude if they have several."""
    systems = [CRS.from_wkt(wkt) for wkt in sorted({g.crs_wkt for g in georeferences if g and g.crs_wkt})]
    if not systems:
        return None
    return systems[0] if all(system == systems[0] for system in systems) else CRS.from_epsg(4326)


def footprints(boxes: np.ndarray, georeference: Georeference | None, crs: CRS | None) -> np.ndarray:
    """Polygons in the layer's CRS. A scene that has no place in a layer with a CRS gets no geometry."""
    x, y = boxes[:, [0, 2, 2, 0]].ravel(), boxes[:, [1, 1, 3, 3]].ravel()
    if georeference is not None:
        x, y = _to_map(x, y, georeference)
    if crs is not None:
        if georeference is None or georeference.crs_wkt is None:
            return np.full(len(boxes), None)
        if (own := CRS.from_wkt(georeference.crs_wkt)) != crs:
            x, y = map(np.array, transform(own, crs, x, y))
    corners = np.stack([x, y], axis=1).reshape(-1, 4, 2)
    if crs is not None and crs.is_geographic:
        # A box on the antimeridian stays small, rather than going round the world.
        corners[..., 0] = np.unwrap(corners[..., 0], period=360)
    return shapely.orient_polygons(shapely.polygons(corners))


def _to_map(x: np.ndarray, y: np.ndarray, georeference: Georeference) -> tuple[np.ndarray, np.ndarray]:
    if georeference.transform is not None:
        a, b, c, d, e, f = georeference.transform
        return a * x + b * y + c, d * x + e * y + f
    points = [GroundControlPoint(row, column, *place) for column, row, *place in georeference.control_points]
    with GCPTransformer(points) as transformer:
        return transformer.xy(y, x, offset="ul")
