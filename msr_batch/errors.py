"""Errors whose message is one line, meant for the user."""

import re

_URL_SECRETS = re.compile(r"(https?://)(?:[^/@\s]*@)?([^?\s'\"]*)(?:\?[^\s'\"]*)?")


def without_secrets(text: str) -> str:
    """Drop the password and query of each URL in a text: signed URLs keep their key there."""
    return _URL_SECRETS.sub(r"\1\2", text)


class MsrBatchError(Exception):
    """A fault in the input or the settings, which the user can mend."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(without_secrets(message).splitlines()))


class SettingsError(MsrBatchError, ValueError):
    """An option is unknown, out of range or at odds with another."""


class SourceError(MsrBatchError):
    """A scene cannot be opened or read."""


class DetectorError(MsrBatchError):
    """A detector cannot be loaded, fails, or answers in a form that is not understood."""


class OutputError(MsrBatchError):
    """The output folder cannot be used."""
