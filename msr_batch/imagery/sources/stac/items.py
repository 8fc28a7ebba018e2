"""Every item that a STAC document leads to: through pages, searches, children and links."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from msr_batch import storage
from msr_batch.imagery.sources.stac.fetching import Document, Fetcher, links, resolved
from msr_batch.imagery.sources.stac.narrowing import Narrowing
from msr_batch.locations import shown

MOST_ITEMS = 1_000_000
_PAGE = 100  # items; servers give 10 unless they are asked
_REQUESTS = 8  # at once
_FILTERS = {"collections", "ids", "bbox", "intersects", "datetime", "query", "filter"}


class Item(NamedTuple):
    name: str
    location: str  # that its relative links start from
    document: Document
    fault: str | None = None  # why it could not be read


class Walk:
    def __init__(self, narrowing: Narrowing) -> None:
        self._narrowing, self._fetcher, self._visited = narrowing, Fetcher(), set[str]()

    def items(self, name: str) -> Iterator[Item]:
        if storage.is_http(name) and shown(name).rstrip("/").endswith(("/search", "/items")):
            return self._search(name)
        self._visited.add(storage.absolute(name))
        return self._under(name, self._fetcher.read(name))

    def _under(self, location: str, document: Document) -> Iterator[Item]:
        parts = links(document, "child", "item")
        searches = links(document, "items") or links(document, "search") * ("conformsTo" in document)
        if "features" in document or "collections" in document:
            yield from self._pages(location, document, _asked(document))
        # An API's links may list only some items. A copy on a disk is meant as it is.
        elif searches and (storage.is_http(location) or not parts):
            posted = all(link.get("method") == "POST" for link in searches)
            yield from self._search(resolved(location, searches[0]["href"]), posted)
        elif parts or document.get("type") in ("Catalog", "Collection"):
            yield from self._linked(location, parts or links(document, "data"))
        elif "assets" in document:
            yield Item(shown(location), location, document)
        else:
            raise ValueError("it is not a STAC item, a FeatureCollection of them, a Collection or a Catalog")

    def _linked(self, location: str, parts: list[Document]) -> Iterator[Item]:
        def read(part: str) -> Document | str:
            try:
                return self._fetcher.read(part)
            except FileNotFoundError:
                return "no such file or folder"
            except (OSError, ValueError) as error:
                return str(error)

        named = {
            storage.absolute(part): part for part in (resolved(location, each["href"]) for each in parts)
        }
        new = [part for key, part in named.items() if key not in self._visited]
        self._visited.update(named)
        with ThreadPoolExecutor(_REQUESTS) as pool:
            for part, document in zip(new, pool.map(read, new), strict=True):
                if isinstance(document, str):
                    yield Item(shown(part), part, {}, document)
                else:
                    yield from self._under(part, document)

    def _search(self, url: str, posted: bool = False) -> Iterator[Item]:
        own = dict(parse_qsl(urlsplit(url).query))
        added: Document = self._narrowing.parameters(own) | ({} if "limit" in own else {"limit": _PAGE})
        if not posted and added:
            added |= {"bbox": ",".join(map(str, added["bbox"]))} if "bbox" in added else {}
            url += "?&"["?" in url] + urlencode(added)
        first = self._fetcher.read(url, added if posted else None)
        if "features" not in first:
            raise ValueError(f"{shown(url)} did not answer with STAC items")
        return self._pages(url, first, added if posted else _as_body(url))

    def _pages(self, location: str, page: Document, asked: Document) -> Iterator[Item]:
        """Unlike pystac-client's own paging, it can start at a saved page and goes on past an empty one."""
        name, followed, numbers = shown(location), set[str](), count(1)
        if (matched := page.get("numberMatched") or 0) > MOST_ITEMS and links(page, "next"):
            raise ValueError(f"it matches {matched:,} items; name a collection, and give --aoi or --dates")
        while True:
            for collection in page.get("collections") or ():
                yield from self._under(location, collection)
            for item in page.get("features") or ():
                if "assets" not in item and "stac_version" not in item:
                    raise ValueError("it is not a STAC item, or a FeatureCollection of them")
                own = [link["href"] for link in links(item, "self") if storage.is_http(location)]
                base = resolved(location, own[0]) if own else location
                yield Item(f"{name}#{item.get('id', next(numbers))}", base, item)
            if not (onward := links(page, "next")):
                return
            link = onward[0]
            location, body = resolved(location, link["href"]), _body(link, asked)
            if (step := json.dumps([location, body, link.get("headers")])) in followed:
                raise ValueError("its pages go round in a circle")
            followed.add(step)
            page = self._fetcher.read(location, body, link.get("headers"))
            if not page.keys() & {"features", "collections"}:
                raise ValueError(f"its next page, {shown(location)}, is not one of STAC items")


def _body(link: Document, asked: Document) -> Document | None:
    if str(link.get("method")).upper() != "POST":
        return None
    body = (asked if link.get("merge") else {}) | (link.get("body") or {})
    if link.get("merge") and not asked and not body.keys() & _FILTERS:
        raise ValueError(
            "its next page needs the search that was posted, which it lacks; give the search's URL"
        )
    return body


def _asked(page: Document) -> Document:
    """The search that a saved page answers, as far as it says."""
    return next((link.get("body") or _as_body(link["href"]) for link in links(page, "self")), {})


def _as_body(url: str) -> Document:
    """A server may answer a GET with a link that is to be posted."""
    body: Document = dict(parse_qsl(urlsplit(url).query))
    for key, text in body.items():
        if key in ("collections", "ids"):
            body[key] = text.split(",")
        elif key == "bbox":
            body[key] = list(map(float, text.split(",")))
        elif key == "limit" or text.startswith("{"):
            body[key] = json.loads(text)
    return body
