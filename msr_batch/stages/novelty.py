"""The task that finds places unlike their surroundings: by MSR, and by Boudissa's redundancy of patches."""

import cv2
import numpy as np

from msr_batch.detections import boxes
from msr_batch.engine.records import Record
from msr_batch.stages.cropping import Stored
from msr_batch.stages.scoring import stored_scores
from msr_batch.stages.workspace import Workspace

_SIDE, _SCALE, _BINS = 256, 0.25, 6
_NEIGHBOURS = 6  # so that a place of a few patches does not make itself familiar
_RAREST, _MOST_SALIENT, _MOST_SHOWN = 6, 2, 12  # patches that each tile gives
PATCH = np.dtype(
    [("octave", "i4"), ("rect", "i4", 4), ("saliency", "f4"), ("shown", "?"), ("colours", "f2", _BINS**3)]
)


def unusual_patches(workspace: Workspace, stored: Stored, shown: np.ndarray) -> Record:
    """With some of the patches in the crops that the detector was `shown`."""
    found, lattice = [np.empty(0, PATCH)], stored[3]
    for octave, cells, scores, _ in stored_scores(workspace, *stored):
        image, area = workspace.octave(octave), lattice.pixels(cells)
        pixels, cover = image.read(_SCALE, held := area.scale(_SCALE).clip(image.bounds(_SCALE)))
        rows = []
        for rect in area.clip(image.bounds(1)).split(_SIDE, _SIDE):
            own, part = scores[lattice.covering(rect).within(cells).yx], rect.scale(_SCALE).within(held).yx
            if 2 * np.count_nonzero(~np.isnan(own)) * np.prod(lattice.stride_xy) >= _SIDE**2:
                mask = None if cover is None else cover[part]
                counts = cv2.calcHist([pixels[part]], [0, 1, 2], mask, [_BINS] * 3, [0, 256] * 3).ravel()
                rows.append(
                    (
                        octave,
                        rect,
                        np.nanmean(own, dtype=float),
                        False,
                        np.sqrt(counts / max(counts.sum(), 1)),
                    )
                )
        if rows:
            found.append(_telling(np.array(rows, PATCH), shown))
    return {"patches": np.concatenate(found)}


def distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between the colours of each two patches, from 0 to 1: Hellinger's, squared."""
    return 1 - first["colours"].astype(np.float32) @ second["colours"].astype(np.float32).T


def _telling(patches: np.ndarray, shown: np.ndarray) -> np.ndarray:
    middles = np.tile(boxes.centres(patches["rect"]), 2)
    seen = np.unique(boxes.touching_pairs(middles, shown["core"], patches["octave"], shown["octave"])[0])
    patches["shown"][seen] = True
    rarity = np.sort(distances(patches, patches))[:, : 1 + _NEIGHBOURS].mean(axis=1)
    chosen = (
        np.argsort(-rarity)[:_RAREST],
        np.argsort(-patches["saliency"])[:_MOST_SALIENT],
        seen[:_MOST_SHOWN],
    )
    return patches[np.unique(np.concatenate(chosen))]
