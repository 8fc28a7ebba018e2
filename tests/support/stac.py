"""A STAC API that pages, and a store of files that wants tokens as Planetary Computer's does."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit


def item(name, assets, day=1, bbox=(2.9, 45, 3.1, 45.3)):
    properties = {"datetime": f"2024-06-{day:02}T10:30:00Z"}
    return {"type": "Feature", "id": name, "bbox": bbox, "properties": properties, "assets": assets}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def send(self, content, status=200):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content * (self.command != "HEAD"))

    def do_POST(self):
        self.search(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def do_GET(self):
        server, (_, _, path, query, _) = self.server, urlsplit(self.path)
        query = dict(parse_qsl(query))
        if path in ("/v1/search", "/v1/collections/c/items"):
            self.search(query)
        elif path == "/v1":
            search = {"rel": "search", "href": f"{server.url}/v1/search", "method": server.method}
            self.send({"type": "Catalog", "conformsTo": [], "links": [search]})
        elif path == "/v1/collections/c":
            self.send({"type": "Collection", "links": [{"rel": "items", "href": "/v1/collections/c/items"}]})
        elif path.startswith("/v1/collections/c/items/"):
            self.send(next(each for each in server.items if path.endswith(each["id"])))
        elif path.startswith("/token/"):
            server.issued += 1
            self.send({"token": f"se=1&sig=hunter{server.issued}", "msft:expiry": "2999-01-01T00:00:00Z"})
        else:
            self.file(path, query.get("sig"))

    do_HEAD = do_GET

    def file(self, path, token):
        server, file = self.server, self.server.folder / path.rpartition("/")[2]
        if not file.is_file() or (path.startswith("/private/") and not token):
            self.send(b"", 404)
        elif token and int(token.removeprefix("hunter")) <= server.expired:
            self.send(b"", 403)
        else:
            self.send(file.read_bytes())

    def search(self, asked):
        """Two items a page, whatever the limit. It notes the filters and ignores them."""
        server, start = self.server, int(asked.get("token", 0))
        server.asked.append(asked)
        if start == server.fails_at:
            return self.send({"description": "the token is stale"}, 400)
        link = {"rel": "next", "href": f"{server.url}/v1/search?{urlencode(asked | {'token': start + 2})}"}
        if server.method == "POST":
            link |= {"href": f"{server.url}/v1/search", "method": "POST", "merge": True}
            link["body"] = {"token": start + 2}
        more = start + 2 < len(server.items)
        return self.send({"features": server.items[start : start + 2], "links": [link] * more})


@contextmanager
def stac_server(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.folder, server.method = f"http://127.0.0.1:{server.server_port}", folder, "GET"
        server.items, server.asked, server.fails_at, server.issued, server.expired = [], [], None, 0, 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def sign_at(url):
    """In this process, loopback stands for the blob hosts and gives the tokens."""
    from planetary_computer.settings import Settings

    from msr_batch import signing

    Settings.get().sas_url, signing.BLOB_HOSTS = f"{url}/token", urlsplit(url).netloc
    signing._private.clear()
