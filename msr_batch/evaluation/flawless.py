"""The flawless detector of the thesis (5.1.5), which finds every label that it is shown."""

import numpy as np

from msr_batch.detections import boxes
from msr_batch.grid import Lattice, Octaves

_LEAST_FILL = 0.7  # of a window's width or height, whichever the object fills more


def flawless_windows(
    labels: np.ndarray, octaves: Octaves, lattice: Lattice
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The octave, a box that is centred on the window, and the label, of each window that finds one.

    That is the window at the label's centre: in every octave or, for a per-window detector, in each where the
    label fills one, or else comes nearest to that.
    """
    label, depth = boxes.runs(np.bincount(octaves.scenes)[labels["scene"]])
    octave = octaves.first_of(labels["scene"])[label] + depth
    box = labels["box"][label] * octaves.scales[octave, None]
    if not lattice.window_xy:
        return octave, box, label
    sizes, fitting = box[:, 2:] - box[:, :2], lattice.fitting(octaves.extents[octave])
    fill = np.log((sizes / lattice.window_xy).max(axis=1))
    misfit = np.where(boxes.area(fitting) > 0, np.maximum(fill, np.log(_LEAST_FILL) - fill), np.inf)
    kept = (misfit <= 0) | (boxes.best_per_key(label, -misfit) & np.isfinite(misfit))
    cells = np.rint((boxes.centres(box) - lattice.middle_xy) / lattice.stride_xy)
    centres = cells.clip(fitting[:, :2], fitting[:, 2:] - 1) * lattice.stride_xy + lattice.middle_xy
    return octave[kept], boxes.from_centres(np.hstack([centres, sizes]))[kept], label[kept]
