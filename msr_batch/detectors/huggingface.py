"""Models of the `transformers` library, from the Hugging Face hub or a folder."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from msr_batch.config import DetectorOptions
from msr_batch.detections import boxes, predictions
from msr_batch.detectors import masks
from msr_batch.detectors.batching import Batching
from msr_batch.detectors.dependencies import file_contents
from msr_batch.detectors.protocol import DEFAULT_SIZE, CanvasDetector, Detector, input_size, numbered
from msr_batch.detectors.pytorch import choose_device, extra, use_one_core
from msr_batch.errors import DetectorError, explained

_RESHAPING = ("do_resize", "do_pad", "do_center_crop")  # each would move the boxes
_ZERO_SHOT = {"owlvit": 0.1, "owlv2": 0.1, "grounding-dino": 0.25, "mm-grounding-dino": 0.25}  # usual scores
_INSTANCES = ("detr", "rf_detr", "maskformer", "mask2former")


def from_name(name: str) -> tuple[Callable[[DetectorOptions], Detector], Any]:
    """What makes the detector, and what tells it from others."""
    if not (folder := Path(name).expanduser()).is_dir():
        return partial(_load, name), name
    stamps = [(path.name, path.stat().st_mtime) for path in sorted(folder.iterdir())]
    return partial(_load, str(folder.absolute())), (name, stamps)


def _load(name: str, options: DetectorOptions) -> Detector:
    library, _ = extra("transformers", "hf"), extra("torch", "hf")
    library.logging.set_verbosity_error()
    library.logging.disable_progress_bar()
    config = library.AutoConfig.from_pretrained(name)
    [architecture, *_] = config.architectures or [""]
    if config.model_type in _ZERO_SHOT:
        if not options.names:
            raise ValueError("it finds what you name; give --names, such as --names 'airplane,storage tank'")
        return _ZeroShot(name, library.AutoModelForZeroShotObjectDetection, library.AutoProcessor, options)
    if not architecture.endswith("Segmentation"):
        return _Boxes(name, library.AutoModelForObjectDetection, library.AutoImageProcessor, options)
    if config.model_type not in _INSTANCES:
        raise ValueError(
            f"{architecture} is not among the models whose instances can be read, which are DETR, RF-DETR, "
            "MaskFormer and Mask2Former; wrap it in a function"
        )
    return _Instances(name, getattr(library, architecture), library.AutoImageProcessor, options)


class _Boxes(CanvasDetector):
    min_score, libraries = 0.5, ("torch", "transformers")

    def __init__(self, name: str, model: Any, processor: Any, options: DetectorOptions) -> None:
        self._name, self.device = name, choose_device(options.device)
        self._processor = processor.from_pretrained(name)
        self._model = model.from_pretrained(name).float().to(self.device).eval()
        self.labels = numbered(self._model.config.id2label)
        of_images = getattr(self._processor, "image_processor", self._processor)
        self._as_it_is = {step: False for step in _RESHAPING if getattr(of_images, step, False)}
        self._batching = Batching(self._detect)
        sizes = (dict(getattr(of_images, key, None) or {}) for key in ("size", "pad_size"))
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
        import torch

        use_one_core()
        with explained(DetectorError, f"the model {self._name} failed"), torch.inference_mode():
            inputs = self._inputs(list(canvases))
            if (size := tuple(inputs["pixel_values"].shape[:-3:-1])) != self.size_xy:
                raise ValueError("its processor insists on {}x{} px; give that as --input-size".format(*size))
            return self._found(self._model(**inputs.to(self._model.device)), min_score)

    def _inputs(self, images: list[np.ndarray], **more: Any) -> Any:
        return self._processor(images=images, return_tensors="pt", **self._as_it_is, **more)

    def _found(self, outputs: Any, min_score: float) -> list[np.ndarray]:
        finish = self._processor.post_process_object_detection
        self.most_boxes = outputs.logits.shape[1]  # each family has its own name for this
        # Some keep only their best 100 by default.
        limit = {"top_k": self.most_boxes} if "top_k" in inspect.signature(finish).parameters else {}
        sizes = [self.size_xy[::-1]] * len(outputs.logits)
        results = finish(outputs, threshold=min_score, target_sizes=sizes, **limit)
        columns = ([each[name].cpu().numpy() for name in ("boxes", "scores", "labels")] for each in results)
        return [predictions.from_rows(np.column_stack(each)) for each in columns]

    def _best_classes(self, shares: Any, scores: Any) -> np.ndarray:
        """A prediction for each query, from its centre and size in shares of the input, and its scores."""
        self.most_boxes, scores = len(scores), scores.cpu().numpy()
        corners = boxes.from_centres(shares.cpu().numpy() * np.tile(self.size_xy, 2))
        return predictions.from_rows(np.column_stack([corners, scores.max(axis=1), scores.argmax(axis=1)]))


class _Instances(_Boxes):
    """The library would enlarge every query's mask to the whole input, and paint them over each other."""

    def _found(self, outputs: Any, min_score: float) -> list[np.ndarray]:
        if "pred_masks" not in outputs:
            pairs = zip(outputs.class_queries_logits, outputs.masks_queries_logits, strict=True)
            return [self._of_masks_alone(*pair, min_score) for pair in pairs]
        is_exclusive = self._model.config.model_type == "detr"  # whose last class is no object
        scores = outputs.logits.softmax(-1)[..., :-1] if is_exclusive else outputs.logits.sigmoid()
        answers = []
        for *query, grids in zip(outputs.pred_boxes, scores, outputs.pred_masks, strict=True):
            found = self._best_classes(*query)
            found = found[kept := np.flatnonzero(found["score"] >= min_score)]
            masks.from_logits(found, grids[kept].cpu().numpy(), self.size_xy)
            answers.append(found)
        return answers

    def _of_masks_alone(self, logits: Any, grids: Any, min_score: float) -> np.ndarray:
        """As in MaskFormer, a score is the class's times the mask's mean probability."""
        self.most_boxes, inside = len(logits), grids > 0
        scores, labels = logits.softmax(-1)[:, :-1].max(-1)
        scores = scores * (grids.sigmoid() * inside).sum((1, 2)) / inside.sum((1, 2)).clamp(min=1)
        scores, labels, grids = (each[scores >= min_score].cpu().numpy() for each in (scores, labels, grids))
        return masks.boxed(scores, labels, grids, self.size_xy)


