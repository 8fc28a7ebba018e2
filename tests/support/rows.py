"""A detector's predictions as the rows that models and users' functions give."""

import numpy as np


def as_rows(found):
    rows = np.column_stack([found[name] for name in ("box", "score", "label", "angle")])
    return rows[:, :6] if np.isnan(found["angle"]).all() else rows
