"""supervision's slicer on one scene: python run_supervision.py SCENE MODEL MIN_SCORE OUT.npy"""

import sys

import numpy as np
import rasterio
import supervision as sv
from ultralytics import YOLO

scene, model, min_score, out = sys.argv[1:]
detector = YOLO(model, task="detect")


def detect(rgb):
    bgr = np.ascontiguousarray(rgb[:, :, ::-1])
    return sv.Detections.from_ultralytics(detector(bgr, conf=float(min_score), verbose=False)[0])


with rasterio.open(scene) as dataset:
    found = sv.InferenceSlicer(detect, slice_wh=640, overlap_wh=128)(dataset)
np.save(out, np.column_stack([found.xyxy, found.confidence]))
