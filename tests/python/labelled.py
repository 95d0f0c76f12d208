"""Tiny models whose answers can be labelled, with images for them."""

import json
from pathlib import Path

import judge
import numpy as np
import onnx
from command import onnxq
from models import parse
from PIL import Image

SCALE = ["--scale", "1/255"]
ALPHABET = ["a", "B", "é", "語", "#"]


def with_metadata(model: onnx.ModelProto, **entries: str) -> onnx.ModelProto:
    onnx.helper.set_model_props(model, entries)
    return model


def classifier() -> onnx.ModelProto:
    return parse(
        """(float[n,3,8,8] x) => (y) {
        centred = Sub(x, half) flat = Flatten(centred) y = MatMul(flat, w[192,3])
    }""",
        half=0.5,
    )


def recognizer() -> onnx.ModelProto:
    """Its classes are a blank, `ALPHABET` and a space."""
    return parse(
        """(float[n,3,8,8] x) => (y) {
        centred = Sub(x, half) frames = Reshape(centred, shape)
        scores = MatMul(frames, w[16,7]) y = Softmax(scores)
    }""",
        half=0.5,
        shape=[0, 12, 16],
    )


def detector() -> onnx.ModelProto:
    """YOLOv8's output for 64 x 64 pixels and three classes: a box in each of 16 cells."""
    cells = np.stack(np.meshgrid(np.arange(4), np.arange(4))).reshape(2, 16) * 16.0
    return parse(
        """(float[1,3,64,64] x) => (y) {
        centred = Sub(x, half) raw = Conv<strides=[16,16]>(centred, w[7,3,16,16])
        rows = Reshape(raw, shape) loud = Mul(rows, gain) unit = Sigmoid(loud)
        scaled = Mul(unit, spans) y = Add(scaled, starts)
    }""",
        half=0.5,
        gain=4.0,
        shape=[1, 7, 16],
        spans=np.array([16.0, 16, 20, 20, 1, 1, 1])[:, None],
        starts=np.concatenate([cells, np.full((2, 16), 8.0), np.zeros((3, 16))]),
    )


def save_images(folder: Path, count: int, seed: int = 0, size: tuple[int, int] = (8, 8)) -> Path:
    folder.mkdir(parents=True)
    for i, pixels in enumerate(np.random.default_rng(seed).integers(0, 256, (count, *size, 3))):
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{i:03}.png")
    return folder


def outputs(model: Path, images: list[Path]) -> np.ndarray:
    """For images that have the model's own size."""
    pixels = [np.asarray(Image.open(file)).transpose(2, 0, 1)[None] / 255 for file in images]
    return np.concatenate(judge.infer(model, [{"x": x.astype(np.float32)} for x in pixels])["y"])


def read(scores: np.ndarray, alphabet: list[str]) -> str:
    best = scores.argmax(-1)
    return "".join(alphabet[c] for i, c in enumerate(best) if i == 0 or c != best[i - 1]).strip()


def quantize(folder: Path, *flags: object, code: int | None = 0):
    """4-bit weights, so that the answers change. Gives the scores by metric, and the process."""
    process = onnxq(
        *("quantize", "model.onnx", "-o", "q.onnx", "--json-report", "report.json"),
        *(flags if "-c" in flags else ("--weights-only", "--weight-type", "int4", *flags)),
        cwd=folder,
        code=code,
    )
    if process.returncode != 0:
        assert code is None or not (folder / "q.onnx").exists()
        return {}, process
    scores = json.loads((folder / "report.json").read_text())["verification"]["labels"]
    return {score["metric"]: score for score in scores}, process
