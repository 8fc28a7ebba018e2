"""The bands and the date of a file, by its standard name or by the vendor's metadata beside it."""

import dataclasses
import posixpath
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from xml.etree import ElementTree

from msr_batch import storage
from msr_batch.imagery.raster import RGB
from msr_batch.imagery.sources.source import Source

Stated = tuple[tuple[str, ...], str | None]  # the names of the bands, and the date
_WITH_METADATA = {".tif", ".tiff", ".jp2", ".ntf"}
_TILE = re.compile(r"_R\d+C\d+")
_LETTERS = {"r": "red", "g": "green", "b": "blue", "c": "coastal", "db": "coastal", "y": "yellow", "p": "pan"}
_LETTERS |= {"re": "rededge", "n": "nir", "n2": "nir2"}
_PLEIADES = {"b0": "blue", "b1": "green", "b2": "red", "b3": "nir"}  # and SPOT 6 and 7
_DATES = [
    (re.compile(pattern), layout)
    for pattern, layout in (
        (r"(?:T\d\d[A-Z]{3}|S2[A-D]_MSIL\w\w)_(\d{8}T\d{6})", "%Y%m%dT%H%M%S"),
        (r"(?i)^s1[a-d][-_].*?[-_](\d{8}T\d{6})", "%Y%m%dT%H%M%S"),
        (r"^L[COTEM]0\d_\w{4}_\d{6}_(\d{8})_", "%Y%m%d"),
        (r"^HLS\.\w+\.\w+\.(\d{7}T\d{6})", "%Y%jT%H%M%S"),
        (r"^(20\d{6}_\d{6})_(?:\d\d_)?[0-9a-f]{4}_", "%Y%m%d_%H%M%S"),  # Planet
        (r"^(\d\d[A-Z]{3}\d{8})-[A-Z]\w{3}", "%y%b%d%H%M%S"),  # Maxar
        (r"^m_\d{7}_[ns][ew]_\d\d_\w+?_(\d{8})", "%Y%m%d"),  # NAIP
    )
]


def with_metadata(
    source: Source, name: str, exists: Callable[[str], bool], read: Callable[[str], bytes]
) -> Source:
    """`exists` and `read` take names in the folder of `name`."""
    folder, file = posixpath.split(name)
    bands: tuple[str, ...] = ()
    date = _date_in(file)
    for sidecar in _sidecars(file) if storage.suffix(file) in _WITH_METADATA else ():
        if exists(path := posixpath.join(folder, sidecar)):
            content = read(path)
            is_imd = storage.suffix(sidecar) == ".imd"
            bands, stated = _in_imd(content.decode("latin-1")) if is_imd else _in_dimap(content, file)
            date = stated or date
            break
    return dataclasses.replace(source, band_names=bands if len(bands) > 1 else (), date=date)


def _sidecars(file: str) -> list[str]:
    stem = posixpath.splitext(file)[0]
    whole = _TILE.sub("", stem)
    names = [f"{each}.{ending}" for each in dict.fromkeys([stem, whole]) for ending in ("IMD", "imd")]
    if stem.startswith("IMG_"):
        names.append(f"DIM_{re.sub('_(RGB|NED)$', '', whole[4:])}.XML")
    return names + ["METADATA.DIM", "metadata.dim"] * (stem.upper() == "IMAGERY")


def _date_in(file: str) -> str | None:
    for pattern, layout in _DATES:
        if match := pattern.search(file):
            with suppress(ValueError):
                moment = datetime.strptime(match[1], layout)
                return f"{moment.isoformat()}Z" if "%H" in layout else moment.date().isoformat()
    return None


def _in_imd(text: str) -> Stated:
    """Its groups are in the order of the bands."""
    letters = map(str.lower, re.findall(r"BEGIN_GROUP\s*=\s*BAND_(\w+)", text))
    date = re.search(r"(?:firstLineTime|earliestAcqTime)\s*=\s*\"?(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)", text)
    return tuple(_LETTERS.get(letter, letter) for letter in letters), f"{date[1]}Z" if date else None


def _in_dimap(content: bytes, file: str) -> Stated:
    root = ElementTree.fromstring(content)
    # Pleiades Neo describes each of its two files of three bands.
    groups = root.findall(".//Data_Files")
    own = next((each for each in groups if any(file in path.get("href", "") for path in each.iter())), root)
    indexed = own.findall(".//Raster_Index") or root.findall(".//Spectral_Band_Info")
    if indexed:
        indexed.sort(key=lambda band: int(band.findtext("BAND_INDEX", "0")))
        tags = "BAND_ID", "BAND_NAME", "BAND_DESCRIPTION"
        names = [next(filter(None, map(band.findtext, tags)), "undefined") for band in indexed]
    else:  # the file holds them in the order in which they are shown
        channels = (
            root.findtext(f".//Band_Display_Order/{each.upper()}_CHANNEL") for each in (*RGB, "alpha")
        )
        names = list(dict.fromkeys(filter(None, channels)))
    known = _LETTERS if indexed else _LETTERS | _PLEIADES
    bands = tuple(known.get(name, name) for name in (name.strip().lower() for name in names))
    day, time = (root.findtext(f".//IMAGING_{part}", "").strip() for part in ("DATE", "TIME"))
    return bands, f"{day}T{time[:8]}Z" if day and time else day or None
