"""Ultralytics' exporter in, and its predictors out."""

import json
import re
import subprocess
from pathlib import Path

import cv2
import guides
import numpy as np
import onnx
import pytest
import torch
import yaml
from command import onnxq
from made_up import centred_cosine, write_photos
from models import nodes
from preprocessing import check_pixels
from scripts import python
from ultralytics import RTDETR, YOLO
from ultralytics.nn.tasks import yaml_model_load

from bench.consumers import rockchip

SIZE = 64
GUIDE = "An Ultralytics model"
RT_DETR = {
    "backbone": [[-1, 1, "Conv", [width, 3, 2]] for width in (8, 16, 32, 32, 32)],
    "head": [[[2, 3, 4], 1, "RTDETRDecoder", ["nc", 32, 20, 2, 2, 1, 64]]],
}


def build(name, photos, width=0.125):
    """A narrow model whose answers depend on its input, as those of an untrained one do not."""
    layers = RT_DETR if name == "rtdetr" else yaml_model_load(f"{name}.yaml")
    narrow = layers | {"nc": 3, "scale": "n", "scales": {"n": [0.25, width, 1024]}}
    Path(f"{name}.yaml").write_text(
        yaml.safe_dump(RT_DETR | {"nc": 3} if name == "rtdetr" else narrow)
    )
    torch.manual_seed(0)
    model = (RTDETR if name == "rtdetr" else YOLO)(f"./{name}.yaml")
    images = np.stack([cv2.resize(cv2.imread(str(path)), (2 * SIZE, 2 * SIZE)) for path in photos])
    for module in model.model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            # In the nearly linear range of SiLU, a random network does not amplify noise.
            torch.nn.init.constant_(module.weight, 0.5)
            torch.nn.init.constant_(module.bias, 1)
    with torch.no_grad():
        for key, bias in model.model.named_parameters():
            if re.search(r"(cv3\.\d\.2|score_head.*)\.bias$", key):  # Those of the class scores.
                bias.fill_(-1)
        model.model.train()(torch.from_numpy(images).permute(0, 3, 1, 2) / 255)
    model.model.eval()
    return model


def predictor_of(model, photo):
    # The predictor takes the size from the metadata only if the model's is fixed.
    metadata = {entry.key: entry.value for entry in onnx.load(model.model_name).metadata_props}
    model(photo, imgsz=json.loads(metadata["imgsz"]), rect=False, verbose=False)
    return model.predictor


def prepared(predictor, photo):
    return predictor.preprocess([cv2.imread(str(photo))])


def raw_answers(model, photos):
    predictor = predictor_of(model, photos[0])
    answers = [predictor.inference(prepared(predictor, photo)) for photo in photos]
    return np.stack([(out[0] if isinstance(out, list | tuple) else out)[0] for out in answers])


def test_the_guide(here):
    photos = write_photos(here / "photos")
    build("yolo11n", photos).export(format="onnx", imgsz=SIZE)
    said = guides.quantize(GUIDE)
    assert "letterbox to 64x64" in said
    assert "detection, inferred from Ultralytics' metadata" in said
    loaded = guides.load(GUIDE)
    assert sum(len(result.boxes) for result in loaded["results"]) > 0
    expected, actual = (
        raw_answers(model, photos) for model in (YOLO("yolo11n.onnx"), loaded["model"])
    )
    assert centred_cosine(expected[:, 4:], actual[:, 4:]) > 0.9

    wrong = ["--model", "yolo11n.onnx", "--preprocess", "imagenet", "-o", "wrong"]
    assert "other values than Ultralytics' metadata" in onnxq("samples", "photos", *wrong).stderr


def test_the_guide_for_rockchip(here):
    """The lines that load the result need the toolkit, which only `./dev rknn` installs."""
    guide = "A Rockchip NPU"
    photos = write_photos(here / "photos")
    build("yolo11n", photos, width=0.25).export(format="onnx", imgsz=SIZE)
    assert "for --target rknn" not in guides.quantize(guide)
    original = YOLO("yolo11n.onnx")
    expected, actual = raw_answers(original, photos), raw_answers(YOLO("q.onnx"), photos)
    assert centred_cosine(expected[:, 4:], actual[:, 4:]) > 0.9
    if not rockchip.PREFIX.exists():
        return
    script = [rockchip.PREFIX / "bin/python", "-I", "-c", guides.code_of(guide, "python")]
    subprocess.run(script, check=True, timeout=300)
    assert (here / "yolo11n.rknn").stat().st_size > 100_000
    feeds = [{"images": prepared(original.predictor, photo).numpy()} for photo in photos]
    simulation = rockchip.simulate(here / "q.onnx", feeds)
    assert "INT8" in simulation.conv_types()
    assert centred_cosine(expected[:, 4:], np.concatenate(simulation.outputs)[:, 4:]) > 0.9


@pytest.mark.parametrize(
    ("name", "settings", "task"),
    [
        ("yolo11n-seg", {}, "detection"),
        ("yolo11n-pose", {}, "detection"),
        ("yolo11n-obb", {}, "detection"),
        ("yolo11n-cls", {}, "classification"),
        ("yolo26n", {"dynamic": True, "imgsz": (64, 96)}, "detection"),
        ("rtdetr", {}, "detection"),
    ],
)
def test_each_kind_is_fed_as_its_predictor_feeds_it(here, name, settings, task):
    photos = write_photos(here / "photos")
    built = build(name, photos)
    source = Path(built.export(format="onnx", **{"imgsz": SIZE} | settings))

    def load(path):
        return RTDETR(path) if name == "rtdetr" else YOLO(path, task=built.task)

    predictor = predictor_of(load(source), photos[0])
    check_pixels(source, here / "photos", lambda photo: prepared(predictor, photo), 1 / 255)
    summary = onnxq("quantize", source, "-c", "photos", "-o", "q.onnx").stdout
    assert f"{task}, inferred from Ultralytics' metadata" in summary
    expected, actual = (raw_answers(load(path), photos) for path in (source, "q.onnx"))
    if name == "rtdetr":  # Its queries come in the order of their scores, which may change.
        expected, actual = (np.sort(answers[..., 4]) for answers in (expected, actual))
    assert centred_cosine(expected, actual) > 0.9


def test_its_int8_export_runs_on_the_alias(here):
    (here / "data").mkdir()
    photos = write_photos(here / "data/images")
    names = {"path": str(here / "data"), "train": "images", "val": "images", "names": list("abc")}
    (here / "data.yaml").write_text(yaml.safe_dump(names))
    model = build("yolo11n", photos)
    model.save("yolo11n.pt")
    script = f"""import onnxq.ort.alias
onnxq.ort.alias.install()
from ultralytics import YOLO
YOLO("yolo11n.pt").export(format="onnx", imgsz={SIZE}, quantize=8, data="data.yaml")"""
    python("-c", script, cwd=here)
    quantized = onnx.load("yolo11n_int8.onnx")
    assert "onnxq.provenance" in [entry.key for entry in quantized.metadata_props]
    assert len(nodes(quantized, "DequantizeLinear")) > len(nodes(quantized, "Conv"))
    source = model.export(format="onnx", imgsz=SIZE)
    expected, actual = (raw_answers(YOLO(path), photos) for path in (source, "yolo11n_int8.onnx"))
    assert centred_cosine(expected[:, 4:], actual[:, 4:]) > 0.7
