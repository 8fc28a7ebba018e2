"""In an environment with transformers: save tiny random models, and note our answers and theirs."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import torch
import transformers
from rows import as_rows

from msr_batch.config import DetectorOptions
from msr_batch.detectors import find_detector

WIDTH, HEIGHT, QUERIES = 96, 64, 12
IMAGES = np.random.default_rng(0).integers(0, 255, (2, HEIGHT, WIDTH, 3), np.uint8)
PADDED = {"do_pad": True, "pad_size": {"height": 128, "width": 128}}


def yolos():
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.YolosConfig(
        **sizes, image_size=[64, 64], num_detection_tokens=QUERIES, initializer_range=0.2
    )
    model = transformers.YolosForObjectDetection(config)
    torch.nn.init.normal_(model.vit.embeddings.detection_tokens)
    return model, transformers.YolosImageProcessor(**PADDED)


def detr():
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8], depths=[1, 1], out_features=["stage2"]
    )
    sizes = {f"{part}_{name}": 2 for part in ("encoder", "decoder") for name in ("layers", "attention_heads")}
    config = transformers.DetrConfig(
        **sizes, backbone_config=backbone, d_model=16, num_queries=QUERIES, init_std=0.2
    )
    return transformers.DetrForObjectDetection(config), transformers.DetrImageProcessor(**PADDED)


def their_rows(model, processor):
    """From pixels that no processor has touched."""
    pixels = (IMAGES / 255 - processor.image_mean) / processor.image_std
    with torch.inference_mode():
        outputs = model.eval()(torch.from_numpy(pixels).permute(0, 3, 1, 2).float())
    scores, classes = outputs.logits.softmax(-1)[..., :-1].max(-1)
    centres, sides = np.split(outputs.pred_boxes.numpy() * [WIDTH, HEIGHT, WIDTH, HEIGHT], 2, axis=2)
    return np.dstack([centres - sides / 2, centres + sides / 2, scores, classes])


def load(name):
    recipe = find_detector(f"hf:{name}", DetectorOptions.parse(input_size=(WIDTH, HEIGHT)))
    return (detector := recipe.load()), recipe.with_contents(detector).contents


noted = {"of a folder": [], "of a revision": []}
for make in (yolos, detr):
    torch.manual_seed(0)
    parts = make()
    for part in parts:
        part.save_pretrained(make.__name__)
    detector, _ = load(make.__name__)
    ours = [[*map(as_rows, detector.detect(IMAGES, 0))] for _ in range(2)]  # the second is a real batch
    noted[make.__name__] = {"ours": ours, "theirs": their_rows(*parts), "most_boxes": detector.most_boxes}

repository = Path("hub/models--some--model")
for folder in (repository / "refs", Path("yolos/more")):
    folder.mkdir(parents=True)
for mark in "aab":
    Path("yolos/more/weights").write_text(mark)
    noted["of a folder"].append(load("yolos")[1])
    shutil.copytree("yolos", repository / "snapshots" / (mark * 40), dirs_exist_ok=True)
    (repository / "refs/main").write_text(mark * 40)
    noted["of a revision"].append(load("some/model")[1])
Path("noted.pickle").write_bytes(pickle.dumps(noted))
