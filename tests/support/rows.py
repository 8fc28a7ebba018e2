"""A detector's predictions as the rows that models and users' functions give."""

import numpy as np
import shapely

from msr_batch.detections.predictions import from_rows, with_masks


def as_rows(found):
    rows = np.column_stack([found[name] for name in ("box", "score", "label", "angle")])
    return rows[:, :6] if np.isnan(found["angle"]).all() else rows


def twins(found, rows):
    """The prediction that has each row's score and class, and its box where that is off the edge."""
    gaps = np.abs(found["score"] - rows[:, 4:5]) + np.abs(found["label"] - rows[:, 5:6])
    gaps += 1e-3 * np.abs(found["box"].clip(0, rows[:, :4].max()) - rows[:, None, :4].clip(0)).max(axis=2)
    assert len(rows) and gaps.min(axis=1).max() < 1e-3
    return found[gaps.argmin(axis=1)]


def same_outlines(found, masks):
    """As those traced from the whole masks, but for a pixel whose logit is a rounding error from 0."""
    traced = with_masks(from_rows(np.zeros((len(masks), 6))), masks, np.zeros((len(masks), 2), int))[
        "outline"
    ]
    shown = ~shapely.is_missing(traced)
    assert shapely.get_num_coordinates(traced).max() > 5, "they are only rectangles"
    apart = shapely.area(shapely.symmetric_difference(found["outline"][shown], traced[shown]))
    return (apart <= 1 + 0.005 * shapely.area(traced[shown])).all() and not any(found["outline"][~shown])
