"""Merge the objects that overlapping scenes both show."""

from collections.abc import Sequence

import numpy as np
import shapely

from msr_batch.detections import boxes
from msr_batch.detections.georeference import footprints, layer_crs
from msr_batch.detections.merge import Merging
from msr_batch.detections.parquet import in_source_pixels
from msr_batch.detections.sightings import cut_sides
from msr_batch.imagery.scene import Scene


def without_repeats(found: np.ndarray, scenes: Sequence[Scene], merging: Merging) -> np.ndarray:
    """The surest of each stays, unless its scene's edge cuts it."""
    if not (crs := layer_crs(scenes)):
        return found
    bounds = np.array([scene.bounds for scene in scenes])[found["scene"]]
    cut = cut_sides(found["box"], bounds).sum(axis=1) > 0
    polygons = footprints(in_source_pixels(found, scenes)[1], found["scene"], scenes, crs)
    order = np.lexsort((-np.where(cut, shapely.area(polygons), found["score"]), cut))
    polygons, cut, scene, label = polygons[order], cut[order], found["scene"][order], found["label"][order]
    i, j = np.unique(shapely.STRtree(polygons).query(polygons), axis=1)
    rivals = (i < j) & (scene[i] != scene[j]) & ((label[i] == label[j]) | merging.class_blind)
    i, j = i[rivals], j[rivals]
    a, b = polygons[i], polygons[j]
    shared, first, second = shapely.area([shapely.intersection(a, b), a, b])
    same = (shared >= merging.iou * (first + second - shared)) | (cut[j] & (shared >= 0.6 * second))
    return found[np.sort(order[boxes.suppressors(len(found), i[same], j[same]) == np.arange(len(found))])]
