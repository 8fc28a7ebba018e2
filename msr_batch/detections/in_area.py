"""Which boxes `--aoi` and `--exclude` leave in."""

from collections.abc import Sequence

import numpy as np

from msr_batch.detections import shapes
from msr_batch.detections.sightings import is_cut
from msr_batch.imagery.scene import Scene


def centred_in_area(scenes: Sequence[Scene], found: np.ndarray) -> np.ndarray:
    """For merged objects. Before that, a piece does not show where its object is centred."""
    return _kept(scenes, found, whole=False)


def touching_area(scenes: Sequence[Scene], found: np.ndarray) -> np.ndarray:
    """For sightings. A piece that lies outside may be part of an object that does not."""
    return _kept(scenes, found, whole=True) | is_cut(found)


def _kept(scenes: Sequence[Scene], found: np.ndarray, whole: bool) -> np.ndarray:
    kept = np.ones(len(found), bool)
    for number in np.unique(found["scene"]).tolist():
        if (scene := scenes[number]).area is not None or scene.excluded is not None:
            import shapely  # most workers need none of it

            own = found[here := found["scene"] == number]
            places = shapely.box(*own["box"].T) if whole else shapely.points(shapes.centres(own))
            kept[here] = scene.reaches(places)
    return kept
