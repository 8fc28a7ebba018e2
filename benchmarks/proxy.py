"""Stands before a local S3 server: counts requests, delays them, spoils some, or is away for a while."""

import random
import threading
import time
from collections import Counter
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, endpoint, delay=0.0, spoilt=0.0, host="127.0.0.1"):
        super().__init__((host, 0), _Relay)
        self.target, self.delay, self.spoilt = urlsplit(endpoint).netloc, delay, spoilt
        self.counts, self.random = Counter(), random.Random(0)
        self._back_at = 0
        self.url = f"http://{host}:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def go_away(self, seconds):
        self._back_at = time.monotonic() + seconds

    @property
    def is_away(self):
        return time.monotonic() < self._back_at

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        pass  # clients are killed in the middle of requests


class _Relay(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def relay(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if proxy.is_away:  # as a gateway that says so, or as a server that is down
            proxy.counts["turned away"] += 1
            self.close_connection = True
            return self.send_error(503) if proxy.random.random() < 0.5 else None
        fault = proxy.random.choice(["failed", "cut short"]) if proxy.random.random() < proxy.spoilt else None
        proxy.counts.update(filter(None, ["requests", fault]))
        time.sleep(proxy.delay)
        if fault == "failed":
            return self.send_error(503)
        server = HTTPConnection(proxy.target)
        server.request(
            self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"}
        )
        answer = server.getresponse()
        content = answer.read()
        server.close()
        self.send_response_only(answer.status)
        headers = {
            k.title(): v
            for k, v in answer.getheaders()
            if k.lower() not in ("connection", "transfer-encoding")
        }
        for name, value in ({"Content-Length": len(content)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if fault else content)
        self.close_connection = bool(fault)
        proxy.counts["bytes"] += len(content)
        return None

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass
