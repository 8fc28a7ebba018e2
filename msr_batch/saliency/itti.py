"""Itti, Koch and Niebur (1998): differences of centre and surround, in a pyramid of nine levels."""

import cv2
import numpy as np

from msr_batch.saliency.blocks import Saliency
from msr_batch.saliency.features import pyramid, resized, with_orientations

CENTRES, DELTAS, MAP_LEVEL = (2, 3, 4), (3, 4), 4
_FLAT = 1e-4  # a range under this is rounding noise


def itti(rgb: np.ndarray, alone: bool) -> Saliency:
    levels = {number: with_orientations(level) for number, level in enumerate(pyramid(rgb, 9)) if number >= 2}
    shape = levels[MAP_LEVEL].shape[:2]
    sums = np.zeros((7, *shape), np.float32)
    for centre in CENTRES:
        for delta in DELTAS:
            differences = np.abs(levels[centre] - resized(levels[centre + delta], levels[centre].shape))
            sums += [resized(promote_peaks(band), shape) for band in np.moveaxis(differences, 2, 0)]
    conspicuous = sums[0], sums[1] + sums[2], np.sum([promote_peaks(band) for band in sums[3:]], axis=0)
    values = resized(np.mean([promote_peaks(each) for each in conspicuous], axis=0), rgb.shape)
    return Saliency(values, values)


def promote_peaks(values: np.ndarray) -> np.ndarray:
    """The operator N: a map counts for more, the further its maximum stands above its other peaks."""
    if np.ptp(values) < _FLAT:
        return np.zeros_like(values)
    values = (values - values.min()) / np.ptp(values)
    peaks = values[(values == cv2.dilate(values, np.ones((3, 3), np.uint8))) & (values > 0.1) & (values < 1)]
    return values * (1 - peaks.mean() if len(peaks) else np.float32(1)) ** 2
