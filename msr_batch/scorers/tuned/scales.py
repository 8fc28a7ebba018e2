"""Which networks a job needs, from the sizes of its objects."""

from itertools import pairwise

import numpy as np

BETAS = (1.0, 0.5, 0.25, 0.125, 0.0625)
_LARGEST_OBJECTS = (10, 40, 160, 400)  # for each beta but the last, in pixels of the octave
_SMALLEST_SEEN, _LARGEST_SEEN = 3.5, 50  # at a network's own scale: under this a speck, over it a part
_FEWEST, _LEAST_SHARE = 4, 0.03  # of the objects, to be worth a network of their own
_SHARED = 1.25  # an object within this factor of the limit between two networks teaches both


def _beta_for(sizes: np.ndarray) -> float:
    """Finer scales cost more and see less around an object. The window follows: 32 px at the scale."""
    return BETAS[np.searchsorted(_LARGEST_OBJECTS, np.median(sizes))]


def for_small_objects(beta: float) -> bool:
    return beta > 0.25


def betas_for(sizes: np.ndarray) -> tuple[float, ...]:
    """Finest first: the typical object's, and one for those that are too small or too large for it."""
    usual = _beta_for(sizes)
    strays = sizes[sizes * usual < _SMALLEST_SEEN], sizes[sizes * usual > _LARGEST_SEEN]
    others = (_beta_for(each) for each in strays if len(each) >= max(_FEWEST, _LEAST_SHARE * len(sizes)))
    betas = tuple(sorted({usual, *others}, reverse=True))
    return tuple(beta for beta in betas if taught_to(beta, betas, sizes).any())  # a median may fall in a gap


def taught_to(beta: float, betas: tuple[float, ...], sizes: np.ndarray) -> np.ndarray:
    """Which objects are for the network at `beta`, and not for the others."""
    limits = [np.sqrt(_largest(finer) * _largest(2 * coarser)) for finer, coarser in pairwise(betas)]
    low, high = [0, *limits, np.inf][betas.index(beta) :][:2]
    return (low / _SHARED <= sizes) & (sizes <= high * _SHARED)


def _largest(beta: float) -> float:
    return _LARGEST_OBJECTS[BETAS.index(beta)]


def turns_for(beta: float) -> int:
    """The mean of four turns ranks best, but repays its cost only where there are few pixels to score.

    At a fine scale, the fit ties the weights instead, so that every turn would give the same answer.
    """
    return 1 if for_small_objects(beta) else 4
