"""The tasks that look into a model: find what it costs, and make a fast copy of it."""

import time
import timeit
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from msr_batch.crops.canvas import paint
from msr_batch.crops.packing import pack
from msr_batch.detectors.protocol import CanvasDetector
from msr_batch.engine.records import Record
from msr_batch.stages.detecting import DetectorCall, read_crops
from msr_batch.stages.workspace import Workspace


def measure_cost(
    workspace: Workspace, search: Callable[..., Record], work: Any, call: DetectorCall, slices: float
) -> Record:
    """Milliseconds for a slice. A time is rounded to a power of two, so that most runs agree on it."""
    if counted := workspace.detector.counted_ms():
        return {"ms": np.array(round(counted, 1))}
    times = list[float]()
    while len(times) < 2 or (len(times) < 4 and sum(times[1:]) < 0.5):  # the first calls are slow
        started = time.perf_counter()
        search(workspace, work, call)
        times.append(time.perf_counter() - started)
    return {"ms": np.exp2(np.round(np.log2(max(1000 * min(times) / slices, 0.5))))}


def make_copy(
    workspace: Workspace, slices: np.ndarray, call: DetectorCall, precision: str, known: list | None
) -> Record:
    """Calibrated on these slices, unless its ranges are `known`. Its `gain` is 0 if it cannot be made."""
    exact, recipe = workspace.detector, workspace.job.recipe
    assert isinstance(exact, CanvasDetector) and recipe
    if precision != "float16" and not find_spec("openvino"):  # it is installed only where it helps
        return {"gain": np.array(0)}
    patches = read_crops(workspace, slices)
    canvases = np.empty((len(slices), *exact.size_xy[::-1], patches[0].pixels.shape[2]), call.dtype)
    for canvas, placed, patch in zip(canvases, pack(slices, exact.size_xy), patches, strict=True):
        paint(canvas, placed, [patch])

    batch = canvases[np.arange(call.batch_size) % len(canvases)]
    clock = time.thread_time if exact.device == "cpu" else time.perf_counter

    def gain_of(copy: CanvasDetector) -> np.ndarray:
        slow, quick = (
            min(
                timeit.repeat(
                    partial(each.detect, batch, call.lowest_score), timer=clock, repeat=tries, number=1
                )
            )
            for each, tries in ((exact, 2), (copy, 3))
        )
        return np.array(slow / max(quick, 1e-6))

    try:
        if precision == "float16":
            return {"gain": gain_of(exact.in_float16()), "ranges": np.empty(0)}
        from msr_batch.detectors import low_precision

        model, ranges = recipe.copied(exact, exported := exact.exported()), None
        if precision == "int8":
            ranges = known or low_precision.calibrate(model.model, list(map(model.inputs_for, canvases)))
        elif not low_precision.has_bfloat16():
            return {"gain": np.array(0)}
        gain = gain_of(model.fast_copy(exact.size_xy, ranges))
    except Exception:  # whatever OpenVINO, the exporter or the GPU cannot do, the exact model still can
        return {"gain": np.array(0)}
    return {
        "gain": gain,
        "ranges": np.array(ranges or []),
        "_exported": np.frombuffer(exported, np.uint8),
    }
