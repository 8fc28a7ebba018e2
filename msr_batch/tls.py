"""Keep one broken TLS connection from breaking its neighbours. Give it to Dask as `--preload msr_batch.tls`.

Python leaves a broken pipe in OpenSSL's errors of the thread, and the next connection that has to wait takes
that for its own (CPython's issue 148594). One worker that leaves could so cut a scheduler off from others.
"""

import ssl
from contextlib import suppress

from tornado.iostream import IOStream, SSLIOStream


def dask_setup(server: object = None) -> None:
    SSLIOStream.close_fd = _close  # type: ignore[method-assign]


def _close(self: IOStream) -> None:
    IOStream.close_fd(self)
    with suppress(ssl.SSLError):  # to fail here is Python's only way to clear those errors
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none that exists")
