"""The default run against --recall 1, whole process, over sizes, densities and detector costs.

The scenes are drawn, and the detector finds red squares and then sleeps for the rest of its cost.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import rasterio
from measure import command, loss, print_row, timed
from rasterio.windows import Window

PART, CELL = 2048, 32


def find(rgb):
    """Green squares are too faint for any scorer. MS is its cost."""
    due = time.perf_counter() + float(os.environ["MS"]) / 1000
    marked = cv2.bitwise_or(
        cv2.inRange(rgb, (200, 0, 0), (255, 60, 60)), cv2.inRange(rgb, (100, 101, 100), (100, 101, 100))
    )
    rects = map(cv2.boundingRect, cv2.findContours(marked, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
    found = [(x, y, x + width, y + height, 0.9, 0) for x, y, width, height in rects if width * height > 20]
    time.sleep(max(due - time.perf_counter(), 0))
    return found


def draw(path, side, density, faint):
    """With `density` squares to a slice, of which the share `faint` makes a search give up late."""
    rng, layout = (
        np.random.default_rng(0),
        {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "zstd"},
    )
    place = {"crs": "EPSG:32631", "transform": rasterio.Affine(1, 0, 500_000, 0, -1, 5_000_000)}
    with rasterio.open(
        path, "w", "GTiff", side, side, 3, dtype="uint8", zstd_level=1, **layout, **place
    ) as scene:
        for x, y in np.ndindex(side // PART, side // PART):
            grey = np.kron(rng.integers(96, 104, (PART // 256,) * 2, np.uint8), np.ones((256, 256), np.uint8))
            pixels = np.stack([grey] * 3)
            for cell in rng.choice((PART // CELL) ** 2, rng.poisson(16 * density), replace=False):
                top, left = np.multiply(divmod(cell, PART // CELL), CELL) + rng.integers(0, 12, 2)
                colour = (100, 101, 100) if rng.random() < faint else (240, 20, 20)
                pixels[:, top : top + 16, left : left + 16] = np.reshape(colour, (3, 1, 1))
            scene.write(pixels, window=Window(x * PART, y * PART, PART, PART))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "jobs", nargs="+", metavar="SIDE,DENSITY,MS[,FAINT]", help="SIDE is a multiple of 2048"
    )
    print_row("Mpx", "objects a slice", "ms", "faint", "--recall 1", "default", "ratio", "lost", "plan")
    for job in parser.parse_args().jobs:
        side, density, ms, faint, *_ = *map(float, job.split(",")), 0
        with tempfile.TemporaryDirectory() as folder:
            draw(scene := Path(folder, "scene.tif"), int(side), density, faint)
            outs, env = (Path(folder, "all"), Path(folder, "default")), os.environ | {"MS": str(ms)}
            every, default = (
                timed(
                    command("run", scene, "--detector", f"{__file__}:find", "--out", out, *flags), env
                ).seconds
                for out, flags in zip(outs, (["--recall", 1], []), strict=True)
            )
            report = json.loads((outs[1] / "report.json").read_text())
            plan = "skips" if report["plan"]["skips"] else "thin" if report["plan"]["thin"] else "every slice"
            lost = f"{loss(*outs, 0)[0]:.2%}" if report["detections"] else ""
            print_row(
                round(side**2 / 1e6), density, round(ms), faint, every, default, default / every, lost, plan
            )


if __name__ == "__main__":
    main()
