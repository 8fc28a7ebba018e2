"""Sightings and detections as plain arrays, which a task's record can hold without pickling."""

from collections.abc import Mapping

import numpy as np

from msr_batch.detections import boxes, shapes
from msr_batch.detections.sightings import with_details, without_details

_PARTS = ("", "_wkb", "_wkb_ends", "_keypoints", "_keypoint_counts", "_fill")


def arrays_of(name: str) -> tuple[str, ...]:
    """The names of all that `stored` may give."""
    return tuple(name + part for part in _PARTS)


def stored(name: str, found: np.ndarray) -> dict[str, np.ndarray]:
    if not len(found) or not shapes.has_details(found):
        return {name: without_details(found)}
    import shapely  # boxes need none of it

    encoded = [each or b"" for each in shapely.to_wkb(found["outline"]).tolist()]
    keypoints = [each for each in found["keypoints"] if each is not None]
    arrays = (
        without_details(found),
        np.frombuffer(b"".join(encoded), np.uint8),
        np.cumsum([len(each) for each in encoded], dtype="<i8").view(np.uint8),
        np.concatenate([np.empty((0, 3)), *keypoints]),
        np.array([0 if each is None else len(each) for each in found["keypoints"]]),
        # Bytes are not compared with an earlier run's, as rounding can add a vertex. This is.
        np.array(np.nansum(shapely.area(found["outline"])) / max(boxes.area(found["box"]).sum(), 1)),
    )
    return dict(zip(arrays_of(name), arrays, strict=True))


def restored(record: Mapping[str, np.ndarray], name: str, rows: np.ndarray | None = None) -> np.ndarray:
    """All of them, or only these rows, which saves decoding the others."""
    plain, *others = arrays_of(name)
    found = record[plain] if rows is None else record[plain][rows]
    if others[0] not in record:
        return found
    import shapely  # boxes need none of it

    wkb, ends, keypoints, counts, _ = (record[each] for each in others)
    found, rows = with_details(found), np.arange(len(counts)) if rows is None else rows
    content, ends = wkb.tobytes(), np.append(0, ends.view("<i8"))
    spans = zip(ends[rows].tolist(), ends[rows + 1].tolist(), strict=True)
    found["outline"] = shapely.from_wkb(np.array([content[a:b] or None for a, b in spans], object))
    stops = np.cumsum(counts)[rows]
    for index in np.flatnonzero(counts[rows]).tolist():
        found["keypoints"][index] = keypoints[stops[index] - counts[rows[index]] : stops[index]]
    return found
