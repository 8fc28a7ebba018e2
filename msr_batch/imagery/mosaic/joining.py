"""Decide which files are tiles of one image."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import closing

import cv2
import numpy as np

from msr_batch import storage
from msr_batch.detections import boxes
from msr_batch.errors import SourceError
from msr_batch.grid import Rect
from msr_batch.imagery.mosaic.dates import day_of
from msr_batch.imagery.mosaic.raster import open_tile
from msr_batch.imagery.mosaic.tiles import Tile, Tiles
from msr_batch.imagery.sources.failures import source_errors

_ALIGNED = 0.05  # pixels, since world files round their numbers
_OVERLAPS_TRIED, _SIDE_COMPARED = 8, 1024
_JPEG_NOISE = 4  # grey levels, in a mean of 8 x 8 pixels
Pairs = np.ndarray  # (n, 2): numbers of tiles


def images_of(files: Sequence[Tile]) -> list[Tiles]:
    """Each with its tiles in place. A file that joins no other is an image of one tile."""
    grids = (grid for alike in _grouped(files, map(_kind, files)) for grid in _grids(alike))
    return [_from_its_corner(image) for grid in grids for image in _images(grid)]


def _from_its_corner(tiles: Tiles) -> Tiles:
    corners = tiles.rects[:, :2] - tiles.rects[:, :2].min(axis=0)
    return Tiles(tile.at(*corner) for tile, corner in zip(tiles, corners.tolist(), strict=True))


def _grouped(tiles: Sequence[Tile], keys: Iterable[Hashable]) -> list[Tiles]:
    groups = defaultdict(list)
    for tile, key in zip(tiles, keys, strict=True):
        groups[key].append(tile)
    return list(map(Tiles, groups.values()))


def _kind(tile: Tile) -> Hashable:
    header = tile.header
    assert header.georeference
    return header.georeference.crs_wkt, header.dtype, header.colours, header.scaling, day_of(tile.source)


def _grids(tiles: Tiles) -> Iterator[Tiles]:
    """Those whose pixels line up, placed in the pixels of the first."""
    transforms = [tile.header.georeference and tile.header.georeference.transform for tile in tiles]
    matrices, sizes = np.reshape(np.array(transforms), (-1, 2, 3)), tiles.rects[:, 2:]
    corners = np.stack([0 * sizes, sizes * (1, 0), sizes * (0, 1)], axis=1)
    on_map = corners @ matrices[:, :, :2].transpose(0, 2, 1) + matrices[:, None, :, 2]
    left = np.arange(len(tiles))
    while len(left):
        first = matrices[left[0]]
        placed = (on_map[left] - first[:, 2]) @ np.linalg.pinv(first[:, :2]).T
        whole = np.rint(placed[:, :1])
        fits = (np.abs(placed - whole - corners[left]) < _ALIGNED).all(axis=(1, 2))
        fits[0] = True  # also if its transform is degenerate
        places = np.nan_to_num(whole[fits, 0]).astype(int).tolist()
        yield Tiles(tiles[number].at(*place) for number, place in zip(left[fits], places, strict=True))
        left = left[~fits]


def _images(tiles: Tiles) -> Iterator[Tiles]:
    """Of tiles on one grid."""
    if len(tiles) == 1:
        yield tiles
        return
    # Each footprint once, since thousands of files may share one.
    _, firsts, which = np.unique(tiles.rects, axis=0, return_index=True, return_inverse=True)
    i, j = boxes.touching_pairs(tiles.rects[firsts], tiles.rects[firsts])
    pairs = np.sort(firsts[np.column_stack([i, j])[i < j]], axis=1)
    repeats = np.column_stack([firsts[which.ravel()], np.arange(len(tiles))])
    repeats = repeats[repeats[:, 0] != repeats[:, 1]]
    if not _at_edges(tiles, pairs).any():
        yield from (Tiles([tile]) for tile in tiles)
    elif len(groups := _linked(tiles, np.vstack([pairs, repeats]))) > 1:
        yield from (image for group in groups for image in _images(group))
    elif len(rivals := repeats if len(repeats) else _differing(tiles, pairs)):
        yield from (image for group in _parted(tiles, rivals, pairs) for image in _images(group))
    else:
        yield tiles


def _at_edges(tiles: Tiles, pairs: Pairs) -> np.ndarray:
    """Whether each pair only touches or shares a rim, rather than much the same ground."""
    a, b = tiles.rects[pairs[:, 0]], tiles.rects[pairs[:, 1]]
    return 2 * boxes.area(boxes.intersection(a, b)) <= np.minimum(boxes.area(a), boxes.area(b))


def _linked(tiles: Tiles, pairs: Pairs) -> list[Tiles]:
    return _grouped(tiles, boxes.components(len(tiles), *pairs.T).tolist())


def _differing(tiles: Tiles, pairs: Pairs) -> Pairs:
    """The overlaps that show two pictures. Only if a sample has one are all compared."""
    shared = boxes.area(boxes.intersection(tiles.rects[pairs[:, 0]], tiles.rects[pairs[:, 1]]))
    # The rims of one pass may be toned apart, so one stated time counts for more.
    dated = {tile.source.date for tile in tiles} == {tiles[0].source.date or ""}
    edge = _at_edges(tiles, pairs)
    kinds = pairs[~edge], pairs[edge & (shared > 0) & (not dated)]

    def differing(among: Pairs) -> Pairs:
        return among[np.array([not _agree(tiles[i], tiles[j]) for i, j in among.tolist()], bool)]

    sample = np.vstack([kind[:: -(-len(kind) // _OVERLAPS_TRIED) or 1] for kind in kinds])
    return differing(np.vstack(kinds)) if len(differing(sample)) else pairs[:0]


def _agree(one: Tile, other: Tile) -> bool:
    shared = one.rect.clip(other.rect)
    x, y = (shared.x0 + shared.x1) // 2, (shared.y0 + shared.y1) // 2
    rect, patches = Rect(x, y, x, y).grow(_SIDE_COMPARED // 2).clip(shared), []
    for tile in (one, other):
        with (
            source_errors(tile.source, f"cannot read {tile.source.name}"),
            closing(open_tile(tile)) as raster,
        ):
            patches.append(raster.read(0, rect.within(tile.rect), (0,)))
    a, b = (patch.pixels[..., 0].astype(np.float32) for patch in patches)
    if not (ground := patches[0].valid & patches[1].valid & (a != 0) & (b != 0)).any():
        return True
    allowed = max(0.1 * np.ptp(a[ground]), _JPEG_NOISE * (one.header.dtype == "uint8"))
    return bool(np.abs(cv2.blur((a - b) * ground, (8, 8))).max() <= allowed)


def _parted(tiles: Tiles, rivals: Pairs, pairs: Pairs) -> list[Tiles]:
    """Into the fewest groups that keep rivals apart: by folders or names, or else by what they overlap."""
    # A serial number tells all files apart, and says nothing.
    most = max(max(Counter(rivals.ravel().tolist()).values()) + 1, len(tiles) // 2)
    labellings = [
        labels
        for labels in _labellings(tiles, rivals)
        if len(set(labels)) <= most and all(labels[i] != labels[j] for i, j in rivals.tolist())
    ]
    if labellings:
        return _grouped(tiles, min(labellings, key=lambda labels: len(set(labels))))
    if len(np.unique(tiles.rects, axis=0)) == len(tiles):
        apart = set(map(tuple, rivals.tolist()))
        joins = pairs[[tuple(pair) not in apart for pair in pairs.tolist()]]
        labels = boxes.components(len(tiles), *joins.T)
        if (labels[rivals[:, 0]] != labels[rivals[:, 1]]).all():
            return _grouped(tiles, labels.tolist())
    one, other = (tiles[number].source.name for number in rivals[0])
    raise SourceError(
        f"{one} and {other} cover the same ground, and no date, folder or name says which of them goes with "
        "the tiles around it; put the tiles of each image in a folder of their own"
    )


def _labellings(tiles: Tiles, rivals: Pairs) -> Iterator[Sequence[Hashable]]:
    """By the folder, by each word of the path in which rivals differ, and by all those words."""
    paths = [storage.name_of(tile.source.name) for tile in tiles]
    yield [storage.name_of(tile.source.location).parent for tile in tiles]
    for step in (1, -1):
        words = [dict(enumerate(re.findall(r"\d+|[^\W\d_]+", str(path))[::step])) for path in paths]
        places = sorted({at for i, j in rivals.tolist() for at, _ in words[i].items() ^ words[j].items()})
        for chosen in (*([at] for at in places), places):
            yield [tuple(map(each.get, chosen)) for each in words]
