"""The time and peak memory of `msr-batch export`, for a result of many boxes on one blank scene."""

import argparse
import json
import shutil
import tempfile
from math import ceil, sqrt
from pathlib import Path

import numpy as np
import rasterio
from measure import command, print_row, timed

import msr_batch
from msr_batch.detections.parquet import write_detections
from msr_batch.detections.sightings import DETECTION
from msr_batch.output_folder.names import EXPORTS
from msr_batch.outputs.reopening import RunScenes

PITCH, LABELS = 20, {0: "car", 1: "truck"}


def nothing(rgb):
    return []


def make_result(folder, count):
    """A real run on a corner of the scene, whose detections are then replaced."""
    columns, scene, out = ceil(sqrt(count)), folder / "scene.tif", folder / "out"
    size = {"width": columns * PITCH, "height": columns * PITCH, "count": 3, "dtype": "uint8"}
    place = {"crs": "EPSG:32631", "transform": rasterio.Affine(0.3, 0, 500_000, 0, -0.3, 5_000_000)}
    rasterio.open(scene, "w", driver="GTiff", tiled=True, sparse_ok=True, **size, **place).close()
    settings = {"names": list(LABELS.values()), "aoi": "0,0,640,640,px", "nodata": "none", "recall": 1}
    result = msr_batch.run(scene, detector=nothing, out=out, quiet=True, **settings)

    rng, found = np.random.default_rng(0), np.zeros(count, DETECTION)
    corners = np.column_stack(np.divmod(np.arange(count), columns)[::-1]) * PITCH + rng.random((count, 2))
    found["box"] = np.hstack([corners, corners + rng.uniform(8, 18, (count, 2))])
    found["score"], found["label"], found["turned"] = rng.random(count), rng.integers(2, size=count), np.nan
    write_detections(f"{out}/detections.parquet", found, [RunScenes(result).open(0)], LABELS)
    (out / "report.json").write_text(json.dumps(result.report | {"detections": count}))
    return out


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--boxes", type=int, default=5_000_000)
    parser.add_argument("--formats", nargs="+", choices=list(EXPORTS), default=list(EXPORTS))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        out = make_result(Path(folder), options.boxes)
        print_row("Format", "Seconds", "Peak MB")
        for name in options.formats:
            cost = timed(command("export", out, "--format", name))
            print_row(name, round(cost.seconds), cost.memory // 10**6)
            shutil.rmtree(path) if (path := out / EXPORTS[name]).is_dir() else path.unlink()


if __name__ == "__main__":
    main()
