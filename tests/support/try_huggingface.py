"""In an environment with transformers: save tiny random models, and note our answers and theirs."""

import pickle
import shutil
import string
from pathlib import Path

import numpy as np
import torch
import transformers
from rows import as_rows

from msr_batch.config import DetectorOptions
from msr_batch.detectors import find_detector
from msr_batch.errors import DetectorError

WIDTH, HEIGHT, QUERIES = 96, 64, 12
IMAGES = np.random.default_rng(0).integers(0, 255, (2, HEIGHT, WIDTH, 3), np.uint8)
NAMES = ["ship", "Oil tank"]
LAYER = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
SMALL = {f"{part}_{name}": 2 for part in ("encoder", "decoder") for name in ("layers", "attention_heads")}
SMALL |= {"encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
PADDED = {"do_pad": True, "pad_size": {"height": 128, "width": 128}}


def yolos():
    config = transformers.YolosConfig(
        **LAYER, image_size=[64, 64], num_detection_tokens=QUERIES, initializer_range=0.2
    )
    model = transformers.YolosForObjectDetection(config)
    torch.nn.init.normal_(model.vit.embeddings.detection_tokens)
    return model, transformers.YolosImageProcessor(**PADDED)


def resnet(*stages):
    names = [f"stage{stage}" for stage in stages]
    return transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8] * stages[-1], depths=[1] * stages[-1], out_features=names
    )


def detr():
    config = transformers.DetrConfig(
        **SMALL, backbone_config=resnet(2), d_model=16, num_queries=QUERIES, init_std=0.2
    )
    return transformers.DetrForObjectDetection(config), transformers.DetrImageProcessor(**PADDED)


def detr_masks():
    sizes = SMALL | {"encoder_attention_heads": 8, "d_model": 128, "num_queries": QUERIES}
    config = transformers.DetrConfig(**sizes, backbone_config=resnet(1, 2, 3, 4), init_std=0.2)
    model = transformers.DetrForSegmentation(config)
    model.detr.bbox_predictor.layers[-1].weight.data /= 20  # or its boxes are slivers
    return model, transformers.DetrImageProcessor(**PADDED)


def rf_detr_masks():
    backbone = {"model_type": "rf_detr_dinov2", **LAYER, "patch_size": 8, "image_size": 64, "num_windows": 1}
    config = transformers.RfDetrConfig(
        backbone_config=backbone | {"out_indices": [1]},
        d_model=32,
        decoder_layers=1,
        decoder_ffn_dim=16,
        num_queries=QUERIES,
        group_detr=1,
        init_std=0.2,
    )
    return transformers.RfDetrForInstanceSegmentation(config), transformers.RfDetrImageProcessor()


def mask2former():
    sizes = dict.fromkeys(("feature_size", "mask_feature_size", "hidden_dim", "dim_feedforward"), 32)
    config = transformers.Mask2FormerConfig(
        **sizes, backbone_config=resnet(1, 2, 3, 4), encoder_layers=1, decoder_layers=2, num_queries=QUERIES
    )
    return transformers.Mask2FormerForUniversalSegmentation(config), transformers.Mask2FormerImageProcessor()


def maskformer():
    config = transformers.MaskFormerConfig(
        backbone_config=resnet(1, 2, 3, 4),
        decoder_config=detr()[0].config,
        fpn_feature_size=32,
        mask_feature_size=32,
    )
    return transformers.MaskFormerForInstanceSegmentation(config), transformers.MaskFormerImageProcessor()


def owl(family):
    words = [*string.ascii_lowercase, *(f"{letter}</w>" for letter in string.ascii_lowercase)]
    vocabulary = {word: n for n, word in enumerate(["!", *words, "<|startoftext|>", "<|endoftext|>"])}
    tokenizer = transformers.CLIPTokenizer(vocab=vocabulary, merges=[], pad_token="!", model_max_length=16)
    config = getattr(transformers, f"{family}Config")(
        text_config=LAYER | {"vocab_size": len(vocabulary)},
        vision_config=LAYER | {"image_size": 64, "patch_size": 16},
        projection_dim=16,
    )
    images = getattr(transformers, f"{family}ImageProcessor")(size={"height": 64, "width": 64})
    model = getattr(transformers, f"{family}ForObjectDetection")(config)
    for weights in (*model.class_head.parameters(), *model.box_head.parameters()):
        torch.nn.init.normal_(weights, std=0.1)
    return model, getattr(transformers, f"{family}Processor")(images, tokenizer)


def owlvit():
    return owl("OwlViT")


def owlv2():
    return owl("Owlv2")


def grounding_dino():
    known = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]", 1012: ".", 1029: "?"}
    known |= {200: "ship", 201: "oil", 202: "tank"}
    tokenizer = transformers.BertTokenizer(vocab={known.get(n, f"[unused{n}]"): n for n in range(1030)})
    backbone = transformers.SwinConfig(
        embed_dim=8, depths=[1, 1], num_heads=[1, 1], window_size=2, out_indices=[1, 2]
    )
    config = transformers.GroundingDinoConfig(
        **SMALL,
        backbone_config=backbone,
        text_config=LAYER | {"vocab_size": 1030},
        d_model=32,
        num_queries=QUERIES,
        num_feature_levels=2,
        max_text_len=16,
    )
    processor = transformers.GroundingDinoProcessor(transformers.GroundingDinoImageProcessor(), tokenizer)
    return transformers.GroundingDinoForObjectDetection(config), processor


