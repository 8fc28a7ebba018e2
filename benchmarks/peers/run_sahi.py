"""SAHI on one scene: python run_sahi.py SCENE MODEL MIN_SCORE OUT.npy DEVICE BATCH_SIZE"""

import sys

sys.modules["openvino_telemetry"] = None  # or importing OpenVINO would report to its makers

import numpy as np
from PIL import Image
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction

Image.MAX_IMAGE_PIXELS = None

scene, model, min_score, out, device, batch_size = sys.argv[1:]
with Image.open(scene) as picture:
    # Given the path of a scene of over 2 GB, SAHI swaps red and blue.
    image = np.asarray(picture) if 3 * picture.width * picture.height >= 2**31 else scene
detector = AutoDetectionModel.from_pretrained(
    model_type="ultralytics", model_path=model, confidence_threshold=float(min_score), device=device
)
result = get_sliced_prediction(
    image,
    detector,
    slice_height=640,
    slice_width=640,
    overlap_height_ratio=0.2,
    overlap_width_ratio=0.2,
    perform_standard_pred=False,
    batch_size=int(batch_size),
    verbose=0,
)
rows = [[*found.bbox.to_xyxy(), found.score.value] for found in result.object_prediction_list]
np.save(out, np.array(rows, float).reshape(-1, 5))
