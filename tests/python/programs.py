"""Small programs that run models, to record and to try."""

import json
import sys
import textwrap
from pathlib import Path

import numpy as np
import onnx
from command import onnxq
from models import Sample, parse

PRELUDE = """\
import os, sys
import numpy as np
import onnxruntime as ort

def numbered(n, width=8):
    "An input that says which one it is."
    x = np.random.default_rng(n).uniform(-1, 1, (1, width)).astype(np.float32)
    x[0, 0] = n / 1024
    return x
"""


def dense(width: int = 8) -> onnx.ModelProto:
    return parse(f"(float[n,{width}] x) => (y) {{ h = MatMul(x, w[{width},16]) y = Tanh(h) }}")


def recurrent() -> onnx.ModelProto:
    return parse("""(float[1,8] x, float[1,16] state) => (y, next) {
        a = MatMul(x, wa[8,16])
        b = MatMul(state, wb[16,16])
        s = Add(a, b)
        next = Tanh(s)
        y = MatMul(next, wy[16,4])
    }""")


def program(folder: Path, code: str, **models: onnx.ModelProto) -> list[str]:
    """Saves the code and `NAME.onnx` for each model. The command must run in `folder`."""
    for name, model in (models or {"dense": dense()}).items():
        onnx.save(model, folder / f"{name}.onnx")
    (folder / "app.py").write_text(PRELUDE + textwrap.dedent(code))
    return [sys.executable, "app.py"]


def capture(folder: Path, command: list[str], *flags: object, output: str = "seen", **popen):
    return onnxq("capture", "-o", output, *flags, "--", *command, cwd=folder, **popen)


def manifest(recording: Path) -> dict[str, dict]:
    """Each model's entry, by its name."""
    return {m["name"]: m for m in json.loads((recording / "capture.json").read_text())["models"]}


def recorded(recording: Path, name: str = "dense") -> dict[str, Sample]:
    files = sorted((recording / name / "samples").iterdir())
    return {file.stem: dict(np.load(file)) for file in files}


def number_of(sample: Sample) -> int:
    return round(float(sample["x"][0, 0]) * 1024)


def numbers(recording: Path, name: str = "dense") -> list[int]:
    return sorted(map(number_of, recorded(recording, name).values()))
