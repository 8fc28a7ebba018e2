"""The scenes of a STAC item, or of a collection of items."""

import json
from collections.abc import Iterator
from typing import Any

from msr_batch import storage
from msr_batch.imagery.raster import RGB, Scaling, scaling_of
from msr_batch.imagery.sources.source import Source
from msr_batch.locations import shown

_NOT_IMAGERY = {"thumbnail", "overview", "metadata"}


def stac_sources(name: str, bands: Any) -> Iterator[Source]:
    document = json.loads(storage.read_bytes(storage.absolute(name)))
    items = document.get("features", [document]) if isinstance(document, dict) else []
    if not items or not all("assets" in item for item in items):
        raise ValueError("it is not a STAC item, or a FeatureCollection of them")
    for item in items:
        assets = {key.lower(): asset for key, asset in item["assets"].items() if _is_imagery(asset)}
        keys, names = _choose(assets, bands)
        parts = tuple(storage.absolute(storage.beside(name, assets[key]["href"])) for key in keys)
        scene = shown(name) + (f"#{item['id']}" if "features" in document else "")
        yield Source(scene, parts, names, scalings=tuple(_scaling(assets[key]) for key in keys))


def _is_imagery(asset: dict[str, Any]) -> bool:
    roles, kind = set(asset.get("roles", ())), asset.get("type", "image/")
    return kind.startswith("image/") and (bool(roles & {"data", "visual"}) or not roles & _NOT_IMAGERY)


def _choose(assets: dict[str, Any], bands: Any) -> tuple[list[str], tuple[str, ...]]:
    """The assets to read and, if they were chosen as bands, their names."""
    by_name = {name: key for key, asset in reversed(assets.items()) for name in _band_names(asset)}
    by_name |= {key: key for key in assets}
    visual = [key for key, asset in assets.items() if key == "visual" or "visual" in asset.get("roles", ())]
    if len(assets) == 1:
        return list(assets), ()
    if bands and all(band in by_name for band in bands):
        return [by_name[band] for band in bands], tuple(bands)
    if not bands and len(visual) == 1:
        return visual, ()
    if not bands and set(RGB) <= set(by_name):
        return [by_name[colour] for colour in RGB], RGB
    choice = ", ".join(assets) or "none: it has no imagery"
    raise ValueError(f"name the assets to use with --bands, from {choice}")


def _scaling(asset: dict[str, Any]) -> Scaling:
    """STAC 1.0 states it in `raster:bands`, and 1.1 in `bands` or once for the asset."""
    bands = asset.get("raster:bands") or asset.get("bands") or [{}]
    scales, offsets = (
        [band.get(key, (asset | band).get(f"raster:{key}")) for band in bands] for key in ("scale", "offset")
    )
    return scaling_of(scales, offsets, len(bands))


def _band_names(asset: dict[str, Any]) -> list[str]:
    """Those of an asset that is one band."""
    bands = asset.get("eo:bands") or asset.get("bands") or [asset]
    names = (bands[0].get(key) for key in ("common_name", "eo:common_name", "name"))
    return [name.lower() for name in names if name] if len(bands) == 1 else []
