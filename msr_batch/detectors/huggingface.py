"""Object-detection models of the `transformers` library, from the Hugging Face hub or a folder."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from msr_batch.config import DetectorOptions
from msr_batch.detectors.protocol import DEFAULT_SIZE, CanvasDetector, Detector, input_size
from msr_batch.detectors.pytorch import check_device, extra, use_one_core
from msr_batch.errors import DetectorError, explained


def from_name(name: str) -> tuple[Callable[[DetectorOptions], Detector], Any]:
    """What makes the detector, and what its answers depend on."""
    if not (folder := Path(name).expanduser()).is_dir():
        return partial(HuggingFaceDetector, name), name
    stamps = [(path.name, path.stat().st_mtime) for path in sorted(folder.iterdir())]
    return partial(HuggingFaceDetector, str(folder.absolute())), (name, stamps)


class HuggingFaceDetector(CanvasDetector):
    min_score = 0.5

    def __init__(self, name: str, options: DetectorOptions) -> None:
        library, self._torch = extra("transformers", "hf"), extra("torch", "hf")
        check_device(options.device)
        library.logging.set_verbosity_error()
        library.logging.disable_progress_bar()
        self._name, self._processor = name, library.AutoImageProcessor.from_pretrained(name)
        self._model = library.AutoModelForObjectDetection.from_pretrained(name).to(options.device).eval()
        config, size = self._model.config, dict(self._processor.size)
        self.labels = {int(number): label for number, label in config.id2label.items()}
        self.most_boxes = getattr(config, "num_queries", None)
        # Some post-processors keep only their best 100 by default.
        takes = inspect.signature(self._processor.post_process_object_detection).parameters
        self._limit = {"top_k": self.most_boxes} if "top_k" in takes and self.most_boxes else {}
        self.size_xy = input_size(
            options, (size.get("width") or DEFAULT_SIZE, size.get("height") or DEFAULT_SIZE)
        )

    def detect(self, canvases: np.ndarray, min_score: float) -> list[np.ndarray]:
        use_one_core()
        with explained(DetectorError, f"the model {self._name} failed"), self._torch.inference_mode():
            inputs = self._processor(list(canvases), do_resize=False, return_tensors="pt")
            outputs = self._model(**inputs.to(self._model.device))
            results = self._processor.post_process_object_detection(
                outputs, threshold=min_score, target_sizes=[self.size_xy[::-1]] * len(canvases), **self._limit
            )
        columns = ("boxes", "scores", "labels")
        return [
            np.column_stack([result[name].cpu().numpy() for name in columns]).astype(float)
            for result in results
        ]
