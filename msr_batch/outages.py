"""Wait for a server that has answered before, and is now away. One that never answered is a mistake."""

import random
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from msr_batch.engine.pulse import alive, pulse
from msr_batch.errors import DetectorError, MsrBatchError

_PATIENCE = 360  # seconds
_PAUSE, _REMINDER = 2, 60  # seconds between attempts, and between messages
# By name, so that Python's, botocore's and aiohttp's are all known without importing them.
_NO_ANSWER = {"ConnectionError", "TimeoutError", "gaierror", "ClientConnectionError", "ClientPayloadError"}
_NO_ANSWER |= {"HTTPClientError"}
_BUSY = (429, 502, 503, 504)

answered = set[str]()  # the servers that are worth waiting for
awaited: dict[int, str] = {}  # the server that each waiting thread waits for
_announced: dict[str, float] = {}
_hurry = ContextVar("hurry", default=False)


class Outage(MsrBatchError):
    """A server has stayed away. No scene is at fault, so none is skipped for it."""


def is_outage(error: BaseException | None) -> bool:
    """By its causes too: fsspec gives a web server's every failure as a missing file."""
    while error and not isinstance(error, Outage | DetectorError):
        if _NO_ANSWER & {kind.__name__ for kind in type(error).__mro__}:
            return True
        if isinstance(reply := getattr(error, "response", None), dict):  # S3's
            return reply.get("ResponseMetadata", {}).get("HTTPStatusCode") in (500, *_BUSY)
        if status := getattr(error, "status", None):
            return status in _BUSY
        error = error.__cause__ or error.__context__
    return False


def ridden_out[T](server: str, attempt: Callable[[], T]) -> T:
    waited, thread = 0.0, threading.get_ident()
    try:
        while True:
            started = time.monotonic()
            try:
                result = attempt()
            except Exception as error:
                if _hurry.get() or server not in answered or not is_outage(error):
                    raise
            else:
                answered.add(server)
                alive()
                return result
            awaited[thread] = server
            if waited > _PATIENCE:
                advice = "the same command continues from here"
                raise Outage(f"{server} has not answered for {_PATIENCE / 60:.2g} minutes; {advice}")
            if not pulse.get():  # the driver speaks for its tasks
                announce(server)
            time.sleep(_PAUSE * random.uniform(0.5, 1.5))
            waited += min(time.monotonic() - started, _REMINDER)  # a long attempt was mostly work
    finally:
        awaited.pop(thread, None)


def announce(server: str) -> None:
    from tqdm import tqdm

    if time.monotonic() > _announced.get(server, -_REMINDER) + _REMINDER:
        _announced[server], limit = time.monotonic(), f"up to {_PATIENCE / 60:.2g} minutes"
        tqdm.write(f"msr-batch: {server} does not answer; waiting for {limit}", sys.stderr)


@contextmanager
def in_a_hurry(hurry: bool = True) -> Iterator[None]:
    """For what is not worth waiting for, such as tidying up after Ctrl-C."""
    token = _hurry.set(hurry)
    try:
        yield
    finally:
        _hurry.reset(token)