class _ZeroShot(_Boxes):
    """Its classes are the user's names, which it takes as prompts."""

    def __init__(self, name: str, model: Any, processor: Any, options: DetectorOptions) -> None:
        super().__init__(name, model, processor, options)
        config, self._iou = self._model.config, options.merge_iou
        self.min_score, self._prompts = _ZERO_SHOT[config.model_type], list(options.names or ())
        self.labels = numbered(self._prompts)
        if config.model_type.startswith("owl"):
            self._as_it_is.pop("do_resize", None)  # OWLv2's processor fails without; the size is its own
            self._text, self._tokens = self._prompts, self._check_owl(config)
        else:
            self._text, self._tokens = self._sentence(config)

    def _check_owl(self, config: Any) -> list[list[int]]:
        """It scores each prompt as a whole."""
        if self.size_xy != ((side := config.vision_config.image_size), side):
            raise ValueError(f"its input is fixed at {side} px, so --input-size cannot differ; see --zoom")
        for prompt in self._prompts:
            if len(self._processor.tokenizer(prompt).input_ids) > config.text_config.max_position_embeddings:
                raise ValueError(f"--names: '{prompt}' is too long for it")
        return [[number] for number in range(len(self._prompts))]

    def _sentence(self, config: Any) -> tuple[Any, list[list[int]]]:
        """Grounding DINO scores each token of one sentence. Gives that, and the tokens of each prompt."""
        phrases = [f"{prompt.lower().replace('.', ' ')}. " for prompt in self._prompts]
        encoded = self._processor.tokenizer(sentence := "".join(phrases).strip(), return_offsets_mapping=True)
        if len(encoded.input_ids) > config.max_text_len:
            raise ValueError(f"--names: it reads only {config.max_text_len} tokens; give fewer names")
        ends, spans = np.cumsum([0, *map(len, phrases)]), np.array(encoded.offset_mapping)
        inside = (spans[:, 0] >= ends[:-1, None]) & (spans[:, 1] <= ends[1:, None] - 2) & (spans[:, 1] > 0)
        return sentence, [np.flatnonzero(each).tolist() for each in inside]

    def _inputs(self, images: list[np.ndarray], **more: Any) -> Any:
        return super()._inputs(images, text=[self._text] * len(images))

    def _found(self, outputs: Any, min_score: float) -> list[np.ndarray]:
        import torch

        scores = torch.stack([outputs.logits[..., each].amax(-1) for each in self._tokens], -1).sigmoid()
        answers = map(self._best_classes, outputs.pred_boxes, scores, strict=True)
        return [predictions.suppress(found[found["score"] >= min_score], self._iou) for found in answers]
