"""Say which source a failure belongs to, so that a job can go on without it."""

from collections.abc import Iterator
from contextlib import contextmanager

from msr_batch.errors import SourceError, explained
from msr_batch.imagery.sources.source import Source


@contextmanager
def source_errors(source: Source, what: str) -> Iterator[None]:
    try:
        with explained(SourceError, what, *source.parts):
            yield
    except SourceError as error:
        error.source = error.source or source.location  # a tile has named itself already
        raise
