"""The colours of classes and of saliency, so that every picture of a run has the same."""

from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import Any

import numpy as np

from msr_batch.scorers.ranking import Ranking

# Bright, to show on imagery. None is blue or white, which are saliency's.
CLASS_COLOURS = (
    "#ffd600", "#ff5ca8", "#00f0c8", "#ff8a2b", "#7dff4f",
    "#ff3b30", "#d98cff", "#ffd0a8", "#b5b800", "#00b050",
)  # fmt: skip
SALIENCY_COLOURS = ("#050a24", "#12308f", "#3f7df0", "#ffffff")  # evenly spaced, from dull to salient
_BRIGHTEST = 3  # the best thousandth


def class_colours(classes: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """By label, for the `classes` of a report. The commonest comes first, and the eleventh repeats it."""
    labels = dict.fromkeys(each["label"] for each in sorted(classes, key=lambda each: -each["detections"]))
    return dict(zip(labels, cycle(CLASS_COLOURS), strict=False))


def rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:]))


def saliency_ramp() -> np.ndarray:
    """RGB for each of 256 levels."""
    stops = np.array(list(map(rgb, SALIENCY_COLOURS)))
    places = np.linspace(0, 255, len(stops))
    return np.column_stack([np.interp(np.arange(256), places, band) for band in stops.T]).astype(np.uint8)


def brightness(ranking: Ranking) -> np.ndarray:
    """From 0 to 1, for each float16 score by its bits. By rank, so that any scorer's map reads alike."""
    with np.errstate(invalid="ignore"):
        shares = ranking.share(np.arange(2**16, dtype=np.uint16).view(np.float16).astype(float))
    return np.clip(-np.log10(shares + 1e-9) / _BRIGHTEST, 0, 1)
