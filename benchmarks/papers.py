"""The papers' timings. `msr-batch evaluate` makes their other figures."""

import sys
from pathlib import Path

import cv2
import numpy as np
from measure import command, print_row, read_output, run_parts, stopwatch, timed

from msr_batch.grid import Rect
from msr_batch.scorers.saliency_method import METHODS

_DENSE = """
import sys, cv2
hog = cv2.HOGDescriptor((64, 128), (16, 16), (8, 8), (8, 8), 9, 1, -1, 0, 0.2, True, 1000)
hog.setSVMDetector(cv2.HOGDescriptor.getDefaultPeopleDetector())
hog.detectMultiScale(cv2.imread(sys.argv[1]), winStride=(8, 16), padding=(0, 0), scale=1 / 0.96)
"""
_HOG, _WEIGHTS = cv2.HOGDescriptor(), cv2.HOGDescriptor.getDefaultPeopleDetector().ravel()


def one_window(rgb):
    """HOG and the SVM with no work shared between windows, as in the thesis."""
    return _HOG.compute(rgb).ravel() @ _WEIGHTS[:-1] + _WEIGHTS[-1]


def photos(options):
    return sorted((options.data / "people/images").iterdir())


def selecting(budget):
    return ["--scorer", "msr", "--budget", budget, "--no-audit"] if budget < 1 else ["--recall", 1]


def dense(options, folder):
    """Seconds for hog on a mosaic of 105 Mpx, beside OpenCV's detectMultiScale."""
    mosaic, paths = np.empty((10_240, 10_240, 3), np.uint8), photos(options)
    for number, rect in enumerate(Rect(0, 0, 10_240, 10_240).split(1024, 768)):
        mosaic[rect.yx] = cv2.resize(cv2.imread(str(paths[number % len(paths)])), (1024, 768))[: rect.height]
    cv2.imwrite(str(scene := folder / "mosaic.jpg"), mosaic)
    cost = timed([sys.executable, "-c", _DENSE, scene])
    print_row("OpenCV", cost.seconds, f"{cost.memory / 1e9:.1f} GB")
    cost = timed(command("run", scene, "--detector", "hog", *selecting(0.2), "--out", folder / "out"))
    print_row(
        "20% WSR",
        cost.seconds,
        f"{cost.memory / 1e9:.1f} GB",
        read_output(folder / "out")[1]["stage_seconds"],
    )


def per_window(options, folder):
    """Table 5.3: a per-window classifier on 8 photos. The stages' seconds leave out the start."""
    detector = [
        "--detector",
        f"{Path(__file__)}:one_window",
        "--input-size",
        "64x128",
        "--stride",
        "8x16",
        "--min-score",
        0,
    ]
    thesis = ["--octaves", 1000, "--octave-step", 0.96, "--beta", 0.15, "--contrast", "clahe+he"]
    for budget in (1, 0.3, 0.2):
        out = folder / str(budget)
        cost = timed(
            command("run", *photos(options)[::12], *detector, *thesis, *selecting(budget), "--out", out)
        )
        stages = read_output(out)[1]["stage_seconds"]
        counted = ("detecting", "saliency", "planning") if budget < 1 else ("detecting",)
        print_row(f"{budget:.0%}", cost.seconds, sum(stages[stage] for stage in counted))


def residual(options, folder):
    """Microseconds for the spectral residual of one image, on one core, beside cv2.saliency's."""
    cv2.setNumThreads(1)
    for side in (64, 256):
        image, bounds = cv2.resize(cv2.imread(str(photos(options)[0])), (side, side)), Rect(0, 0, side, side)
        theirs = cv2.saliency.StaticSaliencySpectralResidual_create()
        theirs.setImageWidth(side)
        theirs.setImageHeight(side)
        calls = (theirs.computeSaliency, image), (METHODS["msr"].saliency, image, None, bounds, bounds)
        times = ([stopwatch(lambda call=call: call[0](*call[1:]))[0] for _ in range(300)] for call in calls)
        print_row(side, *(round(1e6 * np.median(each)) for each in times))


if __name__ == "__main__":
    run_parts([dense, per_window, residual], __doc__, "data")
