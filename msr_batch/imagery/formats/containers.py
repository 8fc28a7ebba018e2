"""Files that hold several images: pages of a TIFF, segments of a NITF, tables, or variables."""

import re
from itertools import product

import cv2
import numpy as np
import rasterio
from rasterio.windows import Window

from msr_batch.errors import SourceError

_PAGED = ("GTiff", "NITF")  # GDAL opens these as their first image
_WINDOW, _COMPARED, _MOST_READ = 128, 16, 1024  # px
_ALIKE = 0.8  # a correlation


class SeveralImages(SourceError):
    images: tuple[str, ...] = ()  # as GDAL names them


def images_in(dataset: rasterio.DatasetReader) -> list[str]:
    """GDAL's names of those to search, less thumbnails and pyramid pages. Empty if it is one image."""
    if dataset.count and dataset.driver not in _PAGED:
        return []
    listed = dataset.tags(ns="SUBDATASETS")
    names = [name for key, name in listed.items() if re.fullmatch(r"SUBDATASET_\d+_NAME", key)]
    if dataset.driver not in _PAGED or not names:
        return names
    shapes = {}
    for name in names:
        with rasterio.open(name) as page:
            shapes[name] = page.shape
    # Many writers do not mark such pages, so they are told by what they show.
    by_size = sorted(names, key=shapes.__getitem__)
    larger = {
        name: [other for other in by_size if min(np.subtract(shapes[other], shape)) > 0]
        for name, shape in shapes.items()
    }
    full = [name for name in names if not any(_is_reduced(name, other) for other in larger[name])]
    return [] if full == names[:1] else full


def _is_reduced(name: str, other: str) -> bool:
    with rasterio.open(name) as small, rasterio.open(other) as large:
        share = np.minimum(_WINDOW / np.array(small.shape[::-1]), 1)
        starts = {tuple((1 - share) * place) for place in product((0.2, 0.8), repeat=2)}
        ours, theirs = (
            np.concatenate([_contrasts(page, np.array(start), share) for start in starts], axis=None)
            for page in (small, large)
        )
    return bool(ours @ theirs > _ALIKE * np.linalg.norm(ours) * np.linalg.norm(theirs))


def _contrasts(page: rasterio.DatasetReader, start: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Of a part that is given in shares of the page's width and height."""
    corner, size = ((each * page.shape[::-1]).round().astype(int) for each in (start, share))
    shape = page.count, *np.minimum(size[::-1], _MOST_READ)
    grey = np.nan_to_num(np.abs(page.read(window=Window(*corner, *size), out_shape=shape)).mean(0, float))
    small = cv2.resize(grey, (_COMPARED, _COMPARED), interpolation=cv2.INTER_AREA)
    return small - small.mean()
