"""Examples for the fit: square chips of the network's input, where the detector has looked."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from msr_batch.detections import boxes
from msr_batch.grid import hull_of
from msr_batch.scorers.saliency_method import OctaveImage
from msr_batch.scorers.tuned.network import CELL, CHANNELS
from msr_batch.scorers.tuned.scorer import read_mirrored

CELLS = 8  # along a chip's side
SIDE = CELLS * CELL
BORDER = 24  # around a chip, for the windows at its edge, zoomed and shifted
STORED = SIDE + 2 * BORDER
_MOST_CHIPS = 4000
# A cell this close to an object's centre, in the network's pixels, is an example of neither kind.
_UNCLEAR = 6
_BALANCE = 0.7  # at 1, every class would weigh the same in all, and at 0 every object
_FEW = 4  # so that a class of one stray box does not take over

CHIP = np.dtype([("octave", "i4"), ("corner", "i4", 2)])


class Objects(NamedTuple):
    """The detector's boxes, in pixels of their octaves."""

    octave: np.ndarray
    box: np.ndarray
    targets: np.ndarray  # 1 for a detection, and less for a box that fell short of being one
    labels: np.ndarray

    def weights(self) -> np.ndarray:
        """Greater in a rare class, so that the fit does not give it up for a common one."""
        classes = np.unique(self.labels, return_inverse=True)[1]
        counts = np.bincount(classes, self.targets) + _FEW
        return (counts.max(initial=1) / counts[classes]) ** _BALANCE


@dataclass(frozen=True)
class Examples:
    beta: float
    chips: np.ndarray
    empty: np.ndarray  # (chip, y, x): the cells in which the detector looked and found nothing
    unseen: np.ndarray  # and those in which it has not looked
    object_chips: np.ndarray
    object_xy: np.ndarray  # from the corner of the chip
    sizes: np.ndarray  # the longer side
    targets: np.ndarray
    weights: np.ndarray

    @classmethod
    def choose(
        cls, searched: np.ndarray, objects: Objects, taught: np.ndarray, beta: float, seed: int
    ) -> Examples:
        """From the cores of the `searched` crops. Objects that are not `taught` are examples of nothing."""
        octave, box, targets, _ = objects
        weights = np.zeros(len(box))
        weights[taught] = Objects(*(each[taught] for each in objects)).weights()
        cores, centres = searched["core"] * beta, boxes.centres(box) * beta
        chips = _chips_under(searched["octave"], cores)
        rects = np.hstack([chips["corner"], chips["corner"] + SIDE])
        chip, found = boxes.touching_pairs(
            rects + _UNCLEAR * boxes.OUTWARD, np.tile(centres, 2), chips["octave"], octave
        )
        places = centres[found] - chips["corner"][chip]
        held = boxes.holds(rects[chip], centres[found]) & taught[found]

        middles = (np.arange(CELLS) + 0.5) * CELL
        near = _mark(len(chips), chip, np.tile(places, 2) + _UNCLEAR * boxes.OUTWARD, middles)
        under, core = boxes.touching_pairs(rects, cores, chips["octave"], searched["octave"])
        seen = _mark(len(chips), under, cores[core] - np.tile(chips["corner"][under], 2), middles)

        # Past the limit, a chip with objects is four times as likely to be kept, and more with rare ones.
        odds = np.ones(len(chips))
        np.maximum.at(odds, chip[held], 4 * weights[found[held]])
        kept = np.sort(np.argsort(np.random.default_rng(seed).exponential(1 / odds))[:_MOST_CHIPS])
        held &= np.isin(chip, kept)
        sizes = (box[:, 2:] - box[:, :2]).max(axis=1, initial=1) * beta
        own = (each[found[held]] for each in (sizes, targets, weights))
        empty, unseen = (seen & ~near)[kept], (~seen & ~near)[kept]
        return cls(beta, chips[kept], empty, unseen, np.searchsorted(kept, chip[held]), places[held], *own)

    def blank_pixels(self) -> np.ndarray:
        return np.empty((len(self.chips), STORED, STORED, CHANNELS), np.uint8)


def _chips_under(octave: np.ndarray, cores: np.ndarray) -> np.ndarray:
    spans = np.maximum(boxes.snap_outward(cores, SIDE) // SIDE, 0).tolist()
    places = {
        (number, y, x)
        for number, (x0, y0, x1, y1) in zip(octave.tolist(), spans, strict=True)
        for y in range(y0, y1)
        for x in range(x0, x1)
    }
    return np.array([(number, (x * SIDE, y * SIDE)) for number, y, x in sorted(places)], CHIP)


def _mark(chips: int, chip: np.ndarray, rects: np.ndarray, middles: np.ndarray) -> np.ndarray:
    """The cells whose middle lies in one of their chip's rectangles."""
    across, down = ((rects[:, [axis]] <= middles) & (middles < rects[:, [axis + 2]]) for axis in (0, 1))
    marked = np.zeros((chips, CELLS, CELLS), bool)
    np.logical_or.at(marked, chip, down[:, :, None] & across[:, None, :])
    return marked


def example_pixels(image: OctaveImage, beta: float, corners: np.ndarray) -> np.ndarray:
    """The pixels of chips that lie near each other, from one read."""
    hull = hull_of(np.hstack([corners, corners + SIDE])).grow(BORDER)
    (channels, _), _ = read_mirrored(image, beta, hull)
    pixels = np.empty((len(corners), STORED, STORED, CHANNELS), np.uint8)
    for chip, (x, y) in zip(pixels, (corners - corners.min(axis=0)).tolist(), strict=True):
        chip[:] = channels[y : y + STORED, x : x + STORED]
    return pixels