@torch.inference_mode()
def outputs_of(model, processor, images=IMAGES, **more):
    """From pixels that no processor has touched."""
    pixels = (images / 255 - processor.image_mean) / processor.image_std
    return model.eval()(pixel_values=torch.from_numpy(pixels).permute(0, 3, 1, 2).float(), **more)


def their_masks(model, processor):
    """Scores, classes and whole masks, cut to their boxes if they have any."""
    outputs = outputs_of(model, processor)
    if has_boxes := "pred_masks" in outputs:
        logits, grids = outputs.logits, outputs.pred_masks
    else:
        logits, grids = outputs.class_queries_logits, outputs.masks_queries_logits
    scores, classes = (
        logits.sigmoid() if "rf" in model.config.model_type else logits.softmax(-1)[..., :-1]
    ).max(-1)
    masks = torch.nn.functional.interpolate(grids, (HEIGHT, WIDTH), mode="bilinear") > 0
    if has_boxes:
        x, y, width, height = outputs.pred_boxes.permute(2, 0, 1)[..., None, None]
        masks &= ((torch.arange(WIDTH) + 0.5) / WIDTH - x).abs() < width / 2
        masks &= ((torch.arange(HEIGHT)[:, None] + 0.5) / HEIGHT - y).abs() < height / 2
    else:
        scores = scores * torch.where(grids > 0, grids.sigmoid(), torch.nan).nanmean((2, 3))
    kept = (masks.any(dim=(2, 3)) | has_boxes).numpy()
    return [[each[n].numpy()[kept[n]] for each in (scores, classes, masks)] for n in range(len(IMAGES))]


def their_named_rows(model, processor, images):
    text = processor(text=[NAMES] * len(images), images=list(images), return_tensors="pt")
    outputs = outputs_of(
        model, processor.image_processor, images, input_ids=text.input_ids, attention_mask=text.attention_mask
    )
    results = processor.post_process_grounded_object_detection(
        outputs, threshold=0, target_sizes=[(64, 64)] * len(images)
    )
    for result, logits in zip(results, outputs.logits, strict=True):
        # Grounding DINO's tokens are [CLS] ship . oil tank . [SEP], and the library counts them all.
        if "dino" in model.config.model_type:
            both = torch.stack([logits[:, 1], logits[:, 3:5].amax(-1)], -1).sigmoid()
            result = dict(zip(("scores", "labels"), both.max(-1), strict=True), boxes=result["boxes"])
        yield np.column_stack([result[key].numpy() for key in ("boxes", "scores", "labels")])


def their_rows(model, processor):
    outputs = outputs_of(model, processor)
    scores, classes = outputs.logits.softmax(-1)[..., :-1].max(-1)
    centres, sides = np.split(outputs.pred_boxes.numpy() * [WIDTH, HEIGHT, WIDTH, HEIGHT], 2, axis=2)
    return np.dstack([centres - sides / 2, centres + sides / 2, scores, classes])


def saved(make):
    torch.manual_seed(0)
    for part in (parts := make()):
        part.save_pretrained(make.__name__)
    return parts


def load(name, **options):
    recipe = find_detector(f"hf:{name}", DetectorOptions.parse(**{"input_size": (WIDTH, HEIGHT)} | options))
    return (detector := recipe.load()), recipe.with_contents(detector).contents


def refusal(name, **options):
    try:
        load(name, **options)
    except DetectorError as error:
        return str(error)
    return ""


noted = {"of a folder": [], "of a revision": []}
for make in (yolos, detr):
    parts, (detector, _) = saved(make), load(make.__name__)
    ours = [[*map(as_rows, detector.detect(IMAGES, 0))] for _ in range(2)]  # the second is a real batch
    noted[make.__name__] = {"ours": ours, "theirs": their_rows(*parts), "most_boxes": detector.most_boxes}

for make in (detr_masks, rf_detr_masks, mask2former, maskformer):
    parts, (detector, _) = saved(make), load(make.__name__, device="auto")
    noted[make.__name__] = {"ours": detector.detect(IMAGES, 0), "theirs": their_masks(*parts)}

for make in (owlvit, owlv2, grounding_dino):
    name, images, options = make.__name__, IMAGES[:, :, :64], {"input_size": 64, "merge_iou": 1}
    parts, (detector, contents) = saved(make), load(name, names=NAMES, **options)
    noted[name] = {
        "ours": detector._detect(images, 0),  # as one batch
        "theirs": [*their_named_rows(*parts, images)],
        "labels": detector.labels,
        "follows its names": contents != load(name, names=NAMES[::-1], **options)[1],
        "without names": refusal(name, **options),
        "too long": refusal(name, names=["oil " * 20], **options),
    }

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
