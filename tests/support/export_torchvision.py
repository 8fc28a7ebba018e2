"""In an environment with torchvision: export tiny random models, and note their own answers."""

import pickle
import warnings
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import MultiScaleRoIAlign

from msr_batch.config import DetectorOptions
from msr_batch.detectors import find_detector

IMAGE = cv2.resize(np.random.default_rng(0).integers(0, 255, (12, 12, 3), np.uint8), (128, 96))
SIZES = {"min_size": 144, "max_size": 192}  # the model resizes, and undoes that itself


def backbone():
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Conv2d(3, 32, 8, 8), nn.ReLU(), nn.Conv2d(32, 32, 2, 2))
    layers.out_channels = 32
    return layers


def rcnn(kind, part, **more):
    pools = {f"{name}_roi_pool": MultiScaleRoIAlign(["0"], 7, 2) for name in ("box", part)}
    regions = {"rpn_anchor_generator": AnchorGenerator(((48,),)), "rpn_post_nms_top_n_test": 6}
    return kind(backbone(), 2, **SIZES, **pools, **regions, **more)


def retina():
    anchors = AnchorGenerator(((48,),))
    model = detection.RetinaNet(
        backbone(), 3, anchor_generator=anchors, score_thresh=0.001, detections_per_img=8, **SIZES
    )
    for layer in model.head.classification_head.modules():
        if isinstance(layer, nn.Conv2d):  # or all scores are the same, and the best are a toss-up
            nn.init.kaiming_normal_(layer.weight)
    return model


def as_function(model):
    detector = find_detector(
        lambda rgb: model([torch.from_numpy(rgb).permute(2, 0, 1) / 255]),
        DetectorOptions.parse(input_size=(128, 96)),
    ).load()
    return detector.detect(IMAGE[None], 0)[0], detector.most_boxes


warnings.simplefilter("ignore")
image, noted = torch.from_numpy(IMAGE).permute(2, 0, 1) / 255, {"image": IMAGE}
models = {"retina": retina(), "mask": rcnn(detection.MaskRCNN, "mask")}
models["keypoints"] = rcnn(detection.KeypointRCNN, "keypoint", num_keypoints=3)
for name, model in models.items():
    example = image[None] if name == "retina" else [image]  # people give it either
    torch.onnx.export(model.eval(), (example,), f"{name}.onnx", dynamo=False)
    noted[name] = {key: value.detach().numpy() for key, value in model([image])[0].items()}
    noted[name]["function"], noted[name]["most_boxes"] = as_function(model)
Path("noted.pickle").write_bytes(pickle.dumps(noted))
