"""Narrow a search by `--aoi` and `--dates`: on the server, and again here, as for a static catalogue."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np

from msr_batch.imagery.places.antimeridian import TURN
from msr_batch.imagery.sources.dates import in_iso, moment, period
from msr_batch.imagery.sources.stac.fetching import Document


@dataclass
class Narrowing:
    aoi: str | None = None
    dates: str | None = None
    used: bool = False  # whether any source was STAC

    @cached_property
    def _boxes(self) -> np.ndarray | None:
        if not self.aoi:
            return None
        from msr_batch.imagery.places.area import Area

        return Area.read(self.aoi).in_degrees()

    def parameters(self, own: Document) -> Document:
        """For a search that has its `own` already."""
        added: Document = {}
        if self._boxes is not None and not own.keys() & {"bbox", "intersects"}:
            (west, south), (east, north) = self._boxes[:, :2].min(axis=0), self._boxes[:, 2:].max(axis=0)
            if west < -180 or east > 180:  # not every server takes a box across the antimeridian
                west, east = -180, 180
            added["bbox"] = [float(side) for side in (west, south, east, north)]
        if self.dates and "datetime" not in own:
            added["datetime"] = "/".join(in_iso(end) if end else ".." for end in period(self.dates))
        return added

    def is_near(self, item: Document) -> bool:
        """By its box, since its outline is often a rough one. The scene's own pixels decide later."""
        if self._boxes is None or len(box := item.get("bbox") or ()) not in (4, 6):
            return True
        (west, south), (east, north) = np.reshape(box, (2, -1))[:, :2]
        turns = np.array([[-TURN], [0], [TURN]])
        x0, y0, x1, y1 = self._boxes.T
        across = (x0 + turns <= east + TURN * (east < west)) & (x1 + turns >= west)
        return bool((across & (y0 <= north) & (y1 >= south)).any())

    def is_due(self, item: Document) -> bool:
        if not self.dates:
            return True
        start, end = (time_of(item, key, "datetime") for key in ("start_datetime", "end_datetime"))
        first, last = period(self.dates)
        return not (first and end and end < first) and not (last and start and start > last)


def time_of(item: Document, *keys: str) -> datetime | None:
    """The first of these that it states soundly."""
    for key in keys:
        with suppress(ValueError):
            return moment(str((item.get("properties") or {}).get(key)))
    return None
