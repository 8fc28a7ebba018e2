"""Draw scenes with objects in known places, and read results back."""

import warnings
from pathlib import Path

import cv2
import numpy as np
import rasterio

from msr_batch.config import SceneOptions
from msr_batch.detections.boxes import match
from msr_batch.imagery.describing import describe
from msr_batch.imagery.sources.finding import find_sources

DETECTORS = Path(__file__).with_name("detectors.py")
SQUARES = f"{DETECTORS}:squares"
TRANSFORM = rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 5_000_000)


def ground(width, height, seed=0):
    """Dull terrain whose values are all even."""
    rng = np.random.default_rng(seed)
    hills = cv2.resize(
        rng.integers(60, 100, (height // 64 + 2, width // 64 + 2, 3), np.uint8), (width, height)
    )
    return (hills + rng.integers(0, 6, (height, width, 1), np.uint8)) & np.uint8(254)


def scatter(width, height, count, side=16, spacing=96, seed=0):
    """Boxes at random, no two in one square of side `spacing`."""
    rng = np.random.default_rng(seed)
    y, x = np.divmod(
        rng.choice((width // spacing) * (height // spacing), count, replace=False), width // spacing
    )
    corners = np.column_stack([x, y]) * spacing + rng.integers(0, spacing // 5, (count, 2))
    return np.hstack([corners, corners + side])


def plant(pixels, boxes, colour=(250, 240, 230)):
    for x0, y0, x1, y1 in boxes:
        pixels[y0:y1, x0:x1] = colour
    return pixels


def write(path, pixels, **options):
    """A tiled GeoTIFF unless the options say otherwise."""
    pixels = np.atleast_3d(pixels)
    height, width, count = pixels.shape
    options = {"driver": "GTiff", "tiled": True, "crs": "EPSG:32631", "transform": TRANSFORM} | options
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open(
            path, "w", width=width, height=height, count=count, dtype=pixels.dtype, **options
        ) as file,
    ):
        file.write(pixels.transpose(2, 0, 1))
    return path


def planted_scene(path, extent, count, seed=0, **options):
    boxes = scatter(extent, extent, count, seed=seed, **options)
    return write(path, plant(ground(extent, extent, seed), boxes)), boxes


def boxes_of(result):
    return np.column_stack(result.detections.select(["x_min", "y_min", "x_max", "y_max"]).columns)


def same_boxes(result, boxes):
    return sorted(boxes_of(result).tolist()) == sorted(np.asarray(boxes).tolist())


def share_found(result, boxes):
    return match(np.asarray(boxes, float), boxes_of(result))[0].mean()


def scene_of(path, **options):
    options = SceneOptions.parse(**options)
    return describe(find_sources([str(path)], options.bands)[0], options)


def camouflage(pixels, boxes):
    for x0, y0, x1, y1 in boxes:
        pixels[y0:y1, x0:x1, 2] |= 1
