"""Saliency as the difference from the rest of a block."""

import cv2
import numpy as np

from msr_batch.saliency.blocks import Saliency

_DISTANCES = np.abs(np.subtract.outer(np.arange(256), np.arange(256))).astype(np.float32)


def luminance_contrast(grey: np.ndarray, alone: bool) -> Saliency:
    """Zhai and Shah (2006): a pixel's mean distance in grey from all others."""
    shares = np.bincount(grey.ravel(), minlength=256).astype(np.float32) / grey.size
    values = (_DISTANCES @ shares)[grey]
    return Saliency(values, values)


def frequency_tuned(rgb: np.ndarray, alone: bool) -> Saliency:
    """Achanta et al. (2009): the distance in Lab of a slightly blurred pixel from the mean."""
    lab = cv2.cvtColor(rgb.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    offsets = cv2.GaussianBlur(lab, (5, 5), 0) - np.array(cv2.mean(lab)[:3], np.float32)
    values = np.sqrt(np.einsum("yxc,yxc->yx", offsets, offsets))
    return Saliency(values, values)
