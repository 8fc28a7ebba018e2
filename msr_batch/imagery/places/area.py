"""An area to search or to leave out: read from a vector file, a box or WKT, and placed on a scene."""

import re
from dataclasses import dataclass

import numpy as np
import shapely

from msr_batch import storage
from msr_batch.errors import SettingsError, explained
from msr_batch.grid import Rect
from msr_batch.imagery.places import antimeridian
from msr_batch.imagery.places.area_text import WKT, brief
from msr_batch.imagery.places.georeference import LON_LAT, crs_of
from msr_batch.imagery.places.layers import PIXELS, in_pixels, outlines, read_layer
from msr_batch.imagery.raster import Header

_NUMBER = r"\s*([-+]?[\d.]+(?:[eE][-+]?\d+)?)\s*"
_BOX = re.compile(rf"[\[(]?{_NUMBER}[,\s]{_NUMBER}[,\s]{_NUMBER}[,\s]{_NUMBER}[\])]?(?:[,\s]\s*(.+))?")


@dataclass(frozen=True)
class Area:
    shapes: np.ndarray  # not joined until they are cut to a scene: they may be all the world's land
    crs: str | None  # None if it was not stated
    may_be_degrees: bool = False  # typed numbers may be; a file with no CRS is in the scene's
    scenes: np.ndarray | None = None  # for detections in the pixels of several scenes, the file of each

    @classmethod
    def read(cls, text: str, flag: str = "--aoi") -> Area:
        with explained(SettingsError, f"{flag} {brief(text)}", text):
            if box := _BOX.fullmatch(text.strip()):
                return cls._box(*box.groups())
            area = cls._wkt(*wkt.groups()) if (wkt := WKT.fullmatch(text.strip())) else cls._file(text)
            if flag == "--aoi" and not len(area.shapes):  # a run that found nothing excludes nothing
                raise ValueError("it holds no polygons")
            return area

    @classmethod
    def _box(cls, *fields: str) -> Area:
        (west, south, east, north), crs = map(float, fields[:4]), _stated(fields[4])
        east += antimeridian.TURN * (east < 0 < west <= 180 and crs != PIXELS)
        if west >= east or south >= north:
            raise ValueError("a box is west,south,east,north: the smaller x and y come first")
        return cls._typed(np.array([shapely.box(west, south, east, north)]), crs)

    @classmethod
    def _wkt(cls, *fields: str) -> Area:
        return cls._typed(outlines(shapely.get_parts(shapely.from_wkt(fields[0]))), _stated(fields[1]))

    @classmethod
    def _typed(cls, shapes: np.ndarray, crs: str | None) -> Area:
        return cls(shapes, crs, not crs and bool((np.abs(shapely.bounds(shapes)) <= [360, 90] * 2).all()))

    @classmethod
    def _file(cls, path: str) -> Area:
        layer, scenes = read_layer(path), None
        if not layer.crs and {"source", "georeferenced"} <= set(layer) and layer["source"].nunique() > 1:
            in_own_pixels = not layer["georeferenced"].any()
            scenes = layer["source"].map(_file_name).to_numpy() if in_own_pixels else None
        return cls(layer.geometry.to_numpy(), layer.crs and layer.crs.to_wkt(), scenes=scenes)

    def on(self, header: Header, name: str) -> shapely.Geometry:
        """The part of it that a scene covers, in that scene's pixels."""
        shapes = self.shapes if self.scenes is None else self.shapes[self.scenes == _file_name(name)]
        if len(shapes):
            placed = header.georeference and header.georeference.crs_wkt
            shapes = in_pixels(shapes, LON_LAT if self.may_be_degrees and placed else self.crs, header)
        shapes = shapely.make_valid(shapes[shapely.area(shapes) > 0]) & shapely.box(*header.bounds())
        return joined(shapes)

    def in_degrees(self) -> np.ndarray | None:
        """A box around each shape, whose east may be past 180. None if only a scene can place them."""
        if self.may_be_degrees:
            return shapely.bounds(self.shapes)
        if not self.crs or self.crs == PIXELS or not crs_of(self.crs).geodetic_crs:
            return None
        import pyproj

        project = pyproj.Transformer.from_crs(self.crs, LON_LAT, always_xy=True).transform_bounds
        boxes = np.array([project(*box) for box in shapely.bounds(self.shapes)])
        boxes[:, 2] += antimeridian.TURN * (boxes[:, 2] < boxes[:, 0])
        return boxes if np.isfinite(boxes).all() else None


def on_scene(
    area: Area | None, excluded: list[Area], header: Header, name: str, zoom_xy: tuple[float, float]
) -> tuple[shapely.Geometry | None, shapely.Geometry | None]:
    """What to search and what to leave out, in the pixels that the detector sees. None sets no limit."""
    with explained(SettingsError, f"--aoi does not suit {name}"):
        within = area.on(header, name) if area else None
    with explained(SettingsError, f"--exclude does not suit {name}"):
        without = joined([each.on(header, name) for each in excluded])
    wanted = shapely.box(*header.bounds()) if within is None else within
    if not (wanted.area and without.area):
        without = None
    elif without.area > wanted.area - 1 and (wanted - without).area < 1:
        within = shapely.MultiPolygon()
    within, without = shapely.transform([within, without], lambda points: points * zoom_xy)
    return within, without


def left_of(rect: Rect, area: shapely.Geometry | None, excluded: shapely.Geometry | None) -> shapely.Geometry:
    left = shapely.box(*rect) if area is None else joined([area & shapely.box(*rect)])
    return left if excluded is None else left - excluded


def reaching(
    shapes: np.ndarray, area: shapely.Geometry | None, excluded: shapely.Geometry | None
) -> np.ndarray:
    """A tree's query indexes the area for itself. One that was prepared could not be shared by threads."""
    tree, numbers = shapely.STRtree(shapes), np.arange(len(shapes))
    inside = area is None or np.isin(numbers, tree.query(area, "intersects"))
    return inside & ~np.isin(numbers, tree.query(excluded, "covers"))


def joined(shapes: np.ndarray | list[shapely.Geometry]) -> shapely.Geometry:
    """Less the lines and points that cutting leaves. Only shapes that touch are worked on."""
    parts = shapely.get_parts(shapely.get_parts(np.array(shapes, object)))
    parts = parts[shapely.area(parts) > 0]
    i, j = shapely.STRtree(parts).query(parts)
    alone = ~np.isin(np.arange(len(parts)), i[i != j])
    return shapely.MultiPolygon([*parts[alone], *shapely.get_parts(shapely.union_all(parts[~alone]))])


def _stated(crs: str | None) -> str | None:
    return crs and (PIXELS if crs.lower() in (PIXELS, "pixels") else crs_of(crs).to_wkt())


def _file_name(source: str) -> str:
    return storage.name_of(source).name
