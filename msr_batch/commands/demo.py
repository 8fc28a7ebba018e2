"""`msr-batch demo`: draw a coast with ships, run the real job on it, and mark the result."""

import io
from collections.abc import Iterator

import cv2
import numpy as np
import rasterio
from rasterio.windows import Window

import msr_batch
from msr_batch import storage
from msr_batch.detections import boxes
from msr_batch.errors import OutputError
from msr_batch.grid import Rect

_WIDTH, _HEIGHT, _TILE = 14336, 10240, 2048
_COARSE = 8  # sea and land are drawn this much smaller, and enlarged
_SHIPS, _BERTH = 700, 128  # each ship has a square of this side to itself
_DESCRIPTION = "A synthetic scene drawn by msr-batch demo"


def run_demo(out: str) -> Iterator[str]:
    path = f"{out.rstrip('/')}/synthetic-coast.tif"
    yield f"Drawing a synthetic coast of {_WIDTH * _HEIGHT / 1e6:.0f} Mpx with {_SHIPS} ships: {path}"
    planted = draw_coast(path)
    yield f"Running: msr-batch run {path} --detector cfar --names ship --scorer msr --out {out}"
    result = msr_batch.run(path, detector="cfar", names="ship", scorer="msr", out=out)
    yield str(result)
    found = np.column_stack(result.detections.select(["x_min", "y_min", "x_max", "y_max"]).columns)
    hit, true = boxes.match(planted, found)
    yield f"It found {hit.sum()} of the {_SHIPS} planted ships, and {(~true).sum()} other things."
    yield f"Open {result.out.rstrip('/')}/report.html, or look at full resolution with: msr-batch view {out}"


def draw_coast(path: str, width: int = _WIDTH, height: int = _HEIGHT, ships: int = _SHIPS) -> np.ndarray:
    """Write a georeferenced scene whose sides are multiples of 2048 px. Gives the box of each ship."""
    location, bounds, rng = storage.absolute(path), Rect(0, 0, width, height), np.random.default_rng(0)
    background, is_land = _coast(bounds, rng)
    hulls, description = _ships(is_land, ships, rng), f"{_DESCRIPTION}: {width} x {height} px, {ships} ships."
    earlier = storage.read_bytes(location) if storage.exists(location) else None
    if earlier is not None and _DESCRIPTION.encode() not in earlier:
        raise OutputError(f"{path} exists and msr-batch did not write it; choose another --out")
    if earlier is None or description.encode() not in earlier:
        storage.write_bytes(location, _geotiff(bounds, background, hulls, description, rng))
    return np.hstack([hulls.min(axis=1), hulls.max(axis=1) + 1])


def _noise(rng: np.random.Generator, size_xy: tuple[int, int], grain: int) -> np.ndarray:
    values = rng.standard_normal((size_xy[1] // grain + 2, size_xy[0] // grain + 2), np.float32)
    return cv2.resize(values, size_xy, interpolation=cv2.INTER_CUBIC)


def _coast(bounds: Rect, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    size_xy = bounds.scale(1 / _COARSE)[2:]
    height = sum(_noise(rng, size_xy, grain) * grain / 2500 for grain in (400, 150, 50, 16))
    height += np.linspace(0.5, -2, size_xy[0], dtype=np.float32)
    sea = np.array([16, 44, 76], np.float32) + np.exp(6 * np.minimum(height, 0))[..., None] * [30, 44, 30]
    fields, grain = (_noise(rng, size_xy, side)[..., None] for side in (60, 5))
    land = [74, 92, 58] + fields * [9, 5, 4] + 2 * grain
    return np.where(height[..., None] > 0, land, sea).astype(np.uint8), height > 0


def _ships(is_land: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The corners of each hull."""
    step = _BERTH // _COARSE
    near_land = cv2.dilate(is_land.astype(np.uint8), np.ones((3 * step, 3 * step), np.uint8))
    open_sea = np.argwhere(near_land[step // 2 :: step, step // 2 :: step] == 0)
    berths = rng.choice(open_sea, count, replace=False)
    centres = (berths @ [1j, 1] + 0.5 + 0.5j) * _BERTH + rng.uniform(-16, 16, (count, 2)) @ [1j, 1]
    outline = np.array([1, 0.6 + 0.24j, -1 + 0.24j, -1 - 0.24j, 0.6 - 0.24j])
    headings = rng.uniform(16, 36, count) * np.exp(2j * np.pi * rng.random(count))
    corners = centres[:, None] + headings[:, None] * outline
    return np.rint(np.stack([corners.real, corners.imag], axis=2)).astype(np.int32)


def _geotiff(
    bounds: Rect, background: np.ndarray, hulls: np.ndarray, description: str, rng: np.random.Generator
) -> bytes:
    grain, content = rng.integers(0, 7, (_TILE, _TILE, 1), np.uint8).repeat(3, axis=2), io.BytesIO()
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "jpeg", "photometric": "ycbcr"}
    place = {"crs": "EPSG:32629", "transform": rasterio.Affine(2, 0, 400_000, 0, -2, 4_300_000)}
    with rasterio.open(content, "w", "GTiff", *bounds[2:], 3, dtype="uint8", **layout, **place) as scene:
        scene.update_tags(TIFFTAG_IMAGEDESCRIPTION=description)
        for tile in bounds.split(_TILE, _TILE):
            pixels = cv2.resize(background[tile.scale(1 / _COARSE).yx], (_TILE, _TILE))
            cv2.fillPoly(pixels, list(hulls - np.array(tile[:2], np.int32)), (214, 212, 204))
            scene.write((pixels + grain).transpose(2, 0, 1), window=Window.from_slices(*tile.yx))
    return content.getvalue()
