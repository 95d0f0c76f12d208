"""timm's and transformers' image models, with the settings that their own code saved."""

import json
from pathlib import Path

import guides
import judge
import numpy as np
import onnx
import pytest
import timm
import torch
import transformers
from command import onnxq
from made_up import centred_cosine, write_photos
from models import parse
from optimum.exporters.onnx import main_export
from PIL import Image
from preprocessing import check_pixels
from timm.utils.onnx import onnx_export
from tiny_transformers import export

FREE_SIZE = "(float[n,3,h,w] pixel_values) => (y) { y = Conv(pixel_values, k[4,3,1,1]) }"
SQUARE, CROP = {"height": 48, "width": 48}, {"height": 40, "width": 40}


def timm_model(**settings):
    torch.manual_seed(0)
    overlay = {"input_size": (3, 64, 64), "test_input_size": (3, 96, 96)} | settings
    return timm.create_model("test_resnet", num_classes=10, pretrained_cfg_overlay=overlay).eval()


def timm_transform(model):
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return lambda photo: transform(Image.open(photo))[None].numpy()


@pytest.mark.parametrize("exporter", ["optimum", "timm"])
def test_the_timm_guide(here, monkeypatch, exporter):
    photos, model = write_photos(here / "photos"), timm_model(mean=(0.4, 0.5, 0.6))
    if exporter == "timm":
        timm.models.save_for_hf(model, here / "resnet18", safe_serialization=True)
        onnx_export(model, "resnet18/model.onnx", batch_size=1)
    else:
        # optimum reads timm's models only from the Hub, so the model is put in its cache.
        repository = here / "cache/models--timm--tiny"
        timm.models.save_for_hf(model, repository / "snapshots/0", safe_serialization=True)
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text("0")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(here / "cache"))
        monkeypatch.setattr("transformers.utils.hub.TRANSFORMERS_CACHE", str(here / "cache"))
        main_export(
            "timm/tiny",
            "resnet18",
            task="image-classification",
            library_name="timm",
            framework="pt",
            cache_dir=str(here / "cache"),
            do_validation=False,
        )
    check_pixels(here / "resnet18/model.onnx", here / "photos", timm_transform(model), 2 / 255)
    said = guides.quantize("A timm classifier")
    assert "classification, inferred from timm's `config.json`" in said
    loaded = guides.load("A timm classifier")
    session, pixels = loaded["session"], list(map(timm_transform(model), photos))
    actual = [session.run(None, {session.get_inputs()[0].name: x})[0][0] for x in pixels]
    assert np.array_equal(loaded["logits"][0], actual[0])
    assert centred_cosine(model(torch.from_numpy(np.vstack(pixels))).detach(), actual) > 0.98


@pytest.mark.parametrize(
    "settings",
    [
        {"crop_pct": 0.875, "interpolation": "bicubic"},
        {"crop_pct": 1.0, "crop_mode": "squash"},
        {"crop_pct": 0.9, "crop_mode": "squash", "input_size": (3, 32, 48)},
    ],
)
def test_timms_ways_to_crop(here, settings):
    model = timm_model(**settings)
    timm.models.save_for_hf(model, here, safe_serialization=True)
    onnx.save(parse(FREE_SIZE), "model.onnx")
    write_photos(here / "photos", 5)
    check_pixels(here / "model.onnx", here / "photos", timm_transform(model), 2 / 255)


def test_the_transformers_guide(here):
    photos = write_photos(here / "photos")
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "num_attention_heads": 2, "intermediate_size": 128}
    config = transformers.ViTConfig(image_size=48, num_hidden_layers=2, num_labels=10, **sizes)
    model = transformers.ViTForImageClassification(config).eval()
    processor = transformers.ViTImageProcessor(size=SQUARE)
    for part in (model, processor):
        part.save_pretrained("source")
    export(here / "source", here / "vit", "image-classification")
    said = guides.quantize("An image model from transformers")
    assert "inferred from `preprocessor_config.json`" in said
    assert "classification, inferred from `config.json`" in said
    logits = guides.load("An image model from transformers")["logits"]
    expected = model(**processor(Image.open(photos[0]), return_tensors="pt")).logits
    assert judge.sqnr(expected.detach().numpy(), logits.numpy()) > 25


