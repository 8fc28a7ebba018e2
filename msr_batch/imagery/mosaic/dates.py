"""The day on which a source was taken, as far as that tells two images apart."""

import re

from msr_batch import storage
from msr_batch.imagery.sources.source import Source

_DAY = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_.]?)(0[1-9]|1[0-2])\2(0[1-9]|[12]\d|3[01])(?:\d{6})?(?!\d)")


def day_in(location: str) -> str | None:
    """The first in the last part of a path."""
    found = _DAY.search(storage.name_of(location).name)
    return "-".join(found.group(1, 3, 4)) if found else None


def day_of(source: Source) -> str | None:
    """A folder's date may be that of a download, so it parts images but is not reported."""
    return source.date[:10] if source.date else day_in(str(storage.name_of(source.location).parent))
