"""Errors whose message is one line, meant for the user."""

from collections.abc import Iterator
from contextlib import contextmanager

from msr_batch.locations import as_shown


class MsrBatchError(Exception):
    """A fault in the input or the settings, which the user can mend."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(as_shown(message).splitlines()))


class SettingsError(MsrBatchError, ValueError):
    """An option is unknown, out of range or at odds with another."""


class SourceError(MsrBatchError):
    """A scene cannot be opened or read."""

    source: str | None = None  # the scene's location, if one scene is at fault


class DetectorError(MsrBatchError):
    """A detector cannot be loaded, fails, or answers in a form that is not understood."""


class OutputError(MsrBatchError):
    """The output folder cannot be used."""


class TakenOver(OutputError):
    """Another job has claimed the output of one that seemed dead."""


class Outdated(MsrBatchError):
    """A task that an earlier run recorded gives another result now."""


class ClusterError(MsrBatchError):
    """The cluster cannot run the job, or has gone."""


@contextmanager
def explained(kind: type[MsrBatchError], what: str, *locations: str) -> Iterator[None]:
    """Each library and file system raises its own kinds of error, and all mean the same to the user.

    Name the `locations` that are being opened, so that no secret of theirs is quoted.
    """
    what = as_shown(what, *locations) if locations else what
    try:
        yield
    except MsrBatchError, MemoryError:
        raise
    except FileNotFoundError:
        raise kind(f"{what}: no such file or folder") from None
    except UnicodeDecodeError:
        raise kind(f"{what}: it is not UTF-8 text; save it as UTF-8") from None
    except Exception as error:
        # Not chained: the cause may quote a signed URL.
        raise kind(f"{what}: {as_shown(str(error), *locations)}") from None
