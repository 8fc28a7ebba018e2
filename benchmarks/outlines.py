"""The time and memory of outlines beside those of their boxes, with a detector that costs next to nothing."""

import argparse
import resource
import tempfile
import warnings
from pathlib import Path

import cv2
import numpy as np
import pyarrow.parquet as pq
import rasterio
from measure import command, print_row, timed
from mosaics import write_vrt

from msr_batch.grid import Rect

_DETECTORS = Path(__file__).absolute().with_name("cheap_masks.py")
_TILE, _CELL = 4000, 100  # one object in each cell is 100,000 on 1 Gpx


def write_scene(folder, side):
    """Discs, rings and L-shapes of 16 to 64 px on dull ground. Gives the scene and how many there are."""
    rng, tile = np.random.default_rng(0), min(_TILE, side)
    pixels = cv2.resize(rng.integers(60, 100, (tile // 64, tile // 64, 3), np.uint8), (tile, tile))
    for corner in np.mgrid[0:tile:_CELL, 0:tile:_CELL].reshape(2, -1).T:
        radius, kind = int(rng.integers(8, 33)), rng.integers(3)
        centre = corner + rng.integers(radius + 3, _CELL - radius - 3, 2)
        if kind < 2:
            cv2.circle(
                pixels, centre, radius * 3 // 4 if kind else radius, (250,) * 3, radius // 2 if kind else -1
            )
        else:
            turned = np.array([0, 2, 2 + 1j, 1 + 1j, 1 + 2j, 2j]) - 1 - 1j
            turned *= 0.7 * radius * np.exp(1j * rng.uniform(0, 2 * np.pi))
            cv2.fillPoly(pixels, [(np.c_[turned.real, turned.imag] + centre).astype(np.int32)], (250,) * 3)
    profile = {
        "driver": "COG",
        "compress": "zstd",
        "width": tile,
        "height": tile,
        "count": 3,
        "dtype": "uint8",
    }
    place = {"crs": "EPSG:32631", "transform": rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 5_000_000)}
    with rasterio.open(folder / "tile.tif", "w", **profile, **place) as file:
        file.write(pixels.transpose(2, 0, 1))
    side = side // tile * tile
    parts = [(str(folder / "tile.tif"), rect) for rect in Rect(0, 0, side, side).split(tile, tile)]
    scene = write_vrt(folder / "scene.vrt", side, side, parts, 3, "2 4 8")
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open(scene, "r+") as file,
    ):  # that it has no place yet
        file.crs, file.transform = place.values()
    return scene, (side // _CELL) ** 2


def _cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to msr-batch run.")
    parser.add_argument("--side", type=int, default=32_000, help="of the scene, in pixels")
    parser.add_argument("--recall", default="1")
    options, others = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        scene, planted = write_scene(Path(folder), options.side)
        print_row("Detector", "Planted", "Found", "Seconds", "CPU seconds", "GB, largest process", "Time")
        costs = []
        for name in ("boxes", "outlines"):
            out, before = Path(folder) / name, _cpu_seconds()
            way = "--detector", f"{_DETECTORS}:{name}", "--recall", options.recall, *others
            costs.append(cost := timed(command("run", scene, *way, "--out", out)))
            found, cpu = pq.read_metadata(out / "detections.parquet").num_rows, _cpu_seconds() - before
            print_row(
                name, planted, found, cost.seconds, cpu, cost.largest / 1e9, cost.seconds / costs[0].seconds
            )


if __name__ == "__main__":
    main()
