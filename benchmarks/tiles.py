"""A scene against the same pixels in tiles of 1,000 px, and `plan` on 10,000 tiles."""

import numpy as np
import pyarrow.parquet as pq
import rasterio
from features import cut, write
from measure import command, print_row, read_output, run_parts, timed


def same(options, folder):
    """Both without loss: the default run's seconds, and whether `--recall 1` gives the same boxes."""
    with rasterio.open(options.scene) as file:
        pixels = file.read().transpose(1, 2, 0)
    layout = {"compress": "zstd", "zstd_level": 1}
    forms = (
        write(folder / "whole.tif", pixels, tiled=True, **layout),
        cut(pixels, folder / "tiles", 1000, **layout),
    )
    del pixels
    found = []
    for form in forms:
        run = command("run", form, "--detector", options.model, "--min-score", 0.5)
        print_row(form.name, "default", timed([*run, "--out", folder / f"default-{form.stem}"]).seconds)
        timed([*run, "--recall", 1, "--out", out := folder / f"all-{form.stem}"])
        boxes, report = read_output(out)
        offsets = [each["offset"] * 2 for each in report["scenes"]]
        names = {each["source"]: number for number, each in enumerate(report["scenes"])}
        sources = pq.read_table(out / "detections.parquet", columns=["source"])["source"].to_pylist()
        found.append(sorted((boxes + np.array(offsets)[[names[name] for name in sources]]).round(3).tolist()))
    print_row(*map(len, found), "the same" if found[0] == found[1] else "NOT the same")


def planned(options, folder):
    """10,000 tiles of 64 px."""
    tiles = cut(np.full((6400, 6400, 3), 90, np.uint8), folder / "tiles", 64, blockxsize=64, blockysize=64)
    print_row("plan", timed(command("plan", tiles, "--detector", options.model)).seconds)


if __name__ == "__main__":
    run_parts([same, planned], __doc__, "scene", "model")
