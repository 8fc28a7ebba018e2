"""Merge the objects that overlapping scenes both show."""

from collections.abc import Sequence

import numpy as np
import shapely

from msr_batch.detections import boxes, shapes
from msr_batch.detections.files import in_source_pixels, outlines_in_source
from msr_batch.detections.georeference import footprints, geometries, layer_crs
from msr_batch.detections.merge import Merging
from msr_batch.detections.sightings import cut_sides
from msr_batch.imagery.mosaic.dates import day_of
from msr_batch.imagery.scene import Scene

_SAME_FOOTPRINT = 0.9  # IoU


def without_repeats(found: np.ndarray, scenes: Sequence[Scene], merging: Merging) -> np.ndarray:
    """The surest of each stays, unless its scene's edge cuts it."""
    if not (crs := layer_crs(scenes)):
        return found
    bounds = np.array([scene.bounds for scene in scenes])[found["scene"]]
    cut = cut_sides(found["box"], bounds).sum(axis=1) > 0
    outlines = outlines_in_source(found, scenes).copy()
    outlines[shapes.is_point(found)] = None  # they are compared by the boxes around them
    polygons = geometries(in_source_pixels(found, scenes)[1], outlines, found["scene"], scenes, crs)
    order = np.lexsort((-np.where(cut, shapely.area(polygons), found["score"]), cut))
    polygons, cut, scene, label = polygons[order], cut[order], found["scene"][order], found["label"][order]
    i, j = np.unique(shapely.STRtree(polygons).query(polygons), axis=1)
    rivals = (i < j) & (scene[i] != scene[j]) & ((label[i] == label[j]) | merging.class_blind)
    rivals &= _of_one_time(scenes, crs, scene[i], scene[j])
    i, j = i[rivals], j[rivals]
    a, b = polygons[i], polygons[j]
    shared, first, second = shapely.area([shapely.intersection(a, b), a, b])
    same = (shared >= merging.iou * (first + second - shared)) | (cut[j] & (shared >= 0.6 * second))
    return found[np.sort(order[boxes.suppressors(len(found), i[same], j[same]) == np.arange(len(found))])]


def _of_one_time(scenes: Sequence[Scene], crs: str, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For pairs of scenes. Two pictures of one footprint are two visits, unless they state one time."""
    days = np.array([day_of(scene.source) or "" for scene in scenes])
    corners = boxes.corners(np.array([scene.header.bounds() for scene in scenes], float))
    outlines = shapely.make_valid(footprints(corners, np.arange(len(scenes)), scenes, crs))
    pairs, which = np.unique([one, other], axis=1, return_inverse=True)
    a, b = outlines[pairs]
    shared, first, second = shapely.area([shapely.intersection(a, b), a, b])
    revisited = shared >= _SAME_FOOTPRINT * (first + second - shared)
    day, time = days[pairs], np.array([scene.source.date or "" for scene in scenes])[pairs]
    one_day = (day[0] == day[1]) | (day == "").any(axis=0)
    return (one_day & (~revisited | (time[0] == time[1]) & (time[0] != "")))[which.ravel()]
