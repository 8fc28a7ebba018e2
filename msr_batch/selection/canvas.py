"""Paint crops onto a canvas, and map the detector's boxes on it back to their scenes."""

from collections.abc import Sequence

import numpy as np

from msr_batch.detections import boxes, shapes
from msr_batch.detections.sightings import SIGHTING
from msr_batch.grid import Octave, Rect
from msr_batch.imagery.raster import Patch

# Two crops may put one object's centre a little apart, each just outside its own core.
_OWNERSHIP_SLACK = 8


def paint(canvas: np.ndarray, placed: np.ndarray, patches: Sequence[Patch]) -> None:
    """Each patch is the part of its crop that lies inside the scene."""
    if boxes.area(placed["rect"]).sum() < canvas[..., 0].size:
        _pad(canvas, patches[0].pixels)
    for crop, (pixels, _) in zip(placed, patches, strict=True):
        rect, (x, y) = Rect(*crop["rect"].tolist()), crop["at"]
        place = canvas[y : y + rect.height, x : x + rect.width]
        if place.shape != pixels.shape:
            _pad(place, pixels)
        place[max(-rect.y0, 0) :, max(-rect.x0, 0) :][: pixels.shape[0], : pixels.shape[1]] = pixels


def _pad(place: np.ndarray, pixels: np.ndarray) -> None:
    """With the colour of the surroundings: black, white or grey would each be an object to some detector."""
    border = np.concatenate([pixels[0, ::4], pixels[-1, ::4], pixels[::4, 0], pixels[::4, -1]])
    place[:] = np.tile(np.sort(border, axis=0)[len(border) // 2], (place.shape[1], 1))


def map_back(
    rows: np.ndarray, crop: np.void, number: int, octave: Octave, cover: np.ndarray | None
) -> np.ndarray:
    """The sightings of one crop, among all the rows for its canvas."""
    bounds = np.array(octave.bounds())
    visible = boxes.intersection(crop["rect"], bounds)
    shift = crop["rect"][:2] - crop["at"]
    whole = shapes.envelopes(rows) + np.tile(shift, 2)
    box = boxes.intersection(whole, visible)
    # A box that has run together with one in the next crop has its centre anywhere.
    ours = boxes.holds(crop["rect"], boxes.centres(whole)) | (
        boxes.area(boxes.intersection(box, crop["core"])) > 0
    )
    ours &= (box[:, 2:] > box[:, :2]).all(axis=1)
    if cover is not None:
        for index in np.flatnonzero(ours):
            ours[index] = cover[Rect(*boxes.snap_outward(box[index], 1)).within(Rect(*visible)).yx].any()

    sightings = np.empty(np.count_nonzero(ours), SIGHTING)
    sightings["scene"], sightings["crop"] = octave.scene, number
    sightings["box"] = np.minimum(box[ours] / octave.scale, np.tile(octave.scene_bounds[2:], 2))
    sightings["turned"] = shapes.turned_of(rows[ours], box[ours, :2] - shift)
    sightings["turned"][:, :4] /= octave.scale
    sightings["seen"] = np.where(visible == bounds, np.inf * boxes.OUTWARD, visible / octave.scale)
    sightings["score"], sightings["label"] = rows[ours, 4], rows[ours, 5]
    sightings["owned"] = boxes.holds(
        crop["core"] + _OWNERSHIP_SLACK * boxes.OUTWARD, boxes.centres(box[ours])
    )
    return sightings
