"""Tell the images of a listing from what comes with them."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from xml.etree import ElementTree

from msr_batch import storage
from msr_batch.imagery.formats.containers import SeveralImages
from msr_batch.imagery.sources.left_out import LeftOut
from msr_batch.imagery.sources.listing import Listing, is_archive, is_product
from msr_batch.imagery.sources.source import Source

# One of these that does not open is an error. GDAL is asked about endings that are in neither list.
IMAGES = {".tif", ".tiff", ".jpg", ".jpeg", ".png", ".jp2", ".j2k", ".vrt", ".webp", ".bmp", ".img"}
IMAGES |= {".ntf", ".nitf", ".nsf"}
_NO_IMAGES = re.compile(
    r"\.(txt|md|pdf|html?|xml|xs[dl]|gml|km[lz]|(geo)?json|csv|parquet|ya?ml|log|py|onnx|pt|shp|shx|dbf|cpg"
    r"|hdr|prj|tfw|jgw|pgw|j2w|wld|ovr|msk|aux|rrd|imd|rpb|til|dim|safe|gti)"
)
_MOST_IN_VAIN = 32  # tries with one ending, in a bucket
_OF_PRODUCTS = {  # as Airbus, ESA, Maxar, Planet and the USGS name them
    "browse image": re.compile(
        r"(-BROWSE|-LAYOUT|/(PREVIEW|ICON)(_\w+)?|_thumb_(large|small))\.(jpe?g|png)$|_PVI\.|\.SAFE/preview/"
        r"|-ql\.jpg$|/LIBRARY/LOGO\.",
        re.IGNORECASE,
    ),
    "mask": re.compile(r"/QI_DATA/|/MSK_[A-Z]{6}_|_udm2?(_clip)?\.tif$|/MASKS/\w+_MSK\."),
}
_OF_AN_IMAGE = {  # if the image of the name without it is there
    "browse image": re.compile(r"[-_.](thumb(nail)?|preview|browse|quicklook|overview)$", re.IGNORECASE),
    "mask": re.compile(r"[-_.](mask|msk)$", re.IGNORECASE),
}


def images_among(listing: Listing, left_out: LeftOut, wanted: str = "") -> list[str]:
    """With archives and products, by name. `wanted` is an ending that the user asked for."""
    images, failures = [], Counter[str]()
    for name, location in listing.files.items():
        ending = storage.suffix(name)
        is_product_folder = is_product(name) and posixpath.basename(name) != "manifest.safe"
        if ending in IMAGES or ending == ".zarr" or (wanted and ending == wanted) or is_product_folder:
            images.append(name)
        elif is_archive(name):
            images += [name] * (not location.startswith("/vsi"))
        elif not _NO_IMAGES.fullmatch(ending) and failures[ending] < _MOST_IN_VAIN:
            images += [name] * (is_raster := _is_raster(location))
            failures[ending] += not is_raster and storage.is_url(location)
    stems = set(map(_stem, images))
    for name in listing.files.keys() - set(images):
        if not {_stem(name), _stem(_stem(name)), _stem(_stem(_stem(name)))} & stems:  # or it is a sidecar
            left_out.add("other file", name)
    for name in listing.subfolders:
        left_out.add("subfolder", name)

    kinds = {name: kind for name in images if (kind := _kind(name, stems))}
    kinds = kinds if len(kinds) < len(images) else {}  # then they are what was asked for
    inside = {part for name in images if storage.suffix(name) == ".vrt" for part in _parts(name, listing)}
    kinds |= {
        name: "VRT part"
        for name in images
        if inside and {listing.files[name], posixpath.normpath(name)} & inside
    }
    for name, kind in kinds.items():
        left_out.add(kind, name)
    return [name for name in images if name not in kinds]


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0]


def _kind(name: str, stems: set[str]) -> str | None:
    for kind, ending in _OF_AN_IMAGE.items():
        plain, count = ending.subn("", _stem(name))
        if _OF_PRODUCTS[kind].search(name) or (count and plain in stems):
            return kind
    return None


def _is_raster(location: str) -> bool:
    source = Source("", (location,))
    try:
        source.open(source.remotes()).close()
    except (OSError, SeveralImages) as error:
        # A file that GDAL knows but cannot read must not pass for one that is no image.
        return not re.search("not recognized as|it has no bands", str(error))
    return True


def _parts(name: str, listing: Listing) -> Iterator[str]:
    with suppress(ElementTree.ParseError):  # opening it will say so
        root = ElementTree.fromstring(listing.read(name))
        for element in (*root.iter("SourceFilename"), *root.iter("SourceDataset")):
            part = re.sub("^/vsis3/", "s3://", (element.text or "").replace("\\", "/"))
            is_relative = element.get("relativeToVRT") == "1"
            yield posixpath.normpath(posixpath.join(posixpath.dirname(name), part) if is_relative else part)
            yield part
