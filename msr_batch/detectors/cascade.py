"""Viola-Jones cascades: OpenCV's, or the user's XML."""

import threading
from pathlib import Path

import cv2
import numpy as np

from msr_batch import storage
from msr_batch.config import DetectorOptions
from msr_batch.detections.boxes import best_per_key
from msr_batch.detectors.opencv import THESIS, as_file, contrib, cpu_only
from msr_batch.detectors.protocol import WindowDetector, input_size
from msr_batch.options import pair

_PEOPLE, _WINDOW, _STRIDE = "fullbody", (56, 112), (8, 16)
_INSET = (0.16, 0.08)  # of the people cascade's window
_STEP = 2  # OpenCV's, in pixels of the cascade's own window


class Cascade(WindowDetector):
    """A window passes if the cascade accepts it within a stride."""

    min_score, defaults = 0.0, THESIS

    def __init__(self, name: str, model: bytes | str, options: DetectorOptions) -> None:
        cpu_only(options)
        self._cascade, people = contrib("CascadeClassifier")(), model in ("", _PEOPLE)
        label = "person" if people else storage.name_of(name.removeprefix("cascade:")).stem
        content = model if isinstance(model, bytes) else _bundled(model or _PEOPLE)
        with as_file(content, ".xml") as path:
            if b"stages" not in content or not self._cascade.load(path):
                raise ValueError("it is not a cascade; give an SVM as hog:FILE")
        self._own, self._lock = tuple(self._cascade.getOriginalWindowSize()), threading.Lock()
        self.size_xy = input_size(options, _WINDOW if people else self._own)
        self._factor = self.size_xy[0] // self._own[0]
        if self.size_xy != tuple(self._factor * side for side in self._own):
            raise ValueError("its window must be a whole multiple of {}x{} px".format(*self._own))
        step = _STEP * self._factor
        self.stride_xy = pair(options.stride or (_STRIDE if people and step == 8 else 2 * step))
        if self.stride_xy[0] % step or self.stride_xy[1] % step:
            raise ValueError(f"its stride must be a multiple of {step} px")
        self.labels = {0: label.removeprefix("haarcascade_")}
        if people:
            self.inset_xy = _INSET[0] * self.size_xy[0], _INSET[1] * self.size_xy[1]

    def classify(self, pixels: np.ndarray, wanted: np.ndarray, min_score: float) -> np.ndarray:
        grey = cv2.cvtColor(pixels[self.stride_xy[1] :, self.stride_xy[0] :], cv2.COLOR_RGB2GRAY)
        grey = cv2.resize(grey, None, fx=1 / self._factor, fy=1 / self._factor, interpolation=cv2.INTER_AREA)
        with self._lock:  # it keeps the image in itself
            hits, _, sums = self._cascade.detectMultiScale3(
                grey, 2, minNeighbors=0, minSize=self._own, maxSize=self._own, outputRejectLevels=True
            )
        places = np.reshape(hits, (-1, 4))[:, :2].astype(int) * self._factor // self.stride_xy
        scores = 1 / (1 + np.exp(-np.ravel(sums)))
        rows = np.column_stack([places, scores, np.zeros(len(places))])
        return rows[best_per_key(places @ [1, 2**20], scores) & (scores >= min_score)]


def _bundled(name: str) -> bytes:
    paths = Path(contrib("data").haarcascades).glob("*.xml")
    files = {path.stem.removeprefix("haarcascade_"): path for path in paths}
    if name not in files:
        raise ValueError(f"OpenCV's cascades here are {', '.join(sorted(files)) or 'missing'}")
    return files[name].read_bytes()
