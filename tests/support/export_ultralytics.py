"""In an environment with Ultralytics: export models with random weights, and save its own predictions."""

import pickle
import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from ultralytics import YOLO
from ultralytics.nn.tasks import (
    DetectionModel,
    OBBModel,
    PoseModel,
    RTDETRDetectionModel,
    SegmentationModel,
    yaml_model_load,
)

from msr_batch.config import DetectorOptions
from msr_batch.detectors import find_detector

SIDE = 160
MODELS = {
    "raw": (DetectionModel, "yolov8n.yaml", {}),
    "dynamic": (DetectionModel, "yolo11n.yaml", {"dynamic": True}),
    "nms": (DetectionModel, "yolov8n.yaml", {"nms": True, "conf": 0.01, "iou": 0.5}),
    "nms-dynamic": (DetectionModel, "yolov8n.yaml", {"nms": True, "dynamic": True, "conf": 0.9, "iou": 0.5}),
    "obb": (OBBModel, "yolov8n-obb.yaml", {}),
    "end2end": (DetectionModel, "yolo26n.yaml", {"nms": False}),
    "end2end-obb": (OBBModel, "yolo26n-obb.yaml", {"nms": False}),
    "rtdetr": (RTDETRDetectionModel, "yolov8n-rtdetr.yaml", {}),
    "seg": (SegmentationModel, "yolov8n-seg.yaml", {"dynamic": True}),
    "seg-nms": (SegmentationModel, "yolov8n-seg.yaml", {"nms": True, "conf": 0.01, "iou": 0.5}),
    "seg-end2end": (SegmentationModel, "yolo26n-seg.yaml", {"nms": False}),
    "pose": (PoseModel, "yolov8n-pose.yaml", {}),
}
TASKS = {OBBModel: "obb", SegmentationModel: "segment", PoseModel: "pose"}


def save_random(name, image):
    """A new model answers alike everywhere, unless its normalisation has seen the image."""
    kind, config, _ = MODELS[name]
    torch.manual_seed(0)
    config = yaml_model_load(config)
    if name == "rtdetr":
        config["head"][-1][-1] += [32, 100, 4, 2, 1, 64]  # a small decoder, to be quick
    model = kind(config, nc=2, verbose=False)
    model.names, model.task = {0: "car", 1: "boat"}, TASKS.get(kind, "detect")
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
        if isinstance(module, torch.nn.Conv2d) and module.out_channels == 2:
            torch.nn.init.normal_(module.weight, std=0.1)
            torch.nn.init.constant_(module.bias, -4)
        if isinstance(module, torch.nn.Conv2d) and module.out_channels == 64 and module.bias is not None:
            module.bias.data = -torch.arange(16.0).repeat(4)  # small boxes, so that many survive suppression
        if isinstance(module, torch.nn.Conv2d) and module.out_channels == 32 and module.bias is not None:
            torch.nn.init.normal_(module.weight)  # masks with edges and holes
    with torch.no_grad():
        model.train().predict(torch.from_numpy(image).permute(2, 0, 1)[None] / 255)
    torch.save({"model": model.eval(), "train_args": {"imgsz": SIDE, "task": model.task}}, f"{name}.pt")


def predict(path, image, threshold):
    settings = {"imgsz": SIDE, "conf": threshold, "iou": 0.5, "verbose": False}
    return YOLO(path).predict(image[..., ::-1].copy(), **settings)[0]


def rows(result):
    if result.obb is None:
        return result.boxes.data.numpy()
    x, y, width, height, angle, score, kind = result.obb.data.numpy().T
    return np.column_stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2, score, kind, angle])


def ours(detector, image, threshold):
    loaded = find_detector(detector, DetectorOptions.parse(input_size=SIDE)).load()
    return loaded.detect(image[None], threshold)[0]


def other_ways(name, image, threshold):
    """Our predictions from the same weights, without the export."""
    model = YOLO(f"{name}.pt")
    settings = {"imgsz": SIDE, "conf": threshold, "iou": 0.5, "verbose": False}
    model(image, **settings)  # people try a model before they hand it over
    detectors = {
        "file": f"{name}.pt",
        "object": model,
        "function": lambda rgb: model(rgb[..., ::-1].copy(), **settings)[0],
        "function that passes RGB on": lambda rgb: model(rgb, **settings),
    }
    found = {way: ours(detector, image, threshold) for way, detector in detectors.items()}
    halved = find_detector(f"{name}.pt", DetectorOptions()).load().in_float16()  # which only a GPU heeds
    return found | {"copy": halved.detect(image[None], threshold)[0]}


image = cv2.resize(np.random.default_rng(0).integers(0, 255, (12, 12, 3), np.uint8), (SIDE, SIDE))
for name in sys.argv[1:]:
    save_random(name, image)
    exported = YOLO(f"{name}.pt", task=TASKS.get(MODELS[name][0], "detect")).export(
        format="onnx", imgsz=SIDE, simplify=False, **MODELS[name][2]
    )
    if name == "nms-dynamic":  # it has the weights of "nms", and gives nothing at its own threshold
        continue
    scores = np.sort(rows(predict(exported, image, 0.001))[:, 4])[::-1][:13]
    result = predict(exported, image, threshold := float(scores[-2:].mean()))
    saved = {"image": image, "threshold": threshold, "rows": rows(result)}
    saved |= {key: found.data.numpy() for key in ("masks", "keypoints") if (found := getattr(result, key))}
    if name in ("raw", "obb", "seg", "pose"):
        saved |= other_ways(name, image, threshold)
    Path(f"{name}.pickle").write_bytes(pickle.dumps(saved))
