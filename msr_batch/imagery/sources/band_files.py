"""Join the files whose names differ only in the band."""

import dataclasses
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from msr_batch.errors import SourceError
from msr_batch.imagery.formats.band_stack import coarseness
from msr_batch.imagery.raster import RGB, Header
from msr_batch.imagery.sources.bands import Asked, stacked
from msr_batch.imagery.sources.left_out import LeftOut
from msr_batch.imagery.sources.source import Source

_NUMBERED = r"b(?:and)?[-_]?\d{1,2}a?"
_BANDS = rf"{_NUMBERED}(?:_vcid_\d)?|red|green|blue|coastal|nir\d*|swir\d*|rededge\d*|vv|vh|hh|hv"
# What Sentinel-2 and Landsat deliver with their bands.
_LAYERS = r"tci|scl|aot|wvp|bqa|fmask|[sv][az]a|(?:cloud_)?qa(?:_[a-z]+)?"
_LAYERS += r"|atmos_opacity|[tud]rad|atran|emis|emsd|cdist"
_BAND, _BAND_OR_LAYER = (
    re.compile(rf"(?<![a-z0-9])(?:s[rt]_)?({words})(?:_(\d0)m)?(?![a-z0-9])", re.IGNORECASE)
    for words in (_BANDS, f"{_BANDS}|{_LAYERS}")
)
_SENTINEL_1 = re.compile(r"(s1[a-d]-.*)-\d{3}(\.tiff)")  # numbers its files too
_SENSORS = {  # the names of bands 1, 2 and so on
    r"T\d\d[A-Z]{3}_\d{8}T|S2[A-D]_|HLS\.S30|^B(0\d|1[0-2]|8A)(_\d0m)?\.": (
        "coastal blue green red rededge1 rededge2 rededge3 nir nir09 cirrus swir16 swir22"
    ),
    r"^L[CO]0?[89]|HLS\.L30": "coastal blue green red nir swir16 swir22 pan cirrus",
    r"^L(T0?[45]|E0?7)": "blue green red nir swir16 lwir swir22 pan",
}


class _File(NamedTuple):
    metres: int  # 0 if its name does not say
    band: str
    source: Source


def join_band_files(sources: Sequence[Source], asked: Asked, left_out: LeftOut) -> list[Source]:
    groups = defaultdict[object, list[_File]](list)
    for source in sources:
        key, file = _parsed(source)
        groups[key].append(file)
    return [source for files in groups.values() for source in _joined(files, asked, left_out)]


def _parsed(source: Source) -> tuple[object, _File]:
    """What all the bands of its image have in common, and which one it is."""
    folder, name = posixpath.split(source.name)
    name = _SENTINEL_1.sub(r"\1\2", name)
    matches = list((_BAND_OR_LAYER if _sensor(name) else _BAND).finditer(name))
    if not matches or source.band_names or source.is_zarr or "#" in name:
        return source.parts, _File(0, "", source)
    match = matches[-1]
    key = re.sub(r"(^|/)R\d0m$", "", folder), name[: match.start()], name[match.end() :]
    return key, _File(int(match[2] or 0), match[1].lower(), source)


def _sensor(name: str) -> list[str]:
    return next((bands.split() for pattern, bands in _SENSORS.items() if re.search(pattern, name)), [])


def _joined(files: list[_File], asked: Asked, left_out: LeftOut) -> list[Source]:
    # Of a band that comes at several resolutions, the finest.
    by_band = {file.band: file for file in sorted(files, key=lambda file: -file.metres)}
    by_band = dict(sorted(by_band.items(), key=lambda item: re.sub(r"\d+", lambda n: n[0].zfill(2), item[0])))
    sensor = _sensor(posixpath.basename(files[0].source.name)) if files[0].band else []
    aliases = _aliases(list(by_band), sensor)
    # For one file, a number still counts its own bands.
    is_named = asked and set(asked) <= {*by_band, *aliases}
    if not (is_named if len(by_band) == 1 else _is_one_image(list(by_band.values()), bool(sensor))):
        return [file.source for file in files]
    parts = {band: file.source.location for band, file in by_band.items()}
    joined = stacked(files[0].source, parts, aliases, asked)
    if "tci" in parts and not asked and joined.band_names != RGB:
        joined = by_band["tci"].source
    used = [file for part in joined.parts for file in by_band.values() if file.source.location == part]
    for file in files:
        if file not in used:
            left_out.add("unused band file", file.source.name)
    return [dataclasses.replace(joined, name=min(used, key=lambda file: file.metres).source.name)]


def _aliases(bands: list[str], sensor: list[str]) -> dict[str, str]:
    """B04 is also B4, 4 and, for some sensors, red."""
    aliases: dict[str, str] = {}
    for band in bands:
        if re.fullmatch(_NUMBERED, band):
            number = re.sub(r"^\D+0?", "", band)
            names = sensor[int(number) - 1 : int(number)] if number.isdecimal() else []
            aliases |= dict.fromkeys([number, f"b{number}", f"b{number:0>2}", *names], band)
    return aliases


def _is_one_image(files: list[_File], is_known: bool) -> bool:
    """B1 and B2 may also be cells of a grid, and red and blue the colours of cars."""
    name = posixpath.basename(files[0].source.name)
    if _SENTINEL_1.match(name) or (is_known and not name.startswith("B")):
        return True
    headers = list(filter(None, (_header(file.source) for file in files[:3])))
    if len(headers) < 2:
        return False
    finest = max(headers, key=lambda header: header.width)
    # With no place on the map, numbered pictures of one size may be anything.
    placed = (
        is_known
        or finest.georeference
        or "band" in name.lower()
        or not re.fullmatch(_NUMBERED, files[0].band)
    )
    return bool(placed) and all(len(header.colours) == 1 and coarseness(header, finest) for header in headers)


def _header(source: Source) -> Header | None:
    try:
        with closing(source.open(source.remotes())) as raster:
            return raster.header
    except OSError, SourceError:  # describing it will say why
        return None
