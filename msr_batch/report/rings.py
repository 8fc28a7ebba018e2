"""The closed lines that draw some detections, with a bound on their points."""

from typing import NamedTuple

import numpy as np
import shapely

from msr_batch.detections import shapes

_TOLERANCE, _SMALLEST = 0.3, 3  # in pixels of the picture


class Rings(NamedTuple):
    points_xy: np.ndarray
    lengths: np.ndarray  # the points of each ring. A detection that is a point has a ring of one.
    owners: np.ndarray  # the detection of each ring

    def split(self) -> list[np.ndarray]:
        ends = self.lengths.cumsum().tolist()
        return [self.points_xy[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def rings_of(found: np.ndarray, scales: np.ndarray, most_points: int) -> Rings:
    """In the scenes' pixels, for a picture at these scales. Tiny outlines, and any too many, get boxes."""
    large = (found["box"][:, 2:] - found["box"][:, :2]).max(axis=1) * scales >= _SMALLEST
    outlined = np.flatnonzero(shapes.is_outlined(found) & large)
    outlines = shapely.simplify(
        shapes.outlines(found[outlined]), _TOLERANCE / scales[outlined], preserve_topology=False
    )
    counts = shapely.get_num_coordinates(outlines)
    order = np.argsort(counts, kind="stable")
    kept = order[(counts[order] > 0) & (counts[order].cumsum() <= most_points)]
    polygons, detection = shapely.get_parts(outlines[kept], return_index=True)
    rings, polygon = shapely.get_rings(polygons, return_index=True)
    points = np.flatnonzero(shapes.is_point(found))
    boxed = np.setdiff1d(np.arange(len(found)), np.concatenate([outlined[kept], points]))
    return Rings(
        np.vstack(
            [
                shapely.get_coordinates(rings),
                shapes.centres(found[points]),
                shapes.corners(found[boxed]).reshape(-1, 2),
            ]
        ),
        np.concatenate([shapely.get_num_coordinates(rings), np.repeat([1, 4], [len(points), len(boxed)])]),
        np.concatenate([outlined[kept][detection[polygon]], points, boxed]),
    )
