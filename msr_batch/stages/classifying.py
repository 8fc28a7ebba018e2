"""The detection task of a per-window detector: judge the windows that crops answer for, and no others."""

import cv2
import numpy as np

from msr_batch.detections import boxes
from msr_batch.detections.sightings import SIGHTING
from msr_batch.detectors.protocol import WindowDetector
from msr_batch.engine.pulse import alive
from msr_batch.engine.records import Record
from msr_batch.grid import Lattice, Rect, hull_of
from msr_batch.imagery.reader import OctaveReader
from msr_batch.stages.detecting import DetectorCall
from msr_batch.stages.workspace import Workspace

_LARGEST_READ, _SMALLEST_READ = 2048, 128  # along a side, in pixels
_EVEN_CUTS = 0.1
_CALL = 128 * 128  # pixels that cost as much as one more read and call


def classify(workspace: Workspace, crops: np.ndarray, call: DetectorCall) -> Record:
    detector, sightings = workspace.detector, []
    assert isinstance(detector, WindowDetector)
    lattice = Lattice(detector.stride_xy, detector.size_xy)
    for octave in np.unique(crops["octave"]).tolist():
        if workspace.job.octaves[octave].scene in call.blank:
            continue
        numbers, image = np.flatnonzero(crops["octave"] == octave), workspace.octave(octave)
        cells = lattice.covering(hull_of(crops["core"][numbers]))
        owners = np.full((cells.height, cells.width), -1)
        spans = crops["core"][numbers] // np.tile(lattice.stride_xy, 2) - cells[:2] * 2
        for number, (x0, y0, x1, y1) in zip(numbers.tolist(), spans.tolist(), strict=True):
            owners[y0:y1, x0:x1] = number
        for part in _parts(owners >= 0, cells.within(cells), lattice)[1]:
            alive()
            placed = np.add(part, cells[:2] * 2)
            sightings.append(_judge(detector, image, placed, owners[part.yx], call.min_score))
    return call.record(workspace, sightings)


def _parts(wanted: np.ndarray, within: Rect, lattice: Lattice) -> tuple[float, list[Rect]]:
    """Rectangles that hold the wanted cells, and their cost. Neighbouring windows share most pixels."""
    x, y, width, height = cv2.boundingRect(wanted[within.yx].view(np.uint8))
    if not width:
        return 0, []
    rect = Rect(within.x0 + x, within.y0 + y, within.x0 + x + width, within.y0 + y + height)
    (across, down), window = lattice.pixels(rect.within(rect))[2:], lattice.window_xy or (0, 0)
    readable = max(across, down) <= _LARGEST_READ
    whole = (across + window[0]) * (down + window[1]) + _CALL if readable else np.inf
    small = max(width, height) == 1 or max(across, down) <= _SMALLEST_READ
    if small or (readable and wanted[rect.yx].mean() > 0.8):
        return whole, [rect]
    halves = [_parts(wanted, half, lattice) for half in _best_cut(wanted[rect.yx], rect, lattice)]
    cost = sum(cost for cost, _ in halves)
    return (whole, [rect]) if whole <= cost else (cost, [part for _, parts in halves for part in parts])


def _best_cut(wanted: np.ndarray, rect: Rect, lattice: Lattice) -> tuple[Rect, Rect]:
    """The cut, across or down, that leaves the fewest pixels around what is wanted on its two sides."""
    stride, window = np.array(lattice.stride_xy), np.array(lattice.window_xy)

    def cuts(lines: np.ndarray, axis: int) -> np.ndarray:
        """The pixels before each cut between these lines, which lie along the other axis."""
        filled, length = lines.any(axis=1), lines.shape[1]
        low = np.minimum.accumulate(np.where(filled, lines.argmax(axis=1), length))
        high = np.maximum.accumulate(np.where(filled, length - lines[:, ::-1].argmax(axis=1), 0))
        deep = np.maximum.accumulate(filled * np.arange(1, len(lines) + 1))
        pixels = (deep * stride[axis] + window[axis]) * ((high - low) * stride[1 - axis] + window[1 - axis])
        return pixels[:-1]

    costs = [cuts(each, axis) + cuts(each[::-1], axis)[::-1] for axis, each in enumerate((wanted.T, wanted))]
    # Where cuts are about equal, one near the middle makes more headway.
    tilts = (1 + _EVEN_CUTS * np.abs(np.linspace(-1, 1, len(each))) for each in costs)
    best = int(np.concatenate([each * tilt for each, tilt in zip(costs, tilts, strict=True)]).argmin()) + 1
    if best < rect.width:
        return rect._replace(x1=rect.x0 + best), rect._replace(x0=rect.x0 + best)
    row = rect.y0 + best - rect.width + 1
    return rect._replace(y1=row), rect._replace(y0=row)


def _judge(
    detector: WindowDetector, image: OctaveReader, cells: np.ndarray, owners: np.ndarray, min_score: float
) -> np.ndarray:
    """`owners` has the crop that wants each of these cells, or -1."""
    lattice, wanted = Lattice(detector.stride_xy, detector.size_xy), owners >= 0
    rect = Rect(*(lattice.windows(cells[None])[0] + np.tile(lattice.stride_xy, 2) * boxes.OUTWARD).tolist())
    pixels, cover = image.read_input(inside := rect.clip(image.bounds(1)))
    left, top, right, bottom = np.abs(np.subtract(rect, inside))
    if rect != inside:
        pixels = np.pad(pixels, ((top, bottom), (left, right), (0, 0)), "reflect")  # as OpenCV's gradients do
    if cover is not None:
        x, y = (at.astype(int) for at in lattice.centres(Rect(*cells)))
        x, y = np.minimum(x, inside.x1 - 1) - inside.x0, np.minimum(y, inside.y1 - 1) - inside.y0
        wanted = wanted & (cover[np.ix_(y, x)] > 0)
    rows = detector.classify(pixels, wanted, min_score) if wanted.any() else np.empty((0, 4))
    places = rows[:, :2].astype(int)
    kept = boxes.holds(np.array([0, 0, *wanted.shape[::-1]]), places)
    kept[kept] = wanted[places[kept, 1], places[kept, 0]]
    crop = owners[places[kept, 1], places[kept, 0]]
    places, octave = places[kept] + cells[:2], image.octave
    box = lattice.windows(np.hstack([places, places + 1])) - np.tile(detector.inset_xy, 2) * boxes.OUTWARD
    found = np.empty(len(places), SIGHTING)
    found["scene"], found["crop"], found["owned"] = octave.scene, crop, True
    found["turned"], found["seen"] = np.nan, np.inf * boxes.OUTWARD
    found["box"] = np.minimum(box / octave.scale, np.tile(octave.scene_bounds[2:], 2))
    found["score"], found["label"] = rows[kept, 2], rows[kept, 3]
    return found
