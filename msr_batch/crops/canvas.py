"""Paint crops onto a canvas, and map the detector's boxes on it back to their scenes."""

from collections.abc import Sequence

import numpy as np

from msr_batch.detections import boxes, predictions
from msr_batch.detections.sightings import SIGHTING
from msr_batch.grid import Octaves, Rect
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
    found: np.ndarray, placed: np.ndarray, first: int, octaves: Octaves, covers: Sequence[np.ndarray | None]
) -> np.ndarray:
    """The sightings among a canvas's predictions. Its crops are numbered from `first`."""
    envelopes, shifts = predictions.envelopes(found), placed["rect"][:, :2] - placed["at"]
    index, row = boxes.touching_pairs(placed["rect"] - np.tile(shifts, 2), envelopes)
    crops, found, shift = placed[index], found[row], shifts[index]
    bounds = octaves.bounds[crops["octave"]]
    visible = boxes.intersection(crops["rect"], bounds)
    whole = envelopes[row] + np.tile(shift, 2)
    box = boxes.intersection(whole, visible)
    # A box that has run together with one in the next crop has its centre anywhere.
    in_core = boxes.area(boxes.intersection(box, crops["core"])) > 0
    ours = boxes.holds(crops["rect"], boxes.centres(whole)) | in_core
    ours &= (box[:, 2:] > box[:, :2]).all(axis=1)
    for pair in np.flatnonzero(ours).tolist():
        if (cover := covers[index[pair]]) is not None:
            ours[pair] = cover[Rect(*boxes.snap_outward(box[pair], 1)).within(Rect(*visible[pair])).yx].any()

    scene, scale = octaves.scenes[crops["octave"]], octaves.scales[crops["octave"], None]
    sightings = np.empty(len(found), SIGHTING)
    sightings["scene"], sightings["crop"] = scene, first + index
    sightings["box"] = np.minimum(box / scale, np.tile(octaves.extents[octaves.first_of(scene)], 2))
    sightings["turned"] = predictions.as_turned(found, box[:, :2] - shift)
    sightings["turned"][:, :4] /= scale
    sightings["seen"] = np.where(visible == bounds, np.inf * boxes.OUTWARD, visible / scale)
    sightings["score"], sightings["label"] = found["score"], found["label"]
    sightings["owned"] = boxes.holds(crops["core"] + _OWNERSHIP_SLACK * boxes.OUTWARD, boxes.centres(box))
    return sightings[ours]
