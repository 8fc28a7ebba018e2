"""Shapes with known outlines, and a detector that gives their masks."""

import cv2
import numpy as np
import rasterio.features
import shapely
from shapely import affinity

LEAST_RED = 200


def disc(x, y, size):
    return shapely.Point(x, y).buffer(size / 2, 32)


def ring(x, y, size):
    return disc(x, y, size) - disc(x, y, 0.7 * size)


def ell(x, y, size, degrees=0):
    square = shapely.box(x - size / 2, y - size / 2, x + size / 2, y + size / 2)
    return affinity.rotate(square - affinity.translate(square, size / 4, size / 4), degrees, (x, y))


def draw(pixels, shapes):
    """Each has a red of its own among its neighbours, which is how the detector tells them apart."""
    reds = [(shape, LEAST_RED + 2 * (number % 25)) for number, shape in enumerate(shapes)]
    drawn = rasterio.features.rasterize(reds, pixels.shape[:2], dtype=np.uint8)
    pixels[drawn > 0] = 230
    pixels[..., 0] = np.where(drawn, drawn, pixels[..., 0])
    return pixels


def blobs(rgb):
    """Boxes and masks. It knows only what it is shown, so two arcs of a ring are two objects."""
    red, found, masks = rgb[..., 0], [], []
    for value in np.flatnonzero(np.bincount(red[red >= LEAST_RED])):
        count, parts, stats, _ = cv2.connectedComponentsWithStats((red == value).view(np.uint8))
        found += [(x, y, x + width, y + height) for x, y, width, height, _ in stats[1:]]
        masks += [parts == part for part in range(1, count)]
    return np.reshape(found, (-1, 4)).astype(float), np.reshape(masks, (-1, *red.shape))


def masks(rgb):
    found, masks = blobs(rgb)
    return {
        "boxes": found,
        "scores": np.full(len(found), 0.9),
        "labels": np.zeros(len(found)),
        "masks": masks,
    }


def ious(truth, found):
    """For each true shape, its best IoU."""
    shared = shapely.area(shapely.intersection(np.array(truth)[:, None], found))
    return (shared / (shapely.area(truth)[:, None] + shapely.area(found) - shared)).max(axis=1)


def points(rgb):
    found = blobs(rgb)[0]
    return {"points": (found[:, :2] + found[:, 2:]) / 2}


def poses(rgb):
    """Two key points, at opposite corners."""
    found = blobs(rgb)[0]
    return {"boxes": found, "keypoints": found.reshape(-1, 2, 2)}


def bright(rgb):
    """Whatever is nearer white than black, however resampling has blended its edge."""
    return masks(np.where(rgb > 132, LEAST_RED, 0).astype(np.uint8))
