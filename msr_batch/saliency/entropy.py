"""Spatial redundancy and local appearance (Boudissa et al., equations 1 to 3)."""

from dataclasses import dataclass

import cv2
import numpy as np

from msr_batch.saliency.blocks import Saliency

BINS = 32  # of each band's histogram
_SPACES = {"grey": cv2.COLOR_RGB2GRAY, "lab": cv2.COLOR_RGB2Lab, "hsv": cv2.COLOR_RGB2HSV_FULL}


@dataclass(frozen=True)
class Entropy:
    """D is the squared Hellinger distance of two patches' histograms, averaged over the bands."""

    space: str
    patch: int
    sigma: float
    samples: int
    seed: int

    def __call__(self, rgb: np.ndarray, alone: bool) -> Saliency:
        height, width = rgb.shape[:2]
        whole = np.pad(rgb, ((0, -height % self.patch), (0, -width % self.patch), (0, 0)), "symmetric")
        values = cv2.resize(self.of_patches(whole), whole.shape[1::-1])[:height, :width]
        return Saliency(values, values)

    def of_patches(self, rgb: np.ndarray) -> np.ndarray:
        shape = len(rgb) // self.patch, rgb.shape[1] // self.patch
        shares = self._histograms(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), 256)
        entropy = -np.sum(shares * np.log2(np.maximum(shares, 1e-9)), axis=1)

        bands = cv2.split(cv2.cvtColor(rgb, _SPACES[self.space]) if self.space in _SPACES else rgb)
        roots = np.sqrt(np.hstack([self._histograms(band, BINS) for band in bands]) / len(bands))
        others = self.sampled(len(roots))
        unlike = 1 - np.exp(np.minimum(roots @ roots[others].T - 1, 0) / self.sigma**2)
        y, x = np.indices(shape, np.float32).reshape(2, -1)
        apart = np.maximum(np.hypot(x[:, None] - x[others], y[:, None] - y[others]), 1) / np.hypot(*shape)
        return (entropy * np.mean(unlike / apart, axis=1)).reshape(shape).astype(np.float32)

    def sampled(self, patches: int) -> np.ndarray:
        return np.random.default_rng(self.seed).permutation(patches)[: self.samples]

    def _histograms(self, band: np.ndarray, bins: int) -> np.ndarray:
        patches = band.reshape(-1, self.patch, band.shape[1] // self.patch, self.patch).transpose(0, 2, 1, 3)
        codes = patches.reshape(-1, self.patch**2) // np.uint8(256 // bins)
        in_own_bins = codes + bins * np.arange(len(codes))[:, None]
        counts = np.bincount(in_own_bins.ravel(), minlength=bins * len(codes))
        return counts.reshape(-1, bins).astype(np.float32) / self.patch**2
