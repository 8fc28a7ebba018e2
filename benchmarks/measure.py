"""Time a whole process, watch its memory, and mark its boxes."""

import json
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow.parquet as pq


class Cost(NamedTuple):
    seconds: float
    memory: int  # the peak of the sum over all its processes
    largest: int  # the peak of any one


def timed(command, env=None):
    memory = largest = 0
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = psutil.Popen([str(part) for part in command], stdout=log, stderr=subprocess.STDOUT, env=env)
        while True:
            with suppress(psutil.TimeoutExpired):
                status = process.wait(0.25)
                break
            with suppress(psutil.NoSuchProcess):
                sizes = [each.memory_info().rss for each in (process, *process.children(recursive=True))]
                memory, largest = max(memory, sum(sizes)), max(largest, *sizes)
        seconds = time.perf_counter() - started
        if status:
            log.seek(0)
            raise SystemExit(f"{command} failed:\n{log.read()}")
    return Cost(seconds, memory, largest)


def read_labels(path):
    """Corner boxes from a COCO file of one image."""
    boxes = np.array([entry["bbox"] for entry in json.loads(Path(path).read_text())["annotations"]], float)
    boxes[:, 2:] += boxes[:, :2]
    return boxes


def read_output(out):
    """The boxes and the report of a run."""
    table = pq.read_table(Path(out) / "detections.parquet", columns=["x_min", "y_min", "x_max", "y_max"])
    return np.column_stack(table.columns), json.loads((Path(out) / "report.json").read_text())
