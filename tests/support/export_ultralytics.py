"""In an environment with Ultralytics: export models with random weights, and save its own predictions."""

import sys

import cv2
import numpy as np
import torch
from ultralytics import YOLO
from ultralytics.nn.tasks import DetectionModel, OBBModel, RTDETRDetectionModel, yaml_model_load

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
}


def save_random(name, image):
    """A new model answers alike everywhere, unless its normalisation has seen the image."""
    kind, config, _ = MODELS[name]
    torch.manual_seed(0)
    config = yaml_model_load(config)
    if name == "rtdetr":
        config["head"][-1][-1] += [32, 100, 4, 2, 1, 64]  # a small decoder, to be quick
    model = kind(config, nc=2, verbose=False)
    model.names, model.task = {0: "car", 1: "boat"}, "obb" if kind is OBBModel else "detect"
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
        if isinstance(module, torch.nn.Conv2d) and module.out_channels == 2:
            torch.nn.init.normal_(module.weight, std=0.1)
            torch.nn.init.constant_(module.bias, -4)
        if isinstance(module, torch.nn.Conv2d) and module.out_channels == 64 and module.bias is not None:
            module.bias.data = -torch.arange(16.0).repeat(4)  # small boxes, so that many survive suppression
    with torch.no_grad():
        model.train().predict(torch.from_numpy(image).permute(2, 0, 1)[None] / 255)
    torch.save({"model": model.eval(), "train_args": {"imgsz": SIDE, "task": model.task}}, f"{name}.pt")


def predict(path, image, threshold):
    [result] = YOLO(path).predict(image[..., ::-1].copy(), imgsz=SIDE, conf=threshold, iou=0.5, verbose=False)
    if result.obb is None:
        return result.boxes.data.numpy()
    x, y, width, height, angle, score, kind = result.obb.data.numpy().T
    return np.column_stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2, score, kind, angle])


image = cv2.resize(np.random.default_rng(0).integers(0, 255, (12, 12, 3), np.uint8), (SIDE, SIDE))
for name in sys.argv[1:]:
    save_random(name, image)
    exported = YOLO(f"{name}.pt", task="obb" if "obb" in name else "detect").export(
        format="onnx", imgsz=SIDE, simplify=False, **MODELS[name][2]
    )
    if name == "nms-dynamic":  # it has the weights of "nms", and gives nothing at its own threshold
        continue
    scores = np.sort(predict(exported, image, 0.001)[:, 4])[::-1][:13]
    threshold = float(scores[-2:].mean())
    saved = {"image": image, "threshold": threshold, "rows": predict(exported, image, threshold)}
    if name in ("raw", "obb"):
        saved["through_pt"] = (
            find_detector(f"{name}.pt", DetectorOptions()).load().detect(image[None], threshold)[0]
        )
    np.savez(f"{name}.npz", **saved)
