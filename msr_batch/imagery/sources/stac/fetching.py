"""Read STAC's JSON from a disk, a bucket or an API."""

import json
import re
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin

from msr_batch import storage
from msr_batch.locations import shown

if TYPE_CHECKING:
    from pystac_client.stac_api_io import StacApiIO

Document = dict[str, Any]
_API_PATH = re.compile(r"/(search|collections(/[^/]+(/items(/[^/]+)?)?)?)/?$")
_TIMEOUT = 120  # seconds


def is_stac(name: str, is_image: bool) -> bool:
    """An API's URLs have no ending, and its root looks like any other."""
    ending = storage.suffix(name)
    if ending in (".json", ".geojson") or is_image or not storage.is_http(name):
        return ending in (".json", ".geojson")
    return bool(_API_PATH.search(shown(name))) or (not ending[1:].isalpha() and _answers_in_json(name))


def _answers_in_json(url: str) -> bool:
    import requests

    try:
        with requests.get(url, stream=True, timeout=_TIMEOUT) as reply:
            return reply.ok and next(reply.iter_content(64), b"").lstrip().startswith(b"{")
    except requests.RequestException:
        return False  # opening it as an image will say why


def resolved(location: str, href: str) -> str:
    if storage.is_http(location) and not storage.is_url(href):
        return urljoin(location, href)
    return storage.beside(location, href)


def links(document: Document, *relations: str) -> list[Document]:
    """Less those to a page for people."""
    found = (link for link in document.get("links") or () if link.get("rel") in relations)
    return [link for link in found if link.get("href") and "html" not in (link.get("type") or "")]


class Fetcher:
    def read(self, location: str, body: Document | None = None, headers: Document | None = None) -> Document:
        """With a `body`, it is posted."""
        if storage.is_http(location):
            content: str | bytes = self._request(location, body, headers)
        else:
            content = storage.read_bytes(storage.absolute(location))
        try:
            document = json.loads(content.removeprefix("\ufeff") if isinstance(content, str) else content)
        except json.JSONDecodeError as error:
            raise ValueError(f"{shown(location)} is not JSON ({error})") from None
        return document if isinstance(document, dict) else {}

    def _request(self, url: str, body: Document | None, headers: Document | None) -> str:
        from pystac_client.exceptions import APIError

        try:
            return self._io.request(url, "GET" if body is None else "POST", headers, body)
        except APIError as error:
            if status := getattr(error, "status_code", None):
                said = "" if "<" in str(error) else f": {error!s:.200}"
                raise OSError(f"{shown(url)} answered {status}{said.rstrip(': ')}") from None
            # The library's own words quote the query, which may hold a key.
            raise OSError(f"{shown(url)} did not answer ({type(error.__context__).__name__})") from None

    @cached_property
    def _io(self) -> StacApiIO:
        from pystac_client.stac_api_io import StacApiIO  # slow to import
        from urllib3 import Retry

        busy = (429, 500, 502, 503, 504)
        # A search changes nothing, so a POST can be repeated too.
        again = Retry(
            4, backoff_factor=0.3, status_forcelist=busy, allowed_methods=None, raise_on_status=False
        )
        return StacApiIO(timeout=_TIMEOUT, max_retries=again)
