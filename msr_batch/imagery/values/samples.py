"""Patches from fixed places of a scene, which stand for all of it."""

from collections.abc import Callable, Iterator

import numpy as np

from msr_batch.grid import Rect
from msr_batch.imagery.raster import Patch

Read = Callable[[Rect], Patch]
SIDE = 128
_BATCH = 64
_ENOUGH = _BATCH * SIDE**2 // 4  # pixels
_BATCHES_FOR_GROUND = 32


def places_to_sample(bounds: Rect) -> Iterator[list[Rect]]:
    """Each from top to bottom, because some formats can only be decoded that way."""
    cells = bounds.scale(1 / SIDE)
    order = np.random.default_rng(0).choice(cells.area, min(cells.area, 2**16), replace=False)
    for start in range(0, len(order), _BATCH):
        corners = (divmod(index, cells.width) for index in sorted(order[start : start + _BATCH].tolist()))
        yield [Rect(x, y, x + 1, y + 1).scale(SIDE).clip(bounds) for y, x in corners]


def sample(read: Read, bounds: Rect, is_ground: Callable[[Patch], np.ndarray]) -> list[Patch]:
    """Reads on where the scene is mostly nodata, and less far where it is mostly what may be fill."""
    patches: list[Patch] = []
    valid = ground = 0
    for number, batch in enumerate(places_to_sample(bounds), 1):
        for patch in map(read, batch):
            count = int(is_ground(patch).sum())
            valid, ground = valid + int(patch.valid.sum()), ground + count
            patches += [patch] if count or number == 1 else []
        if (ground if number < _BATCHES_FOR_GROUND else valid) >= _ENOUGH:
            break
    return patches