def check_processor(folder, processor):
    onnx.save(parse(FREE_SIZE), folder / "model.onnx")
    write_photos(folder / "photos", 5)
    normalizes = getattr(processor, "do_normalize", False)
    level = 1 / 255 / (min(processor.image_std) if normalizes else 1)

    def theirs(photo):
        return processor(Image.open(photo), return_tensors="pt")["pixel_values"]

    check_pixels(folder / "model.onnx", folder / "photos", theirs, level)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Beit", {"size": SQUARE, "crop_size": CROP}),
        ("Bit", {"size": {"shortest_edge": 48}, "crop_size": CROP}),
        ("Blip", {"size": SQUARE}),
        ("CLIP", {"size": {"shortest_edge": 40}, "crop_size": CROP}),
        ("CLIP", {"size": {"shortest_edge": 40}, "do_center_crop": False}),
        ("ConditionalDetr", {"size": {"shortest_edge": 48, "longest_edge": 80}}),
        ("ConvNext", {"size": {"shortest_edge": 48}, "crop_pct": 0.9}),
        ("ConvNext", {"size": {"shortest_edge": 384}}),
        ("DeformableDetr", {"size": {"shortest_edge": 48, "longest_edge": 80}}),
        ("DeiT", {"size": SQUARE, "crop_size": CROP}),
        ("Detr", {"size": {"shortest_edge": 64, "longest_edge": 97}}),
        ("DPT", {"size": SQUARE}),
        ("DPT", {"size": SQUARE, "keep_aspect_ratio": True, "ensure_multiple_of": 14}),
        ("MobileNetV1", {"size": {"shortest_edge": 48}, "crop_size": CROP}),
        ("MobileNetV2", {"size": {"shortest_edge": 48}, "crop_size": CROP}),
        ("MobileViT", {"size": {"shortest_edge": 48}, "crop_size": CROP}),
        ("RTDetr", {"size": SQUARE}),
        ("Segformer", {"size": {"height": 32, "width": 48}}),
        ("Siglip", {"size": SQUARE}),
        ("ViT", {"size": SQUARE, "do_normalize": False}),
    ],
)
def test_each_known_processor(here, name, settings):
    processor = getattr(transformers, f"{name}ImageProcessor")(**settings)
    processor.save_pretrained(here)
    check_processor(here, processor)


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [
        ("vit", {}),
        ("clip", {"feature_extractor_type": "CLIPFeatureExtractor", "crop_size": 48}),
        ("resnet", {"feature_extractor_type": "ConvNextFeatureExtractor", "crop_pct": 0.875}),
        ("detr", {"feature_extractor_type": "DetrFeatureExtractor", "max_size": 80}),
        ("segformer", {"feature_extractor_type": "SegformerFeatureExtractor"}),
    ],
)
def test_old_files_get_the_classes_defaults(here, model_type, settings):
    statistics = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.3, 0.2, 0.25], "size": 48}
    Path("preprocessor_config.json").write_text(json.dumps(statistics | settings))
    Path("config.json").write_text(json.dumps({"model_type": model_type}))
    named = settings.get("feature_extractor_type", "ViTFeatureExtractor")
    kind = getattr(transformers, named.replace("FeatureExtractor", "ImageProcessor"))
    check_processor(here, kind.from_pretrained(here))


def test_detr_gets_its_pixel_mask(here):
    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 64}
    config = transformers.DetrConfig(
        use_timm_backbone=False,
        use_pretrained_backbone=False,
        backbone=None,
        backbone_config=backbone,
        d_model=32,
        num_queries=10,
        **{f"{part}_{key}": n for part in ("encoder", "decoder") for key, n in sizes.items()},
    )
    transformers.DetrForObjectDetection(config).save_pretrained("source")
    size = {"shortest_edge": 48, "longest_edge": 80}
    transformers.DetrImageProcessor(size=size).save_pretrained("source")
    export(here / "source", here / "detr", "object-detection")
    write_photos(here / "photos")
    said = onnxq("quantize", "detr", "-c", "photos", "-o", "out")
    assert "short side to 48, long side at most 80" in said.stderr
    assert "`pred_boxes`" in said.stdout
