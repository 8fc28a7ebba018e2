"""Object-detection models of the `transformers` library, from the Hugging Face hub or a folder."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from msr_batch.config import DetectorOptions
from msr_batch.detections.predictions import from_rows
from msr_batch.detectors.batching import Batching
from msr_batch.detectors.dependencies import file_contents
from msr_batch.detectors.protocol import DEFAULT_SIZE, CanvasDetector, Detector, input_size
from msr_batch.detectors.pytorch import check_device, extra, use_one_core
from msr_batch.errors import DetectorError, explained

_RESHAPING = ("do_resize", "do_pad", "do_center_crop")  # each would move the boxes


def from_name(name: str) -> tuple[Callable[[DetectorOptions], Detector], Any]:
    """What makes the detector, and what tells it from others."""
    if not (folder := Path(name).expanduser()).is_dir():
        return partial(HuggingFaceDetector, name), name
    stamps = [(path.name, path.stat().st_mtime) for path in sorted(folder.iterdir())]
    return partial(HuggingFaceDetector, str(folder.absolute())), (name, stamps)


class HuggingFaceDetector(CanvasDetector):
    min_score, libraries = 0.5, ("torch", "transformers")

    def __init__(self, name: str, options: DetectorOptions) -> None:
        library, self._torch = extra("transformers", "hf"), extra("torch", "hf")
        check_device(options.device)
        library.logging.set_verbosity_error()
        library.logging.disable_progress_bar()
        self._name, self._processor = name, library.AutoImageProcessor.from_pretrained(name)
        self._model = library.AutoModelForObjectDetection.from_pretrained(name).to(options.device).eval()
        self.labels = {int(number): label for number, label in self._model.config.id2label.items()}
        self._as_it_is = {step: False for step in _RESHAPING if getattr(self._processor, step, False)}
        self._batching = Batching(self._detect)
        sizes = (dict(getattr(self._processor, key, None) or {}) for key in ("size", "pad_size"))
        own = ((size["width"], size["height"]) for size in sizes if size.get("width"))
        self.size_xy = input_size(options, next(own, DEFAULT_SIZE))

    def depends_on(self) -> Any:
        if (folder := Path(self._name)).is_dir():
            files = (path for path in folder.rglob("*") if ".git" not in path.relative_to(folder).parts)
            return super().depends_on(), file_contents(files)
        from transformers.utils import cached_file

        with explained(DetectorError, f"cannot find the revision of {self._name}"):
            return super().depends_on(), Path(cached_file(self._name, "config.json")).parent.name

    def detect(self, canvases: np.ndarray, min_score: float) -> list[np.ndarray]:
        return self._batching.detect(canvases, min_score)

    def _detect(self, canvases: np.ndarray, min_score: float) -> list[np.ndarray]:
        use_one_core()
        finish = self._processor.post_process_object_detection
        with explained(DetectorError, f"the model {self._name} failed"), self._torch.inference_mode():
            inputs = self._processor(list(canvases), return_tensors="pt", **self._as_it_is)
            if (size := tuple(inputs["pixel_values"].shape[:-3:-1])) != self.size_xy:
                raise ValueError("its processor insists on {}x{} px; give that as --input-size".format(*size))
            outputs = self._model(**inputs.to(self._model.device))
            self.most_boxes = outputs.logits.shape[1]  # each family has its own name for this
            # Some keep only their best 100 by default.
            limit = {"top_k": self.most_boxes} if "top_k" in inspect.signature(finish).parameters else {}
            sizes = [self.size_xy[::-1]] * len(canvases)
            results = finish(outputs, threshold=min_score, target_sizes=sizes, **limit)
        columns = ([each[name].cpu().numpy() for name in ("boxes", "scores", "labels")] for each in results)
        return [from_rows(np.column_stack(each)) for each in columns]
