"""Detectors whose right answers are known. Workers get this file as a user's own would be."""

import os
import time
from pathlib import Path

import cv2
import numpy as np


def _parts(mask, label):
    stats = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:]
    return [(x, y, x + width, y + height, 0.9, label) for x, y, width, height, area in stats if area > 8]


def squares(rgb):
    return _parts(rgb[..., 0] > 200, 0)


def squares_and_camouflage(rgb):
    """The second class has odd values of blue, where the ground's are even. No scorer can see that."""
    return squares(rgb) + _parts(rgb[..., 2] & 1, 1)


squares_and_camouflage.labels = ["square", "camouflaged"]


def loners(rgb):
    """Sees a square only if no other is within 70 px, so tight packing blinds it."""
    rows = np.reshape(squares(rgb), (-1, 6))
    gaps = np.abs(rows[:, None, :2] - rows[None, :, :2]).max(axis=2, initial=0)
    return rows[(gaps < 70).sum(axis=1) == 1]


def fussy(rgb):
    """Gives up on a canvas that is crowded or padded, whatever the margins."""
    return rows if len(rows := squares(rgb)) < 5 and rgb[-1].std(axis=0).any() else []


def fanciful(rgb):
    """Sees double on a crowded canvas."""
    rows = squares(rgb)
    return rows + [(*row[:5], 1) for row in rows if len(rows) > 6]


def slow(rgb):
    with Path(os.environ["CALL_LOG"]).open("a") as log:
        log.write(f"{os.getpid()}\n")
    time.sleep(0.1)
    return squares(rgb)


def broken(rgb):
    raise RuntimeError("out of film")


def five_columns(rgb):
    return [[1, 2, 3, 4, 0.5]]


def ships(rgb):
    """Turned boxes."""
    outlines = cv2.findContours(
        (rgb[..., 0] > 200).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
    )[0]
    found = (
        (np.add(middle, 0.5), np.add(size, 1) / 2, angle)
        for middle, size, angle in map(cv2.minAreaRect, outlines)
    )
    return [(*middle - half, *middle + half, 0.9, 0, np.radians(angle)) for middle, half, angle in found]


def twenty_squares(rgb):
    return squares(rgb)[:20]


twenty_squares.most_boxes = 20


def distracted(rgb):
    """In a crowded input, it is less sure of the dimmer squares."""
    rows = np.reshape(squares(rgb), (-1, 6))
    x, y = ((rows[:, :2] + rows[:, 2:4]) // 2).astype(int).T
    rows[rgb[y, x, 0] < 225, 4] = 0.2 if len(rows) > 6 else 0.3
    return rows


def squares_and_boats(rgb):
    return squares(rgb) + _parts((rgb[..., 1] > 200) & (rgb[..., 0] < 50), 1)


squares_and_boats.labels = ["square", "boat", "bridge"]


def graded(rgb):
    """The redder, the surer. In a crowded input, the log odds are 0.1 lower."""
    rows = np.reshape(squares(rgb), (-1, 6))
    x, y = ((rows[:, :2] + rows[:, 2:4]) // 2).astype(int).T
    rows[:, 4] = 1 / (1 + np.exp((215.5 - rgb[y, x, 0]) / 20 + 0.1 * (len(rows) > 8)))
    return rows
