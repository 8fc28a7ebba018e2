"""Labels that are images."""

import dataclasses
from contextlib import closing

import cv2
import numpy as np

from msr_batch.config import SceneOptions
from msr_batch.evaluation.formats import ImageLabels
from msr_batch.grid import Rect
from msr_batch.imagery.describing import describe
from msr_batch.imagery.reader import Reader
from msr_batch.imagery.scene import Scene
from msr_batch.imagery.sources.finding import find_sources

_LARGEST_MASK = 2**28  # pixels, if its objects are wanted


def open_mask(location: str, like: Scene) -> Scene:
    mask = describe(find_sources([location])[0], SceneOptions(bands=("all",), stretch="none"))
    if mask.header.bounds() != like.header.bounds() or like.zoom_xy != (1, 1):
        raise ValueError(f"a mask must have the size of its image, {like.name}, with no --gsd or --zoom")
    return mask


def marked(mask: Scene, rect: Rect) -> np.ndarray:
    """A black and white mask may be smoothed, so it is cut at half. Others mark with any value but 0."""
    with closing(Reader.open(mask)) as reader:
        values = reader.read_input(1, rect).pixels
    peaks = values.max(axis=2)
    counts = np.bincount(peaks.ravel(), minlength=256) if values.dtype == np.uint8 else np.zeros(256)
    is_white = (values == 255).all(axis=2).any() and counts[255] > counts[8:248].sum()
    return peaks > (127 if is_white else 0)


def mask_objects(image: ImageLabels, scene: Scene) -> ImageLabels:
    """Each connected patch is one."""
    assert image.mask
    mask = open_mask(image.mask, scene)
    if mask.bounds.area > _LARGEST_MASK:
        most = _LARGEST_MASK / 1e6
        raise ValueError(f"a mask of objects can have up to {most:.0f} Mpx; give polygons instead")
    stats = cv2.connectedComponentsWithStats(marked(mask, mask.bounds).view(np.uint8))[2]
    found = [(x, y, x + width, y + height) for x, y, width, height, _ in np.array(stats)[1:].tolist()]
    return dataclasses.replace(image, boxes=found, classes=["object"] * len(found))
