"""Sightings and detections as plain arrays, which a task's record can hold without pickling."""

from collections.abc import Mapping

import numpy as np

from msr_batch.detections import boxes, shapes
from msr_batch.detections.sightings import with_details, without_details

_COUNT, _NUMBER = np.dtype("<i8"), np.dtype("<f8")


def arrays_of(name: str) -> tuple[str, str, str]:
    """The names of all that `stored` may give."""
    return name, f"{name}_details", f"{name}_fill"


def stored(name: str, found: np.ndarray) -> dict[str, np.ndarray]:
    """Details are bytes: the size of each part, and then all the outlines as WKB and all the key points."""
    if not len(found) or not shapes.has_details(found):
        return {name: without_details(found)}
    import shapely  # boxes need none of it

    parts = [each or b"" for each in shapely.to_wkb(found["outline"]).tolist()]
    parts += [b"" if each is None else each.astype(_NUMBER).tobytes() for each in found["keypoints"].tolist()]
    content = b"".join([np.fromiter(map(len, parts), _COUNT).tobytes(), *parts])
    # Bytes are not compared with an earlier run's, as rounding can add a vertex. This is.
    fill = np.nansum(shapely.area(found["outline"])) / max(boxes.area(found["box"]).sum(), 1)
    arrays = without_details(found), np.frombuffer(content, np.uint8), np.array(fill)
    return dict(zip(arrays_of(name), arrays, strict=True))


def restored(record: Mapping[str, np.ndarray], name: str, rows: np.ndarray | None = None) -> np.ndarray:
    """All of them, or only these rows, which saves decoding the others."""
    count, details = len(record[name]), record.get(arrays_of(name)[1])
    found = record[name] if rows is None else record[name][rows]
    if details is None:
        return found
    import shapely  # boxes need none of it

    found, rows, content = with_details(found), np.arange(count) if rows is None else rows, details.tobytes()
    sizes = np.frombuffer(content, _COUNT, 2 * count)
    stops = sizes.nbytes + np.cumsum(sizes)
    outlines, keypoints = np.column_stack([stops - sizes, stops]).reshape(2, count, 2)[:, rows]
    found["outline"] = shapely.from_wkb(
        np.array([content[a:b] or None for a, b in outlines.tolist()], object)
    )
    for index in np.flatnonzero(sizes[count + rows]).tolist():
        found["keypoints"][index] = np.frombuffer(content[slice(*keypoints[index])], _NUMBER).reshape(-1, 3)
    return found
