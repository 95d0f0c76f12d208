"""What users stored with a release still opens, and the flags and keys that it had still exist."""

import json
import re

import judge
import numpy as np
import onnx
import pytest
from command import ROOT, onnxq
from models import initializers

RELEASED = ROOT / "tests/released"
EXAMPLE = ROOT / "examples/fashion"
MODEL, SAMPLES = EXAMPLE / "model.onnx", EXAMPLE / "calibration"
INTERFACE = json.loads((RELEASED / "interface.json").read_text())


def keys(value, prefix=""):
    """Every path of keys, such as `layers.name`; lists add nothing to a path."""
    if isinstance(value, list):
        return {key for item in value for key in keys(item, prefix)}
    if not isinstance(value, dict):
        return set()
    return {
        key for name in value for key in {prefix + name} | keys(value[name], f"{prefix}{name}.")
    }


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unseen")
    onnxq("samples", EXAMPLE / "eval", "--model", MODEL, "--max-samples", 40, "-o", folder)
    [name] = [port.name for port in onnx.load(MODEL).graph.input]
    return [{name: np.load(path)} for path in sorted(folder.iterdir())]


def sqnr(path, samples):
    return judge.sqnr(*(list(judge.infer(model, samples).values()) for model in (MODEL, path)))


@pytest.mark.parametrize("command", INTERFACE["flags"])
def test_every_flag_exists(command):
    offered = set(re.findall(r"--[\w-]+", onnxq(command, "--help").stdout))
    assert set(INTERFACE["flags"][command]) - offered == set()


@pytest.mark.parametrize("command", INTERFACE["json_keys"])
def test_every_json_key_exists(command, tmp_path):
    quantized = RELEASED / "fashion-int8.onnx"
    arguments = {
        "quantize": [MODEL, "-o", tmp_path / "int8.onnx"],
        "debug": ["--float-model", MODEL, "--qdq-model", quantized, "--sensitivity"],
        "inspect": [quantized],
    }[command]
    onnxq(command, *arguments, "-c", SAMPLES, "--json-report", tmp_path / "report.json")
    found = keys(json.loads((tmp_path / "report.json").read_text()))
    assert set(INTERFACE["json_keys"][command]) - found == set()


def test_statistics_open(tmp_path, unseen):
    output = tmp_path / "int8.onnx"
    flags = ["--stats", RELEASED / "fashion.stats", "--effort", "plain", "--method", "mse"]
    assert "warning" not in onnxq("quantize", MODEL, *flags, "-o", output).stderr
    assert judge.integer_layers(output) >= 10
    assert sqnr(output, unseen) > 20


@pytest.mark.parametrize("effort", ["plain", "standard"])
def test_overrides_open_and_apply(effort, tmp_path, unseen):
    overrides, output = RELEASED / f"{effort}.overrides.json", tmp_path / "int8.onnx"
    samples = ["-c", SAMPLES] if effort == "standard" else []
    process = onnxq("quantize", MODEL, "--overrides", overrides, *samples, "-o", output)
    assert "had no effect" not in process.stderr
    stored = initializers(onnx.load(output))
    for name, entry in json.loads(overrides.read_text())["tensors"].items():
        if "range" in entry:
            lowest, highest = entry["range"]
            assert stored[f"{name}_scale"] == pytest.approx((highest - lowest) / 255)
    assert sqnr(output, unseen) > 20


def test_provenance_opens(tmp_path):
    models = ["--float-model", MODEL, "--qdq-model", RELEASED / "fashion-int8.onnx"]
    onnxq("debug", *models, "-c", SAMPLES, "--json-report", tmp_path / "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    layers = {n.name for n in onnx.load(MODEL).graph.node if n.op_type in ("Conv", "Gemm")}
    assert layers <= {weight["layer"] for weight in report["weights"]}
    assert all(activation["sqnr_db"] > 10 for activation in report["activations"])
