"""Spectral methods on one block: the residual (thesis, equations 3.4 and 3.5), and the phase alone."""

import cv2
import numpy as np

from msr_batch.saliency.blocks import Saliency

SPECTRUM_FILTER = 3  # side of the mean filter h over the log spectrum, which wraps around
# Drawn shapes have exact zeros in their spectrum, whose logarithm would swamp their neighbours'.
# This is a hundredth of the noise that rounding to 8 bits adds.
_QUIETEST = 0.003


def spectral_residual(grey: np.ndarray, alone: bool) -> Saliency:
    return _whitened(grey, alone, SPECTRUM_FILTER)


def phase_spectrum(grey: np.ndarray, alone: bool) -> Saliency:
    """Guo, Ma and Zhang (2008): every amplitude becomes 1."""
    return _whitened(grey, alone, 1)


def original_residual(grey: np.ndarray, alone: bool) -> Saliency:
    """Hou and Zhang (2007), whose threshold is in units of the map's mean."""
    raw = spectral_residual(grey, alone).raw
    return Saliency(raw, raw / max(raw.mean(), 1e-30))


def _whitened(grey: np.ndarray, alone: bool, side: int) -> Saliency:
    """Not yet blurred. Whitening makes all blocks as loud, so the energy undoes its gain."""
    spectrum = cv2.dft(grey.astype(np.float32, copy=False), flags=cv2.DFT_COMPLEX_OUTPUT)
    # A real image's spectrum is symmetric, and the inverse transform reads only its left half.
    values, half, reach = spectrum.view(np.complex64)[..., 0], grey.shape[1] // 2 + 1, side // 2
    amplitude = np.abs(values.take(np.arange(-reach, half + reach), axis=1, mode="wrap"))
    wrapped = cv2.copyMakeBorder(amplitude, reach, reach, 0, 0, cv2.BORDER_WRAP)
    log_amplitude = cv2.log(np.maximum(wrapped, _QUIETEST * grey.size**0.5, out=wrapped))
    mean_filter = np.full(side, 1 / side, np.float32)
    inner = np.s_[reach : reach + len(grey), reach : reach + half]
    negated = cv2.sepFilter2D(log_amplitude, -1, mean_filter, -mean_filter)[inner]
    # exp(iP + log A - h * log A) is the spectrum over exp(h * log A), so no phase need be taken.
    values[:, :half] *= cv2.exp(negated)
    mean, values[0, 0] = float(values[0, 0].real) / grey.size, 0
    field = cv2.idft(spectrum, flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE)
    squares, gain = np.square(field), np.float32(np.exp(2 * cv2.mean(log_amplitude)[0]))
    # The block's mean brightness survives whitening as a constant, and on calm water it is all there is.
    return Saliency(np.square(field + mean) if alone else squares, squares * gain)
