"""Paint crops onto a canvas, and map the detector's boxes on it back to their scenes."""

from collections.abc import Sequence

import numpy as np

from msr_batch.detections import boxes, predictions, shapes
from msr_batch.detections.sightings import SIGHTING, with_details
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
    centres = boxes.centres(box)
    if predictions.has_details(found):
        sightings = with_details(sightings)
        ours &= _map_details(sightings, found, shift, visible, scale)
        centres = shapes.centres(sightings) * scale
    sightings["owned"] = boxes.holds(crops["core"] + _OWNERSHIP_SLACK * boxes.OUTWARD, centres)
    return sightings[ours]


def _map_details(
    sightings: np.ndarray, found: np.ndarray, shift: np.ndarray, visible: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    """Give them their outlines and key points, and mark those of which their crop shows any."""
    import shapely  # boxes need none of it

    from msr_batch.detections import details, tracing

    sightings["outline"] = outlines = details.moved(found["outline"], shift, scale)
    sightings["keypoints"] = details.moved_keypoints(found["keypoints"], shift, scale)
    rects = visible / scale
    spilled = boxes.room(shapely.bounds(outlines), rects).min(axis=1) < 0
    if not spilled.any():
        return ~spilled
    # A mask that has run together with one in the next crop has a box that is partly the other's.
    parts = tracing.polygonal(shapely.intersection(outlines[spilled], details.rectangles(rects[spilled])))
    own, shown = boxes.intersection(sightings["box"][spilled], shapely.bounds(parts)), ~spilled
    sightings["outline"][spilled], sightings["box"][spilled] = parts, np.nan_to_num(own)
    sightings["turned"][spilled], shown[spilled] = np.nan, (own[:, 2:] > own[:, :2]).all(axis=1)
    return shown
