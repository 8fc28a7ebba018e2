"""The aircraft and tank models as one detector, from the folder that MODELS names.

msr-batch run region.tif --detector benchmarks/joined.py:both --min-score 0.5 --out OUT
"""

import os
from pathlib import Path

import numpy as np

from msr_batch.config import DetectorOptions
from msr_batch.detectors import find_detector

_MODELS = [
    find_detector(str(Path(os.environ["MODELS"], name)), DetectorOptions()).load()
    for name in ("aircraft.onnx", "tank.onnx")
]


def both(rgb):
    found = (model.detect(rgb[None], 0.1)[0] for model in _MODELS)
    return np.concatenate(
        [np.column_stack([each["box"], each["score"], np.full(len(each), n)]) for n, each in enumerate(found)]
    )


both.labels = ["aircraft", "tank"]
