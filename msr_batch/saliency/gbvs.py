"""Graph-based visual saliency (Harel, Koch and Perona, 2007).

Both of its Markov chains are reversible, so their equilibria are sums, and need no iteration.
"""

from functools import lru_cache

import numpy as np

from msr_batch.saliency.blocks import Saliency
from msr_batch.saliency.features import pyramid, resized, with_orientations

NODES = 32  # along the longer side
LEVELS = (2, 3)
ACTIVATION_SIGMA, NORMALISATION_SIGMA = 0.15, 0.06  # of that side
FLOOR = 0.01  # added to a feature, so that its logarithm is finite


def gbvs(rgb: np.ndarray, alone: bool) -> Saliency:
    levels, longer = pyramid(rgb, max(LEVELS) + 1), max(rgb.shape[:2])
    shape = tuple(max(round(side * NODES / longer), 1) for side in rgb.shape[:2])
    features = np.dstack([resized(np.abs(with_orientations(levels[level])), shape) for level in LEVELS])
    maps = (concentrate(activate(band, alone), alone) for band in np.moveaxis(features, 2, 0))
    values = resized(np.mean(list(maps), axis=0) * np.float32(np.prod(shape)), rgb.shape)
    return Saliency(values, values)


def activate(feature: np.ndarray, alone: bool = True) -> np.ndarray:
    """The equilibrium of a walk that moves to nodes that are near and unlike."""
    logs = np.log(feature.ravel() + np.float32(FLOOR))
    unlike = np.abs(logs[:, None] - logs)
    near = _nearness(feature.shape, ACTIVATION_SIGMA, alone)
    return _shares(np.einsum("ij,ij->i", unlike, near)).reshape(feature.shape)


def concentrate(activation: np.ndarray, alone: bool = True) -> np.ndarray:
    """The equilibrium of a walk that moves to nodes that are near and active."""
    mass, near = activation.ravel(), _nearness(activation.shape, NORMALISATION_SIGMA, alone)
    return _shares(mass * (near @ mass)).reshape(activation.shape)


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / total if (total := weights.sum()) > 1e-12 else weights * 0


@lru_cache(maxsize=8)
def _nearness(shape: tuple[int, int], sigma: float, alone: bool) -> np.ndarray:
    gaps = (np.subtract.outer(np.arange(side), np.arange(side)) for side in shape)
    down, across = (np.exp(-np.square(gap / (sigma * max(shape))) / 2) for gap in gaps)
    weights = np.kron(down, across).astype(np.float32)
    # Nodes at an edge have fewer neighbours. That favours a photo's middle, but a block's means nothing.
    return weights if alone else weights / weights.sum(axis=1, keepdims=True)
