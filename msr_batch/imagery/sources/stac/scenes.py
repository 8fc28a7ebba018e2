"""A source for each STAC item that is wanted."""

from collections.abc import Iterator
from typing import Any

from msr_batch import storage
from msr_batch.imagery.sources.dates import in_iso
from msr_batch.imagery.sources.left_out import LeftOut
from msr_batch.imagery.sources.source import Source
from msr_batch.imagery.sources.stac.assets import choose, colours_of, imagery_of, scaling_in
from msr_batch.imagery.sources.stac.fetching import resolved
from msr_batch.imagery.sources.stac.items import MOST_ITEMS, Item, Walk
from msr_batch.imagery.sources.stac.narrowing import Narrowing, time_of


def stac_sources(name: str, bands: Any, narrowing: Narrowing, left_out: LeftOut) -> Iterator[Source]:
    number, narrowing.used = 0, True
    for number, item in enumerate(Walk(narrowing).items(name), 1):
        if number > MOST_ITEMS:
            raise ValueError(f"it has over {MOST_ITEMS:,} items; give --aoi or --dates")
        if not narrowing.is_due(item.document):
            left_out.add("out-of-range STAC item", item.name)
        elif not narrowing.is_near(item.document):
            left_out.add("out-of-area STAC item", item.name)
        else:
            yield _source(item, bands)
    if not number:
        left_out.add("empty STAC result", name)


def _source(item: Item, bands: Any) -> Source:
    """An item's fault is raised when it is opened, where `--skip-unreadable` can pass over it."""
    when = time_of(item.document, "datetime", "start_datetime")
    date = in_iso(when) if when else None
    try:
        assets = imagery_of(item.document)
        keys, names = choose(assets, bands)
    except ValueError as error:
        return Source(item.name, (item.name,), date=date, fault=item.fault or str(error))
    return Source(
        item.name,
        tuple(storage.absolute(resolved(item.location, assets[key]["href"])) for key in keys),
        names or colours_of(assets[keys[0]], bands),
        scalings=tuple(scaling_in(assets[key]) for key in keys),
        date=date,
    )
