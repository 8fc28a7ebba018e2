"""The colours of classes and of saliency, so that every picture of a run has the same."""

from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import Any

# Bright, to show on imagery. None is blue or white, which are saliency's.
CLASS_COLOURS = (
    "#ffd600", "#ff5ca8", "#00f0c8", "#ff8a2b", "#7dff4f",
    "#ff3b30", "#d98cff", "#ffd0a8", "#b5b800", "#00b050",
)  # fmt: skip
SALIENCY_COLOURS = ("#050a24", "#12308f", "#3f7df0", "#ffffff")  # evenly spaced, from dull to salient


def class_colours(classes: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """By label, for the `classes` of a report. The commonest comes first, and the eleventh repeats it."""
    labels = dict.fromkeys(each["label"] for each in sorted(classes, key=lambda each: -each["detections"]))
    return dict(zip(labels, cycle(CLASS_COLOURS), strict=False))


def rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:]))
