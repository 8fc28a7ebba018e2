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
    field: np.ndarray  # the inverse transform in equation 3.5, before it is squared, less its mean
    mean: float
    gain: float  # the typical amplitude that whitening divided by: turns `field` back into grey levels


def spectral_residual(grey: np.ndarray) -> Residual:
    spectrum = cv2.dft(grey.astype(np.float32, copy=False), flags=cv2.DFT_COMPLEX_OUTPUT)
    # A real image's spectrum is symmetric, and the inverse transform reads only its left half.
    values, half, reach = spectrum.view(np.complex64)[..., 0], grey.shape[1] // 2 + 1, SPECTRUM_FILTER // 2
    amplitude = np.abs(values[:, np.arange(-reach, half + reach) % grey.shape[1]])
    wrapped = cv2.copyMakeBorder(amplitude, reach, reach, 0, 0, cv2.BORDER_WRAP)
    log_amplitude = cv2.log(np.maximum(wrapped, _QUIETEST * grey.size**0.5, out=wrapped))
    mean_filter = np.full(SPECTRUM_FILTER, 1 / SPECTRUM_FILTER, np.float32)
    negated = cv2.sepFilter2D(log_amplitude, -1, mean_filter, -mean_filter)[reach:-reach, reach:-reach]
    # exp(iP + log A - h * log A) is the spectrum over exp(h * log A), so no phase need be taken.
    values[:, :half] *= cv2.exp(negated)
    mean, values[0, 0] = float(values[0, 0].real) / grey.size, 0
    field = cv2.idft(spectrum, flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE)
    return Residual(field, mean, float(np.exp(cv2.mean(log_amplitude)[0])))


def blur(squares: np.ndarray) -> np.ndarray:
    side = 2 * BLUR_RADIUS + 1
    return cv2.GaussianBlur(squares, (side, side), BLUR_SIGMA, borderType=cv2.BORDER_REFLECT)
