"""Slices a second that one core surveys, decodes and feeds to a detector, start-up aside.

A GPU can go no faster than it is fed. The stand-in for one sleeps 2 ms for each canvas.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import psutil
import rasterio
from measure import print_row

import msr_batch
from msr_batch.config import ClusterOptions
from msr_batch.engine.cluster import connect


def write_scene(path, side):
    rng = np.random.default_rng(0)
    pixels = cv2.resize(rng.integers(40, 200, (side // 16, side // 16, 3), np.uint8), (side, side))
    pixels += rng.integers(0, 16, (side, side, 1), np.uint8)
    place = {"crs": "EPSG:32631", "transform": rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 5_000_000)}
    with rasterio.open(path, "w", "COG", side, side, 3, dtype="uint8", compress="JPEG", **place) as file:
        file.write(pixels.transpose(2, 0, 1))
    return path


def free(rgb):
    return []


def stand_in(rgb):
    time.sleep(0.002)
    return []


def measure(scene, detector, client):
    """The slices, the seconds of each stage, and the worker's seconds of CPU time."""
    before = sum(client.run(time.process_time).values())
    with tempfile.TemporaryDirectory() as out:
        report = msr_batch.run(scene, detector=detector, recall=1, out=out, client=client, quiet=True).report
    used = sum(client.run(time.process_time).values()) - before
    return report["slices"], report["stage_seconds"], used


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", nargs="?", type=Path, help="a JPEG COG; one is drawn by default")
    parser.add_argument("--side", type=int, default=16384, help="of the drawn one, in pixels")
    options = parser.parse_args()
    print_row("Detector", "Threads", "Slices", "A second", "A second of the worker's CPU", "Seconds")
    with tempfile.TemporaryDirectory() as folder:
        scene = options.scene or write_scene(Path(folder, "scene.tif"), options.side)
        for gpus in ([], ["0"]):  # a worker that has a GPU has two threads
            with connect(ClusterOptions(workers=1), None, 1, gpus=gpus) as client:
                if hasattr(os, "sched_setaffinity"):
                    pid, core = *client.run(os.getpid).values(), max(os.sched_getaffinity(0))
                    for thread in psutil.Process(pid).threads():
                        os.sched_setaffinity(thread.id, {core})
                measure(write_scene(Path(folder, "small.tif"), 2048), free, client)  # for its imports
                for detector in (free, stand_in):
                    slices, stages, used = measure(scene, detector, client)
                    stages = {name: round(seconds, 2) for name, seconds in stages.items() if name != "report"}
                    speeds = round(slices / sum(stages.values())), round(slices / used)
                    print_row(detector.__name__, 1 + len(gpus), slices, *speeds, stages)
