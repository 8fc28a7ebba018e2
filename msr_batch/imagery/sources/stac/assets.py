"""Choose which assets of an item are the scene."""

import re
from collections.abc import Sequence

from msr_batch import storage
from msr_batch.imagery.raster import RGB, Scaling, scaling_of
from msr_batch.imagery.sources.stac.fetching import Document

Assets = dict[str, Document]
_PICTURE = re.compile(r"thumb|preview|overview|browse|quick.?look|(?<![a-z])(ql|icon|logo|legend)(?![a-z])")
_OTHER_ROLES = re.compile(r"thumbnail|overview|metadata|graphic|.*mask|cloud.*|snow-ice|saturation")
_RASTERS = re.compile(r"tiff?\b|jp2|j2k|ni?tf\b|vrt\b|\.img\b")
_PHOTOS = re.compile(r"image/|\.(png|jpe?g|webp|bmp)\b")
_POLARISATIONS = (("vv", "vh"), ("hh", "hv"))


def imagery_of(item: Document) -> Assets:
    """By their keys, in lower case."""
    assets = {key.lower(): asset for key, asset in (item.get("assets") or {}).items() if asset.get("href")}
    assets = {key: asset for key, asset in assets.items() if not _is_aside(key, asset)}
    # A PNG or JPEG that is not said to be data is a picture of whatever else is there.
    has_better = any(_is_data(asset) or _RASTERS.search(_format(asset)) for asset in assets.values())

    def is_imagery(asset: Document) -> bool:
        if _PHOTOS.search(kind := _format(asset)) and not _RASTERS.search(kind):
            return _is_data(asset) or not has_better
        return bool(_RASTERS.search(kind)) or not kind.strip()

    return {key: asset for key, asset in assets.items() if is_imagery(asset)}


def _format(asset: Document) -> str:
    return f"{asset.get('type') or ''} {storage.suffix(asset['href'])}".lower()


def _roles(asset: Document) -> list[str]:
    return asset.get("roles") or []


def _is_data(asset: Document) -> bool:
    return bool({"data", "visual"} & set(_roles(asset)))


def _is_aside(key: str, asset: Document) -> bool:
    if key == "thumbnail" or "thumbnail" in _roles(asset):
        return True
    if _is_data(asset) or key == "visual":
        return False
    words = f"{key} {asset.get('title')} {storage.name_of(asset['href']).name}".lower()
    return any(map(_OTHER_ROLES.fullmatch, _roles(asset))) or bool(_PICTURE.search(words))


def choose(assets: Assets, bands: Sequence[int | str] | None) -> tuple[list[str], tuple[str, ...]]:
    """The assets to read and, if they were chosen as bands, their names."""
    if not assets:
        raise ValueError("it has no imagery, only such assets as thumbnails and metadata, or none")
    names = tuple(band for band in bands or () if isinstance(band, str) and band != "all")
    visual = _best(assets, [key for key in assets if key == "visual" or "visual" in _roles(assets[key])])
    visual = "visual" if "visual" in assets else visual
    if visual and not names:
        return [visual], ()
    for wanted in [names] if names else [] if bands else [RGB, *_POLARISATIONS]:
        keys = [key for name in wanted if (key := name if name in assets else _holding(assets, [name], 1))]
        if len(keys) == len(bands or wanted):
            return keys, wanted
        if whole := _holding(assets, wanted):
            return [whole], ()
    data = [key for key, asset in assets.items() if _is_data(asset)]
    if len(only := data or list(assets)) == 1:
        return only, ()
    raise ValueError(f"name the assets to use with --bands, from {', '.join(assets)}")


def _holding(assets: Assets, names: Sequence[str], count: int | None = None) -> str | None:
    """The asset that has all these bands, and `count` in all."""
    stated = {key: _band_names(asset) for key, asset in assets.items()}
    keys = [key for key, bands in stated.items() if set(names) <= {name for band in bands for name in band}]
    return _best(assets, [key for key in keys if count in (None, len(stated[key]))])


def _best(assets: Assets, keys: list[str]) -> str | None:
    """Archives offer a band as JPEG 2000 too, or coarser. None if that does not tell them apart."""
    ranks = {key: (assets[key].get("gsd") or 0, "tif" not in _format(assets[key])) for key in keys}
    best = [key for key in keys if ranks[key] == min(ranks.values())]
    return best[0] if len(best) == 1 else None


def _band_names(asset: Document) -> list[list[str]]:
    """Each band's names, the common one first."""
    bands = asset.get("eo:bands") or asset.get("bands") or [asset]
    keys = ("common_name", "eo:common_name", "name")
    return [
        [str(band[key]).lower() for key in keys if isinstance(band, dict) and band.get(key)] for band in bands
    ]


def colours_of(asset: Document, asked: Sequence[int | str] | None) -> tuple[str, ...]:
    """Of an asset's bands, if it names them: each by the name that was asked for, or else its common one."""
    bands = _band_names(asset)
    chosen = (min(names or ["undefined"], key=lambda name: name not in (asked or RGB)) for names in bands)
    return tuple(chosen) if len(bands) > 1 and any(bands) else ()


def scaling_in(asset: Document) -> Scaling:
    """STAC 1.0 states it in `raster:bands`, and 1.1 in `bands` or once for the asset."""
    bands = asset.get("raster:bands") or asset.get("bands") or [{}]
    scales, offsets = (
        [band.get(key, (asset | band).get(f"raster:{key}")) for band in bands] for key in ("scale", "offset")
    )
    return scaling_of(scales, offsets, len(bands))
