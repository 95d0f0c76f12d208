"""How a model's own preprocessing settings and the flags combine, and settings that are bad.

tests/toolchains/ compares the pixels with those of each library.
"""

import json

import numpy as np
import onnx
import pytest
from command import onnxq
from models import parse
from PIL import Image

YOLO = {"task": "detect", "stride": "32", "imgsz": "[64, 96]"}
TIMM = {"architecture": "net", "input_size": [3, 32, 32], "mean": [0.5], "std": [0.25]}
VIT = {"image_processor_type": "ViTImageProcessor", "size": 32, "image_mean": 0, "image_std": 1}
PADDLE = "PreProcess: {transform_ops: [{RecResizeImg: {image_shape: [3, 32, 100]}}]}"


@pytest.fixture
def feed(tmp_path):
    """`feed(flags, metadata, files)` gives what `onnxq samples` says for such a model."""

    def run(flags=(), metadata=None, files=None, code=0, shape="1,3,h,w", name="model.onnx"):
        model = parse(f"(float[{shape}] x) => (y) {{ y = Conv(x, k[4,3,1,1]) }}")
        onnx.helper.set_model_props(model, metadata or {})
        onnx.save(model, tmp_path / name)
        for file, content in (files or {}).items():
            (tmp_path / file).write_text(
                content if isinstance(content, str) else json.dumps(content)
            )
        Image.fromarray(np.full((20, 60, 3), 99, np.uint8)).save(tmp_path / "photo.png")
        arguments = ["photo.png", "--model", name, *flags, "-o", "fed"]
        return onnxq("samples", *arguments, code=code, cwd=tmp_path).stderr

    return run


@pytest.mark.parametrize("shape", ["1,3,224,224", "1,3,640,640", "1,3,48,w"])
def test_a_size_is_no_evidence_for_a_preset(feed, shape):
    said = feed(shape=shape, code=2)
    assert "nothing says how" in said
    assert not any(preset in said for preset in ["imagenet", "yolo", "ppocr"])


@pytest.mark.parametrize(
    ("flags", "expected", "warns"),
    [
        ([], "letterbox to 64x96", False),
        (["--preprocess", "yolo"], "letterbox to 64x96", False),
        (["--size", "32"], "letterbox to 32x32", False),
        (["--resize", "stretch"], "stretch to 64x96, opencv", False),
        (["--scale", "1/255"], "stretch to 64x96, bilinear", False),
        (["--preprocess", "imagenet"], "centre crop to 64x96", True),
        (["--channel-order", "bgr"], "bgr, scale 1/255", True),
    ],
)
def test_flags_come_before_the_models_settings(feed, flags, expected, warns):
    said = feed(flags, YOLO)
    assert expected in said
    assert ("other values than Ultralytics' metadata asks for" in said) == warns


@pytest.mark.parametrize(
    ("metadata", "files", "expected"),
    [
        (YOLO, {"config.json": TIMM}, "inferred from Ultralytics' metadata"),
        (YOLO | {"description": "Ultralytics rtdetr-l model"}, {}, "stretch to 64x96"),
        (YOLO | {"description": "Ultralytics YOLO model trained on rtdetr.yaml"}, {}, "letterbox"),
        ({}, {"config.json": TIMM, "preprocessor_config.json": VIT}, "timm's `config.json`"),
        ({}, {"inference.yml": PADDLE}, "inferred from `inference.yml`"),
    ],
)
def test_the_note_names_the_evidence(feed, metadata, files, expected):
    assert expected in feed([], metadata, files)


def test_an_inference_yml_is_not_taken_for_any_models(feed):
    assert "nothing says how" in feed(files={"inference.yml": PADDLE}, name="det.onnx", code=2)


BAD_SETTINGS = [
    (YOLO | {"imgsz": "[-1, 3]"}, {}, "`imgsz` in the model's metadata"),
    (YOLO | {"task": "dream"}, {}, "for the task `dream`"),
    ({}, {"config.json": "{"}, "`config.json` is not a JSON object"),
    ({}, {"config.json": TIMM | {"crop_mode": "border"}}, "`crop_mode` set to"),
    ({}, {"config.json": TIMM | {"crop_pct": 0}}, "crops from 0.1 to 1"),
    ({}, {"config.json": TIMM | {"input_size": [3, 1e30, 2]}}, "a number of pixels"),
    ({}, {"config.json": TIMM | {"std": [0]}}, "`std` must be positive"),
    ({}, {"config.json": TIMM | {"mean": "grey"}}, "`mean` has a value of the wrong kind"),
    ({}, {"preprocessor_config.json": VIT | {"resample": 0}}, "`resample` set to `0`"),
    ({}, {"preprocessor_config.json": VIT | {"image_mean": None}}, "one number or three"),
    ({}, {"preprocessor_config.json": VIT | {"size": {"longest_edge": 9}}}, "`size` set to"),
    ({}, {"preprocessor_config.json": VIT | {"image_processor_type": "Odd"}}, "processor `Odd`"),
]


@pytest.mark.parametrize(("metadata", "files", "message"), BAD_SETTINGS)
def test_settings_that_cannot_be_followed_stop_the_run_unless_flags_replace_them(
    feed, metadata, files, message
):
    said = feed([], metadata, files, code=1)
    assert message in said
    assert "give the preprocessing with --scale" in said
    assert "stretch to 8x8" in feed(["--scale", "1", "--size", "8"], metadata, files)
