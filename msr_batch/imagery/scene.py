"""A scene: one image to search, which may be many files."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from msr_batch.digest import digest
from msr_batch.grid import Rect, hull_of
from msr_batch.imagery.mosaic.raster import Mosaic
from msr_batch.imagery.mosaic.tiles import Tile, Tiles
from msr_batch.imagery.raster import Header, Raster, with_nodata
from msr_batch.imagery.sources.remote import BlockCache
from msr_batch.imagery.sources.source import Source
from msr_batch.imagery.values.view import View

if TYPE_CHECKING:
    import shapely


@dataclass(frozen=True)
class Scene:
    source: Source  # of a mosaic, its first tile, under a name for all
    header: Header
    view: View
    fingerprint: str  # changes when the source does
    size: int = 0  # bytes, of all its files
    zoom_xy: tuple[float, float] = (1, 1)  # from the source's pixels to the scene's, which the detector sees
    area: shapely.Geometry | None = None  # of interest, in the scene's pixels
    nodata: float | str | None = None  # as the user gave it
    excluded: shapely.Geometry | None = None  # in the scene's pixels
    tiles: Tiles = dataclasses.field(default_factory=Tiles)  # if it is a mosaic

    @property
    def files(self) -> Tiles:
        """What the results call sources: its tiles, or itself."""
        return self.tiles or Tiles([Tile(self.source, self.header, self.fingerprint, self.size)])

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def bounds(self) -> Rect:
        return self.header.bounds().scale(*self.zoom_xy)

    @property
    def is_partial(self) -> bool:
        """Whether parts of it need never be read."""
        return self.area is not None or bool(self.tiles and self.header.masked)

    @property
    def identity(self) -> str:
        """Changes when what the detector sees may."""
        area = None if self.area is None else self.area.wkb
        excluded = () if self.excluded is None else (self.excluded.wkb,)
        return digest(self.fingerprint, self.view, self.zoom_xy, area, *excluded)

    def open(self, cache: BlockCache | None = None) -> Raster:
        if self.tiles:
            return Mosaic(self.tiles, self.header, self.nodata, cache)
        return with_nodata(self.source.open(self.source.remotes(cache)), self.nodata)

    def viewed(self, **changes: Any) -> Scene:
        return dataclasses.replace(self, view=dataclasses.replace(self.view, **changes))

    def alone(self, tile: Tile) -> Scene:
        """One of its files, as a scene."""
        own = tile.source, tile.header, self.view, tile.fingerprint, tile.size
        return Scene(*own, self.zoom_xy, nodata=self.nodata) if self.tiles else self

    def without(self, failed: Mapping[str, str]) -> Scene:
        """With gaps for the tiles at these locations, unless none would be left."""
        kept = Tiles(tile for tile in self.tiles if tile.source.location not in failed)
        if len(kept) in (0, len(self.tiles)):
            return self
        header = dataclasses.replace(self.header, masked=True)
        return dataclasses.replace(self, tiles=kept, header=header, fingerprint=fingerprint_of(kept, header))

    def wanted(self, rect: Rect, scale: float = 1) -> Rect:
        """The part of a rectangle, at some scale, that its files and the area of interest reach."""
        if self.tiles:
            across, down = (scale * zoom for zoom in self.zoom_xy)
            if not len(under := self.tiles.under(rect.scale(1 / across, 1 / down))):
                return Rect(*rect[:2], *rect[:2])
            rect = hull_of(self.tiles.rects[under]).scale(across, down).clip(rect)
        if self.area is None:
            return rect
        import shapely

        part = self.area & shapely.box(*np.divide(rect, scale))
        return Rect(*part.bounds).scale(scale).clip(rect) if part.area else Rect(*rect[:2], *rect[:2])

    @property
    def share_wanted(self) -> float:
        if self.area is None and self.excluded is None:
            return 1
        return self.ground(self.bounds).area / self.bounds.area

    def ground(self, rect: Rect) -> shapely.Geometry:
        """What `--aoi` and `--exclude` leave of a rectangle."""
        from msr_batch.imagery.places.area import left_of

        return left_of(rect, self.area, self.excluded)

    def reaches(self, shapes: np.ndarray) -> np.ndarray:
        """Which of these have a part in what they leave."""
        from msr_batch.imagery.places.area import reaching

        return reaching(shapes, self.area, self.excluded)


def fingerprint_of(tiles: Tiles, header: Header) -> str:
    return digest([(tile.fingerprint, tile.corner_xy) for tile in tiles], header)
