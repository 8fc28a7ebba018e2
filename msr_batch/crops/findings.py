"""What a set of crops has found."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from msr_batch.crops.cutting import Look
from msr_batch.crops.rules import Rules
from msr_batch.detections import boxes
from msr_batch.detections.merge import merge
from msr_batch.detections.sightings import cut_sides, holding, is_cut, kinds
from msr_batch.grid import Octaves


@dataclass(frozen=True)
class Findings:
    rules: Rules
    octaves: Octaves
    all_crops: np.ndarray  # by number
    numbers: np.ndarray  # of the crops that count here
    sightings: np.ndarray  # of those crops
    in_area: Callable[[np.ndarray], np.ndarray] | None = None  # says which merged objects count

    @cached_property
    def crops(self) -> np.ndarray:
        return self.all_crops[self.numbers]

    @property
    def crops_in_bounds(self) -> np.ndarray:
        """With cores that stop at the scene's edge."""
        crops = self.crops.copy()
        crops["core"] = crops["core"].clip(0, np.tile(self.octaves.extents[crops["octave"]], 2))
        return crops

    @cached_property
    def detections(self) -> np.ndarray:
        return self._merged(self.standing[self.standing["score"] >= self.rules.min_score.of(self.standing)])

    @cached_property
    def candidates(self) -> np.ndarray:
        """The detections and the boxes that fell short of `min_score`."""
        return self._merged(self.standing)

    def _merged(self, sightings: np.ndarray) -> np.ndarray:
        """A box in a margin counts only if a slice gave it, as the exhaustive run would, in a searched place.

        A packed crop's margin borders on other crops, so a box there is no more than a hint.
        """
        found = merge(sightings, self.rules.merging)
        counts = found["owned"].copy()
        in_slices = ~counts & (self.looks(found) == Look.SLICE)
        counts[in_slices] = self.searched(*self.in_octave(found[in_slices]))
        return found[counts & self.in_area(found) if self.in_area else counts]

    @cached_property
    def standing(self) -> np.ndarray:
        """The sightings that no crop with more context has overruled."""
        found, looks = self.sightings, self.looks(self.sightings)
        cut = is_cut(found)
        weak = np.flatnonzero((looks < self.crops["look"].max(initial=0)) | (cut & (looks < Look.SLICE)))
        octave, box = self.in_octave(found[weak])
        i, j = self.answering(octave, box)
        box, weak, other, seen = box[i], weak[i], self.crops["look"][j], self._seen(self.crops[j])
        roomier = (other > looks[weak]) & (_centre_room(box, seen) >= self.room(found[weak]))
        better = (other == Look.SLICE) | roomier | (cut[weak] & (other >= Look.CLOSE))
        # A slice may cut an object too, but it makes no pieces up, as the seam between two crops can.
        judges = ~cut_sides(box, seen).any(axis=1) | (cut[weak] & (other == Look.SLICE))
        # Nor does a crop that has a canvas to itself, so it overrules a piece in a packed crop's margin.
        stray = cut[weak] & ~found["owned"][weak] & ~self.is_alone(found["crop"][weak])
        overruled = np.unique(weak[better & judges | stray & self.is_alone(self.numbers[j])])
        pieces = found[overruled]
        return _inherit(np.delete(found, overruled), pieces[pieces["owned"] & is_cut(pieces)])

    def looks(self, found: np.ndarray) -> np.ndarray:
        return self.all_crops["look"][found["crop"]]

    def is_alone(self, numbers: np.ndarray) -> np.ndarray:
        """Which of these crops fill a canvas."""
        return boxes.area(self.all_crops["rect"][numbers]) >= np.prod(self.rules.grid.size_xy)

    def room(self, found: np.ndarray) -> np.ndarray:
        """From the centre of each to the nearest edge of its crop, in pixels of its octave."""
        scales = self.octaves.scales[self.all_crops["octave"][found["crop"]]]
        return _centre_room(found["box"], found["seen"]) * scales

    def in_octave(self, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The octave that each was seen in, and its box there."""
        octave = self.all_crops["octave"][found["crop"]]
        return octave, found["box"] * self.octaves.scales[octave, None]

    def searched(self, octave: np.ndarray, box: np.ndarray) -> np.ndarray:
        """Which of these boxes lie in a place that the crops answer for."""
        return np.isin(np.arange(len(box)), self.answering(octave, box)[0])

    def answering(self, octave: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a box and a crop whose core holds its centre."""
        centres = boxes.centres(box)
        i, j = boxes.touching_pairs(np.tile(centres, 2), self.crops["core"], octave, self.crops["octave"])
        held = boxes.holds(self.crops["core"][j], centres[i])
        return i[held], j[held]

    def _seen(self, crops: np.ndarray) -> np.ndarray:
        bounds = self.octaves.bounds[crops["octave"]]
        return np.where(boxes.room(crops["rect"], bounds) <= 0, np.inf * boxes.OUTWARD, crops["rect"])


def _centre_room(box: np.ndarray, seen: np.ndarray) -> np.ndarray:
    return boxes.room(np.tile(boxes.centres(box), 2), seen).min(axis=1, initial=np.inf)


def _inherit(found: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """The rest of an owned piece is owned too, wherever its centre turns out to be."""
    strays = np.flatnonzero(~found["owned"])
    found["owned"][strays[holding(found[strays], pieces)[0]]] = True
    return found


def compare(first: Findings, second: Findings) -> tuple[np.ndarray, np.ndarray]:
    """For the detections of each, whether the other has them too: same class, one to one, IoU 0.5."""
    a, b = first.detections, second.detections
    classes = np.union1d(a["label"], b["label"])
    return boxes.match(a["box"], b["box"], kinds(a, classes), kinds(b, classes))
