"""What a set of crops has found, and what among it needs a second look."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from msr_batch.detections import boxes
from msr_batch.detections.merge import merge
from msr_batch.detections.sightings import cut_sides, is_cut, kinds, mostly_inside
from msr_batch.grid import PHASE, Octave, SliceGrid
from msr_batch.selection.crops import Look, crops_around, slice_crops

# A crop's edge that touches an object can move its score's odds by this factor. The effect fades with room.
_DOUBT = 9.0
_FLICKER = 3.0
_CLEARANCE = 9  # more than any box needs, to count as whole


@dataclass(frozen=True)
class Rules:
    grid: SliceGrid
    min_score: float
    merge_iou: float
    class_blind: bool

    @property
    def context(self) -> int:
        """The room around an object that the exhaustive run can be counted on to give."""
        return max(int(self.grid.margin_xy.min()), PHASE)

    @property
    def enough_room(self) -> int:
        """With this much around its centre, an object scores about as it does in a slice."""
        return 5 * self.context // 8

    def score_at(self, odds: Any) -> Any:
        """The score whose odds are these times those of `min_score`."""
        score = self.min_score
        return score / (score + (1 - score) / odds) if 0 < score < 1 else score

    @property
    def lowest_score(self) -> float:
        """Weaker boxes could not become detections with any amount of context."""
        return self.score_at(1 / _DOUBT)

    @property
    def flickers_below(self) -> float:
        return self.score_at(_FLICKER)


@dataclass(frozen=True)
class Findings:
    rules: Rules
    octaves: Sequence[Octave]
    all_crops: np.ndarray  # by number
    numbers: np.ndarray  # of the crops that count here
    sightings: np.ndarray  # of those crops

    @cached_property
    def crops(self) -> np.ndarray:
        return self.all_crops[self.numbers]

    @property
    def crops_in_bounds(self) -> np.ndarray:
        """With cores that stop at the scene's edge."""
        crops = self.crops.copy()
        crops["core"] = crops["core"].clip(0, np.tile(self._extents[crops["octave"]], 2))
        return crops

    @cached_property
    def detections(self) -> np.ndarray:
        sure = self._standing[self._standing["score"] >= self.rules.min_score]
        return merge(sure, self.rules.merge_iou, self.rules.class_blind)

    @property
    def candidates(self) -> np.ndarray:
        """The detections, and the boxes that fell a little short of `min_score`."""
        near = self._standing[self._standing["score"] >= self.rules.score_at(1 / _FLICKER)]
        return merge(near, self.rules.merge_iou, self.rules.class_blind)

    @cached_property
    def _standing(self) -> np.ndarray:
        """The sightings that no crop with more context has overruled."""
        found, looks = self.sightings, self.all_crops["look"][self.sightings["crop"]]
        cut = is_cut(found)
        weak = np.flatnonzero((looks < self.crops["look"].max(initial=0)) | (cut & (looks < Look.SLICE)))
        octave, box = self.in_octave(found[weak])
        i, j = self._answering(octave, box)
        box, weak, other, seen = box[i], weak[i], self.crops["look"][j], self._seen(self.crops[j])
        roomier = (other > looks[weak]) & (_centre_room(box, seen) >= self._room(found[weak]))
        better = (other == Look.SLICE) | roomier | (cut[weak] & (other >= Look.CLOSE))
        # A slice may cut an object too, but it makes no pieces up, as the seam between two crops can.
        judges = ~cut_sides(box, seen).any(axis=1) | (cut[weak] & (other == Look.SLICE))
        overruled = np.unique(weak[better & judges])
        pieces = found[overruled]
        return _inherit(np.delete(found, overruled), pieces[pieces["owned"] & is_cut(pieces)])

    def _room(self, found: np.ndarray) -> np.ndarray:
        return (
            _centre_room(found["box"], found["seen"]) * self._scales[self.all_crops["octave"][found["crop"]]]
        )

    def in_octave(self, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The octave that each was seen in, and its box there."""
        octave = self.all_crops["octave"][found["crop"]]
        return octave, found["box"] * self._scales[octave, None]

    def searched(self, octave: np.ndarray, box: np.ndarray) -> np.ndarray:
        """Which of these boxes lie in a place that the crops answer for."""
        return np.isin(np.arange(len(box)), self._answering(octave, box)[0])

    def second_looks(self, phase: int, follow_hints: bool) -> np.ndarray:
        """Crops around what was cut, or glanced at and left in doubt."""
        found = np.concatenate([self._in_doubt(follow_hints), self.detections[is_cut(self.detections)]])
        octave, box = self.in_octave(found)
        # How far a cut object goes on is unknown, so the look reaches further the more there is of it.
        reach = cut_sides(found["box"], found["seen"]) * np.tile(box[:, 2:] - box[:, :2], 2) / 3
        around = np.tile(boxes.centres(box), 2) + self.rules.enough_room * boxes.OUTWARD
        rects = boxes.snap_outward(boxes.hull(box + (reach + _CLEARANCE) * boxes.OUTWARD, around), phase)
        i, j = self._answering(octave, box)
        shown = (boxes.room(rects[i], self.crops["rect"][j]) >= 0).all(axis=1)
        taken = i[shown & (self.crops["look"][j] > Look.GLANCE)]
        octave, rects = np.delete(octave, taken), np.delete(rects, taken, axis=0)

        fits = (rects[:, 2:] - rects[:, :2] <= self.rules.grid.size_xy).all(axis=1)
        close = crops_around(
            octave[fits], rects[fits], self.rules.enough_room - 1, self.rules.grid, Look.CLOSE
        )
        slices = [self._slices_under(*large) for large in zip(octave[~fits], rects[~fits], strict=True)]
        looks = np.unique(np.concatenate([close, *slices]))
        return looks[~np.isin(looks, self.crops[self.crops["look"] > Look.GLANCE])]

    def _in_doubt(self, follow_hints: bool) -> np.ndarray:
        """Glances that more room might turn into detections, or out of them. A hint lies in a margin."""
        rules, glanced = (
            self.rules,
            self._standing[self.all_crops["look"][self._standing["crop"]] == Look.GLANCE],
        )
        room, score = self._room(glanced), glanced["score"]
        doubt = np.where(room < rules.enough_room, _DOUBT ** np.square(1 - room / (1.25 * rules.context)), 1)
        doubt[is_cut(glanced)] = _DOUBT
        # A lost object matters more than a gained one, so the doubt reaches less far above the threshold.
        wanted = (
            glanced["owned"] & (rules.score_at(doubt**-0.6) <= score) & (score < rules.score_at(doubt**0.1))
        )
        if follow_hints:
            hints = np.flatnonzero(~glanced["owned"] & (score >= rules.score_at(doubt**-0.3)))
            wanted[hints] = ~self.searched(*self.in_octave(glanced[hints]))
        glanced, whole = glanced[wanted], self.detections[~is_cut(self.detections)]
        i, j = _holding(whole, glanced)
        return np.delete(glanced, j[whole["crop"][i] != glanced["crop"][j]])

    def _slices_under(self, octave: int, rect: np.ndarray) -> np.ndarray:
        extent_xy = self._extents[octave]
        (x0, y0), (x1, y1) = self.rules.grid.owner_xy(rect.reshape(2, 2), extent_xy)
        return slice_crops(
            self.rules.grid, octave, np.mgrid[x0 : x1 + 1, y0 : y1 + 1].reshape(2, -1).T, extent_xy
        )

    def _answering(self, octave: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a box and a crop whose core holds its centre."""
        centres = boxes.centres(box)
        i, j = boxes.touching_pairs(np.tile(centres, 2), self.crops["core"], octave, self.crops["octave"])
        held = boxes.holds(self.crops["core"][j], centres[i])
        return i[held], j[held]

    def _seen(self, crops: np.ndarray) -> np.ndarray:
        bounds = np.pad(self._extents[crops["octave"]], ((0, 0), (2, 0)))
        return np.where(boxes.room(crops["rect"], bounds) <= 0, np.inf * boxes.OUTWARD, crops["rect"])

    @cached_property
    def _scales(self) -> np.ndarray:
        return np.array([octave.scale for octave in self.octaves])

    @cached_property
    def _extents(self) -> np.ndarray:
        return np.array([octave.extent_xy for octave in self.octaves])


def _centre_room(box: np.ndarray, seen: np.ndarray) -> np.ndarray:
    return boxes.room(np.tile(boxes.centres(box), 2), seen).min(axis=1, initial=np.inf)


def _holding(outer: np.ndarray, inner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of sightings of one class, of which the first holds most of the second."""
    i, j = boxes.touching_pairs(outer["box"], inner["box"], outer["scene"], inner["scene"])
    held = mostly_inside(inner["box"][j], outer["box"][i]) & (outer["label"][i] == inner["label"][j])
    return i[held], j[held]


def _inherit(found: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """The rest of an owned piece is owned too, wherever its centre turns out to be."""
    strays = np.flatnonzero(~found["owned"])
    found["owned"][strays[_holding(found[strays], pieces)[0]]] = True
    return found


def compare(first: Findings, second: Findings) -> tuple[np.ndarray, np.ndarray]:
    """For the detections of each, whether the other has them too: same class, one to one, IoU 0.5."""
    a, b = first.detections, second.detections
    classes = np.union1d(a["label"], b["label"])
    return boxes.match(a["box"], b["box"], kinds(a, classes), kinds(b, classes))
