"""Time a whole process, watch its memory, and mark its boxes."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow.parquet as pq

from msr_batch.detections.boxes import match


class Cost(NamedTuple):
    seconds: float
    memory: int  # the peak of the sum over all its processes
    largest: int  # the peak of any one
    own: int  # the peak of the first


def timed(command, env=None):
    memory = largest = own = 0
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = psutil.Popen([str(part) for part in command], stdout=log, stderr=subprocess.STDOUT, env=env)
        while True:
            with suppress(psutil.TimeoutExpired):
                status = process.wait(0.25)
                break
            with suppress(psutil.NoSuchProcess):
                sizes = [each.memory_info().rss for each in (process, *process.children(recursive=True))]
                memory, largest, own = max(memory, sum(sizes)), max(largest, *sizes), max(own, sizes[0])
        seconds = time.perf_counter() - started
        if status:
            log.seek(0)
            raise SystemExit(f"{command} failed:\n{log.read()}")
    return Cost(seconds, memory, largest, own)


def read_labels(path):
    """Corner boxes from a COCO file of one image."""
    boxes = np.array([entry["bbox"] for entry in json.loads(Path(path).read_text())["annotations"]], float)
    boxes[:, 2:] += boxes[:, :2]
    return boxes


def read_output(out, label=None):
    """The boxes and the report of a run."""
    columns, only = ["x_min", "y_min", "x_max", "y_max"], [("label", "=", label)] if label else None
    table = pq.read_table(Path(out) / "detections.parquet", columns=columns, filters=only)
    return np.column_stack(table.columns), json.loads((Path(out) / "report.json").read_text())


def command(*arguments):
    return [sys.executable, "-m", "msr_batch", *arguments]


def stopwatch(action):
    started = time.perf_counter()
    result = action()
    return time.perf_counter() - started, result


def print_row(*cells):
    print(
        "|",
        " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def run_parts(parts, description, *arguments):
    """A command line that runs some of these functions, each with its options and a new folder."""
    parser = argparse.ArgumentParser(description=description)
    for name in arguments:
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", nargs="+", choices=[part.__name__ for part in parts])
    options = parser.parse_args()
    for part in parts:
        if not options.only or part.__name__ in options.only:
            print(f"\n{part.__name__}: {part.__doc__}")
            with tempfile.TemporaryDirectory() as folder:
                part(options, Path(folder))


def loss(exhaustive, run, min_score):
    """Shares of the exhaustive run's boxes: those lost, and the excess of gained over unmatched ones.

    A box is weak if its odds are under three times the threshold's. Weak ones count only on balance.
    """
    tables = [pq.read_table(Path(out) / "detections.parquet").to_pandas() for out in (exhaustive, run)]
    kinds = [table["source"] + table["label"] for table in tables]
    names = np.union1d(*kinds)
    corners = [table[["x_min", "y_min", "x_max", "y_max"]].to_numpy() for table in tables]
    lost, gained = (~each for each in match(*corners, *(np.searchsorted(names, each) for each in kinds)))
    was_weak, is_weak = (table["score"].to_numpy() < 3 * min_score / (1 + 2 * min_score) for table in tables)
    net = (lost & ~was_weak).sum() + max((lost & was_weak).sum() - (gained & is_weak).sum(), 0)
    return net / len(lost), (gained.sum() - lost.sum()) / len(lost)
