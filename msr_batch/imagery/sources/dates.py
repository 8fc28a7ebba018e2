"""The range of dates that narrows a STAC search."""

import re
from calendar import monthrange
from datetime import UTC, datetime, time
from typing import Any

_OPEN = ("", "..")


def as_dates(value: Any) -> str:
    """As the setting holds it. Python may give a pair."""
    ends = value if isinstance(value, list | tuple) else [value]
    period(text := "/".join(".." if end is None else str(end) for end in ends))
    return text


def period(text: str) -> tuple[datetime | None, datetime | None]:
    """Its first and last moment. None is an open end."""
    ends = [end.strip() for end in re.split("[/,]", text)]
    try:
        first = None if ends[0] in _OPEN else moment(ends[0])
        last = None if ends[-1] in _OPEN else moment(ends[-1], last=True)
    except ValueError:
        first = last = None
    if len(ends) > 2 or not (first or last):
        raise ValueError("give 2024, 2024-06 or 2024-06-30, or two of them as FROM/TO; .. is an open end")
    if first and last and first > last:
        raise ValueError("the earlier date comes first")
    return first, last


def moment(text: str, last: bool = False) -> datetime:
    """In UTC. The first of a year, month or day, or its `last`."""
    if not (date := re.fullmatch(r"(\d{4})(?:-?(\d\d)(?:-?(\d\d))?)?", text)):
        exact = datetime.fromisoformat(text.upper())
        return exact.astimezone(UTC) if exact.tzinfo else exact.replace(tzinfo=UTC)
    year, month = int(date[1]), int(date[2] or (12 if last else 1))
    day = int(date[3] or (monthrange(year, month)[1] if last else 1))
    return datetime.combine(datetime(year, month, day), time.max if last else time.min, UTC)


def in_iso(when: datetime) -> str:
    return when.isoformat().replace("+00:00", "Z")
