"""Spectral residual of one block: equations 3.4 and 3.5 of the thesis."""

from typing import NamedTuple

import cv2
import numpy as np

SPECTRUM_FILTER = 3  # side of the mean filter h over the log spectrum, which wraps around
BLUR_SIGMA = 2.0  # of the Gaussian g, in pixels of the resized image
BLUR_RADIUS = 6
# Drawn shapes have exact zeros in their spectrum, whose logarithm would swamp their neighbours'.
# This is a hundredth of the noise that rounding to 8 bits adds.
_QUIETEST = 0.003


class Residual(NamedTuple):
    field: np.ndarray  # the inverse transform in equation 3.5, before it is squared
    gain: float  # the typical amplitude that whitening divided by: turns `field` back into grey levels


def spectral_residual(grey: np.ndarray) -> Residual:
    spectrum = cv2.dft(grey.astype(np.float32, copy=False), flags=cv2.DFT_COMPLEX_OUTPUT)
    values = spectrum.view(np.complex64)[..., 0]
    log_amplitude = np.log(np.maximum(np.abs(values), _QUIETEST * grey.size**0.5))
    reach = SPECTRUM_FILTER // 2
    wrapped = cv2.copyMakeBorder(log_amplitude, reach, reach, reach, reach, cv2.BORDER_WRAP)
    smooth = cv2.blur(wrapped, (SPECTRUM_FILTER, SPECTRUM_FILTER))[reach:-reach, reach:-reach]
    # exp(iP + log A - smooth) is the spectrum over exp(smooth), so no phase need be taken.
    values *= np.exp(-smooth)
    field = cv2.idft(spectrum, flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE)
    return Residual(field, float(np.exp(log_amplitude.mean())))


def blur(squares: np.ndarray) -> np.ndarray:
    side = 2 * BLUR_RADIUS + 1
    return cv2.GaussianBlur(squares, (side, side), BLUR_SIGMA, borderType=cv2.BORDER_REFLECT)
