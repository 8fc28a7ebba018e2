"""TLS connections that share a thread, as a scheduler's do."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Security
from tornado.iostream import SSLIOStream

from msr_batch import tls


def connected(security):
    contexts = security.get_connection_args("client"), security.get_listen_args("scheduler")
    (near, far), (client, server) = socket.socketpair(), (each["ssl_context"] for each in contexts)
    with ThreadPoolExecutor(1) as pool:
        accepted = pool.submit(server.wrap_socket, far, server_side=True)
        return client.wrap_socket(near), accepted.result()


def test_a_broken_connection_leaves_its_neighbour_waiting(monkeypatch):
    monkeypatch.setattr(SSLIOStream, "close_fd", SSLIOStream.close_fd)  # so that it is put back
    tls.dask_setup()
    (broken, gone), (_peer, sound) = connected(security := Security.temporary()), connected(security)
    gone.close()
    with pytest.raises(BrokenPipeError):
        broken.sendall(b"anyone?")
    stream = SSLIOStream.__new__(SSLIOStream)
    stream.socket = broken
    stream.close_fd()
    sound.setblocking(False)
    with pytest.raises(ssl.SSLWantReadError):
        sound.recv(1)
