"""Where boxes lie, in the terms that a reader can look up: a file, its pixels, and the map."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from msr_batch.detections import boxes
from msr_batch.detections.files import Files, in_source_pixels
from msr_batch.detections.georeference import is_on_earth
from msr_batch.imagery.places.georeference import LON_LAT, reproject
from msr_batch.imagery.scene import Scene


class Located(NamedTuple):
    files: list[str]
    file: np.ndarray  # of each centre, among those
    centre_xy: np.ndarray  # in the pixels of that file
    size_xy: np.ndarray
    lon_lat: np.ndarray  # NaN for what has no place on the Earth

    def in_words(self, index: int) -> str:
        (lon, lat), (x, y) = self.lon_lat[index], self.centre_xy[index]
        return f"{lat:.5f}, {lon:.5f}" if np.isfinite(lat) else f"x {x:.0f}, y {y:.0f}"


def locate(found: np.ndarray, scenes: Sequence[Scene]) -> Located:
    found = found.copy()
    numbers, found["scene"] = np.unique(found["scene"], return_inverse=True)
    files = Files([scenes[number] for number in numbers.tolist()])
    box = in_source_pixels(found, files.scenes)[0]
    centres, lon_lat = boxes.centres(box), np.full((len(found), 2), np.nan)
    for number, scene in enumerate(files.scenes):
        if (place := scene.header.georeference) and place.crs_wkt and is_on_earth(place.crs_wkt):
            rows = found["scene"] == number
            lon_lat[rows] = np.column_stack(
                reproject(place.crs_wkt, LON_LAT, *place.to_map(*centres[rows].T))
            )
    lon_lat[~np.isfinite(lon_lat).all(axis=1)] = np.nan
    lon_lat[:, 0] = (lon_lat[:, 0] + 180) % 360 - 180
    holders = files.holding(found)
    used, file = np.unique(holders, return_inverse=True)
    names = [files.all[number].source.name for number in used.tolist()]
    return Located(names, file, centres - files.corners_xy[holders], box[:, 2:] - box[:, :2], lon_lat)
