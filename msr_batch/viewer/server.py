"""The viewer's web server: on loopback, behind a token, with one run and a fixed list of files."""

import asyncio
import json
import logging
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from html import escape
from pathlib import Path
from typing import Any, NoReturn, Self

from pydantic import ValidationError
from tornado import httpserver, netutil, web
from xstatic.pkg import leaflet

from msr_batch.errors import MsrBatchError, SettingsError, explained
from msr_batch.viewer.answers import Answers
from msr_batch.viewer.sheet import Tile

_ADDRESS = "127.0.0.1"
_HOSTS = (_ADDRESS, "localhost")  # on any port, since ssh may forward another
_FILES = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
_FILES |= {name: Path(leaflet.BASE_DIR, name) for name in ("leaflet.js", "leaflet.css")}
_TYPES = {".html": "text/html; charset=utf-8", ".js": "text/javascript", ".css": "text/css"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_TILE = r"(-?\d{1,2})/(\d{1,9})/(\d{1,9})"
_COARSEST, _FINEST = -24, 6
_LARGEST_BODY = 2**20


class Viewer:
    """A run that is being served. It stops on `close`, or with the process."""

    def __init__(self, answers: Answers, port: int) -> None:
        self._answers, self._token = answers, secrets.token_urlsafe(24)
        with explained(SettingsError, f"cannot listen on port {port}"):
            sockets = netutil.bind_sockets(port, _ADDRESS)
        self.url = f"http://{_ADDRESS}:{sockets[0].getsockname()[1]}/{self._token}/"
        # Apart, so that no verdict waits for slow imagery.
        self._pools = {"imagery": ThreadPoolExecutor(4), "other": ThreadPoolExecutor(3)}
        self._loop, self._stop = asyncio.new_event_loop(), asyncio.Event()
        self._closed = threading.Event()
        threading.Thread(target=self._run, args=[sockets], daemon=True).start()

    def wait(self) -> None:
        """Until it is closed."""
        while not self._closed.wait(1):  # Windows hears Ctrl-C only between waits
            pass

    def close(self) -> None:
        """Every verdict has been saved already."""
        if not self._closed.is_set():
            self._loop.call_soon_threadsafe(self._stop.set)
            self._closed.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"The run is at {self.url}"

    def _repr_html_(self) -> str:
        url = escape(self.url)
        return (
            f'<iframe src="{url}" title="msr-batch view" allow="clipboard-write" '
            'style="width: 100%; height: 720px; border: 0"></iframe>'
            f'<a href="{url}" target="_blank" rel="noreferrer">Open it in a tab of its own</a>'
        )

    def _run(self, sockets: list) -> None:
        """In a thread with a loop of its own, since a notebook's is busy."""
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._serve(sockets))
            for pool in self._pools.values():
                pool.shutdown(cancel_futures=True)
            self._answers.close()
        finally:
            self._closed.set()

    async def _serve(self, sockets: list) -> None:
        routes = {
            r"(|[\w.]+\.\w+)": _File,
            f"imagery/{_TILE}": _Imagery,
            f"(detections|searched|saliency|missed|false_alarms)/{_TILE}": _Overlay,
            "(run|view|scenes|at|object|next|progress|judge|draw)": _Question,
        }
        application = web.Application(
            [(f"/[^/]*/{route}", handler) for route, handler in routes.items()],
            default_handler_class=_Guarded,
            log_function=lambda handler: None,  # each line would hold the token
            token=self._token,
            answers=self._answers,
            pools=self._pools,
        )
        server = httpserver.HTTPServer(application, max_body_size=_LARGEST_BODY)
        server.add_sockets(sockets)
        await self._stop.wait()
        server.stop()
        await server.close_all_connections()


class _Guarded(web.RequestHandler):
    """Another site's page can reach this port, even under its own name, but cannot know the token."""

    is_wanted = True

    def set_default_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        request = self.request
        token = request.path.removeprefix("/").partition("/")[0]
        is_local = request.headers.get("Host") and request.host_name in _HOSTS
        if not (is_local and secrets.compare_digest(token.encode(), self.settings["token"].encode())):
            self.refuse(403, "Open the whole address that msr-batch view printed.")
        if request.path == f"/{token}":
            self.redirect(f"/{token}/")
        elif type(self) is _Guarded:
            self.refuse(404, "There is no such page.")

    def refuse(self, status: int, why: str) -> NoReturn:
        self.set_status(status)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        raise web.Finish(why)

    def on_connection_close(self) -> None:
        self.is_wanted = False

    def log_exception(self, *error: Any) -> None:
        if not isinstance(error[1], web.HTTPError):
            logging.getLogger("msr_batch").error("The viewer could not answer.", exc_info=error)

    async def work(self, pool: str, function: Callable[..., Any], arguments: str | bytes = "{}") -> Any:
        """Tiles that the map has moved past while they waited are not made."""
        try:
            call = partial(function, **json.loads(arguments))
        except TypeError, ValueError:
            self.refuse(400, "The arguments are not a JSON object.")
        try:
            answer = await asyncio.get_running_loop().run_in_executor(
                self.settings["pools"][pool],
                lambda: call() if self.is_wanted or self.request.method == "POST" else None,
            )
        except ValidationError as error:
            self.refuse(400, "; ".join(each["msg"] for each in error.errors()))
        except MsrBatchError as error:
            self.refuse(400 if isinstance(error, SettingsError) else 500, str(error))
        except asyncio.CancelledError:  # the viewer is closing
            self.is_wanted = False
        if not self.is_wanted:
            raise web.Finish
        return answer

    def tile(self, numbers: tuple[str, ...], finest: int) -> Tile:
        if not _COARSEST <= (tile := Tile(*map(int, numbers))).zoom <= finest:
            self.refuse(404, "There is no such tile.")
        return tile


class _File(_Guarded):
    def get(self, name: str) -> None:
        if not (path := _FILES.get(name or "index.html")):
            self.refuse(404, "There is no such file.")
        self.set_header("Content-Type", _TYPES[path.suffix])
        self.write(path.read_bytes())


class _Imagery(_Guarded):
    async def get(self, *numbers: str) -> None:
        tile = self.tile(numbers, 0)
        image, is_sound = await self.work("imagery", lambda: self.settings["answers"].imagery(tile))
        self.set_header("Content-Type", "image/jpeg" if tile.zoom else "image/png")
        if is_sound:
            self.set_header("Cache-Control", "private, max-age=3600")
        self.write(image)


class _Overlay(_Guarded):
    async def get(self, name: str, *numbers: str) -> None:
        draw = partial(self.settings["answers"].overlay, name, self.tile(numbers, _FINEST))
        self.set_header("Content-Type", "image/png")
        self.write(await self.work("other", draw, self.get_argument("with", "{}")))


class _Question(_Guarded):
    async def post(self, name: str) -> None:
        answer = await self.work("other", getattr(self.settings["answers"], name), self.request.body or "{}")
        self.set_header("Content-Type", "application/json")
        self.write(json.dumps(answer, allow_nan=False))
