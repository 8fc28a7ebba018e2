"""Errors whose message is one line, meant for the user."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_LOGIN = re.compile(r"(https?://)[^/\s]*@")
_QUERY = re.compile(r"\?[^\s'\"]*[^\s'\":,]")


def without_secrets(text: str) -> str:
    """Drop the password and query of each URL in a text: signed URLs keep their key there."""
    # A path may hold spaces, so every query after a URL's start goes.
    before, mark, after = _LOGIN.sub(r"\1", text).partition("http")
    return before + mark + (_QUERY.sub("", after) if re.search("https?://", text) else after)


class MsrBatchError(Exception):
    """A fault in the input or the settings, which the user can mend."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(without_secrets(message).splitlines()))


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
def explained(kind: type[MsrBatchError], what: str) -> Iterator[None]:
    """Each library and file system raises its own kinds of error, and all mean the same to the user."""
    try:
        yield
    except (MsrBatchError, MemoryError):
        raise
    except FileNotFoundError:
        raise kind(f"{what}: no such file or folder") from None
    except UnicodeDecodeError:
        raise kind(f"{what}: it is not UTF-8 text; save it as UTF-8") from None
    except Exception as error:
        # Not chained: the cause may quote a signed URL.
        raise kind(f"{what}: {error}") from None
