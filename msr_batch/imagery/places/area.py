"""The area of interest: read from a vector file or a box, and placed on each scene's pixels."""

import re
from dataclasses import dataclass

import numpy as np
import shapely

from msr_batch.errors import SettingsError, explained
from msr_batch.imagery.places import antimeridian
from msr_batch.imagery.places.georeference import LON_LAT, crs_of
from msr_batch.imagery.places.layers import PIXELS, in_pixels, read_layer
from msr_batch.imagery.raster import Header

_NUMBER = r"\s*([-+]?[\d.]+(?:[eE][-+]?\d+)?)\s*"
_BOX = re.compile(rf"[\[(]?{_NUMBER}[,\s]{_NUMBER}[,\s]{_NUMBER}[,\s]{_NUMBER}[\])]?(?:[,\s]\s*(.+))?")


@dataclass(frozen=True)
class Area:
    shape: shapely.Geometry
    crs: str | None  # None if it was not stated
    is_box: bool = False

    @classmethod
    def read(cls, text: str) -> "Area":
        with explained(SettingsError, f"--aoi {text}", text):
            return cls._box(*box.groups()) if (box := _BOX.fullmatch(text.strip())) else cls._file(text)

    @classmethod
    def _box(cls, *fields: str) -> "Area":
        (west, south, east, north), crs = map(float, fields[:4]), fields[4]
        crs = crs and (PIXELS if crs.lower() in (PIXELS, "pixels") else crs_of(crs).to_wkt())
        east += antimeridian.TURN * (east < 0 < west <= 180 and crs != PIXELS)
        if west >= east or south >= north:
            raise ValueError("a box is west,south,east,north: the smaller x and y come first")
        return cls(shapely.box(west, south, east, north), crs, is_box=True)

    @classmethod
    def _file(cls, path: str) -> "Area":
        layer = read_layer(path)
        if layer.empty:
            raise ValueError("it holds no polygons")
        return cls(layer.union_all(), layer.crs and layer.crs.to_wkt())

    def on(self, header: Header) -> shapely.Geometry:
        """The part of it that a scene covers, in that scene's pixels."""
        crs, (west, south, east, north) = self.crs, self.shape.bounds
        placed = header.georeference and header.georeference.crs_wkt
        if self.is_box and not crs and placed and max(-west, east) <= 360 and max(-south, north) <= 90:
            crs = LON_LAT
        [shape] = in_pixels(np.array([self.shape]), crs, header)
        return shapely.make_valid(shape) & shapely.box(*header.bounds())
