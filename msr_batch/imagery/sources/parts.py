"""Find the files that a GDAL dataset is made of, through mosaics, archives and subdatasets."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

import rasterio

from msr_batch import storage
from msr_batch.imagery.sources.remote import ROOT

OPENER = re.compile(rf"/vsi\w*opener\w*/{ROOT}/")
_ARCHIVE = re.compile(r"/vsi(?:zip|gzip|tar|7z|rar)/(?:\{(.+)\}.*|(.+))")
_PREFIXED = re.compile(r"[A-Za-z]\w+:(?!//)|vrt://")  # as a subdataset is
_URLS = {"/vsis3/": "s3://", "/vsigs/": "gs://", "/vsiaz/": "az://", "/vsicurl/": ""}
_SIDECARS = (".aux.xml", ".msk", ".ovr")
# These take their pixels from files or servers that GDAL does not list.
_UNLISTED = {"GTI", "STACIT", "STACTA", "WMS", "WMTS", "WCS", "OGCAPI", "PostGISRaster", "KMLSUPEROVERLAY"}


def names_under(dataset: rasterio.DatasetReader, found: set[str]) -> None:
    """Adds the names of its files. An empty name stands for what cannot be seen."""
    listed = set(dataset.files)
    if dataset.driver in _UNLISTED or not listed:
        found.add("")
    if dataset.driver == "Zarr":
        listed |= {posixpath.dirname(name) for name in listed if not _PREFIXED.match(name)}
    parts = set(_sources(dataset)) - found if dataset.driver == "VRT" else set()
    found |= listed | parts
    for part in parts:
        if _is_plain(part):  # a mosaic may have thousands, which are slow to open
            found |= {part + ending for ending in _SIDECARS if Path(part + ending).exists()}
            continue
        try:
            with rasterio.open(part) as inner:
                names_under(inner, found)
        except rasterio.RasterioIOError:
            found.add("")


def _sources(dataset: rasterio.DatasetReader) -> Iterator[str]:
    """GDAL's own list leaves out subdatasets, and files that are gone."""
    root = ElementTree.fromstring(dataset.tags(ns="xml:VRT")["xml:VRT"])
    raw = root.findall(".//*[@subClass='VRTRawRasterBand']/SourceFilename")
    for element in {*root.iter("SourceFilename"), *root.iter("SourceDataset")} - set(raw):
        name, folder = element.text or "", posixpath.dirname(dataset.files[0])
        if element.get("relativeToVRT") != "1":
            yield name
        elif _PREFIXED.match(name):
            start = re.match(r'[^"]*"|(\w+:)+?(?=[^:]*\.)|', name)
            assert start
            yield start[0] + posixpath.join(folder, name[start.end() :])
        else:
            yield posixpath.join(folder, name)


def _is_plain(name: str) -> bool:
    """Whether it is an image that names no others."""
    endings = (".tif", ".tiff", ".jp2", ".jpg", ".jpeg", ".png")
    return name.lower().endswith(endings) and not _PREFIXED.match(name)


def info_of(name: str) -> list[dict[str, Any]] | None:
    """Of the stored files that a name stands for, less those read through an opener. None if unseen."""
    if OPENER.search(name) or _PREFIXED.match(name):  # a subdataset's file is listed too
        return []
    if name.startswith(storage.ESCAPED):
        name = unquote(name.removeprefix(storage.ESCAPED), errors="surrogateescape")
    if archive := _ARCHIVE.fullmatch(name):
        path = re.sub("^vsi", "/vsi", archive[1] or archive[2])
        while path.strip("/"):
            if (found := _stored(path) if not _ARCHIVE.match(path) else info_of(path)) is not None:
                return found
            path = posixpath.dirname(path)
        return None
    return _stored(name, folders=True)


def _stored(name: str, folders: bool = False) -> list[dict[str, Any]] | None:
    location = re.sub("^/vsi[a-z3]+/", lambda start: _URLS.get(start[0], start[0]), name)
    with suppress(Exception):  # each file system fails in its own way
        files = storage.filesystem(location)
        if location and (info := files.info(location))["type"] != "directory":
            return [info]
        if location and folders:
            return [info for _, info in sorted(files.find(location, detail=True).items())]
    return None
