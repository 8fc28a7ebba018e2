"""A detector of bright blobs that costs next to nothing, with its masks and without."""

import cv2
import numpy as np


def outlines(rgb):
    count, parts, stats, _ = cv2.connectedComponentsWithStats((rgb[..., 0] > 200).view(np.uint8))
    masks = np.zeros((count - 1, *parts.shape), bool)
    for number, (x, y, width, height, _) in enumerate(stats[1:].tolist()):
        masks[number, y : y + height, x : x + width] = parts[y : y + height, x : x + width] == number + 1
    found = np.c_[stats[1:, :2], stats[1:, :2] + stats[1:, 2:4]]
    return {"boxes": found, "scores": np.full(count - 1, 0.9), "labels": np.zeros(count - 1), "masks": masks}


def boxes(rgb):
    """The same model, whose masks are not taken."""
    return {name: value for name, value in outlines(rgb).items() if name != "masks"}
