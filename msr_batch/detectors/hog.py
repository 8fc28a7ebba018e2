"""Histograms of oriented gradients with a linear SVM (Dalal and Triggs): OpenCV's people, or the user's."""

import io

import cv2
import numpy as np

from msr_batch import storage
from msr_batch.config import DetectorOptions
from msr_batch.detectors.opencv import THESIS, as_file, contrib, cpu_only
from msr_batch.detectors.protocol import WindowDetector, input_size
from msr_batch.options import pair

_WINDOW, _STRIDE = (64, 128), (8, 16)
_INSET = (12, 16)  # INRIA's people are 96 px tall in that window, and about 40 px wide


class Hog(WindowDetector):
    """A score is the SVM's margin."""

    min_score, score_range, defaults = 0.0, (-np.inf, np.inf), THESIS

    def __init__(self, name: str, model: bytes | str, options: DetectorOptions) -> None:
        cpu_only(options)
        descriptor, window = contrib("HOGDescriptor"), input_size(options, _WINDOW)
        if min(window) < 16 or window[0] % 8 or window[1] % 8:
            raise ValueError("its window's sides must be multiples of 8 px, from 16")
        usual = (16, 16), (8, 8), (8, 8), 9, 1, -1, 0, 0.2, True  # blocks, cells and the rest
        self._hog = descriptor() if window == _WINDOW else descriptor(window, *usual)
        if model and isinstance(model, str):
            raise ValueError("give the SVM as a .npy, .txt, .xml or .yml file")
        people = descriptor.getDefaultPeopleDetector()
        weights = self._weights(model, storage.suffix(name)) if isinstance(model, bytes) else people
        self.size_xy, self.stride_xy = tuple(self._hog.winSize), pair(options.stride or _STRIDE)
        if weights.size - self._hog.getDescriptorSize() not in (0, 1) or not np.isfinite(weights).all():
            raise ValueError(
                f"its SVM has {weights.size} numbers, and a window of {self.size_xy} px needs "
                f"{self._hog.getDescriptorSize()} finite weights and a bias; --input-size sets the window"
            )
        self._hog.setSVMDetector(weights.astype(np.float32).ravel())
        self.labels = {0: "object" if model else "person"}
        self.inset_xy = _INSET if self.size_xy == _WINDOW else (0, 0)

    def _weights(self, model: bytes, suffix: str) -> np.ndarray:
        if suffix == ".npy":
            return np.load(io.BytesIO(model))
        if suffix not in (".xml", ".yml", ".yaml"):
            return np.array(model.decode("utf-8-sig").replace(",", " ").split(), float)
        with as_file(model, suffix) as path:
            if b"SVMDetector" in model and self._hog.load(path):
                return np.array(self._hog.svmDetector)
            svm = contrib("ml").SVM_load(path)
        if svm.getKernelType() != cv2.ml.SVM_LINEAR:
            raise ValueError("its SVM must be linear")
        bias, factors, _ = svm.getDecisionFunction(0)
        weights = np.append(factors.ravel() @ svm.getSupportVectors(), -bias)
        # OpenCV's classifier is positive for the lower label, and its regression for the higher.
        return weights if svm.getType() in (cv2.ml.SVM_EPS_SVR, cv2.ml.SVM_NU_SVR) else -weights

    def classify(self, pixels: np.ndarray, wanted: np.ndarray, min_score: float) -> np.ndarray:
        # All of them, since OpenCV shares blocks between neighbours. A gradient needs one pixel more.
        across, down = self.stride_xy
        pixels = pixels[: len(pixels) - down + 1, : pixels.shape[1] - across + 1]
        corners, scores = self._hog.detect(pixels, min_score, self.stride_xy, (0, 0))
        places = np.reshape(corners, (-1, 2)) // self.stride_xy - 1
        return np.column_stack([places, np.ravel(scores), np.zeros(len(places))])
