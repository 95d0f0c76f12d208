"""What users stored with a release still opens, and the flags and keys that it had still exist."""

import json
import re

import judge
import numpy as np
import onnx
import pytest
from command import ROOT, onnxq
from models import initializers, nodes

RELEASES = sorted(path for path in (ROOT / "tests/released").iterdir() if path.is_dir())
EXAMPLE = ROOT / "examples/fashion"
MODEL, SAMPLES = EXAMPLE / "model.onnx", EXAMPLE / "calibration"


def interface(release):
    return json.loads((release / "interface.json").read_text())


def each_command(part):
    return pytest.mark.parametrize(
        ("release", "command"),
        [
            pytest.param(release, command, id=f"{release.name}-{command}")
            for release in RELEASES
            for command in interface(release)[part]
        ],
    )


each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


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


@each_command("flags")
def test_every_flag_exists(release, command):
    offered = set(re.findall(r"--[\w-]+", onnxq(command, "--help").stdout))
    assert set(interface(release)["flags"][command]) - offered == set()


@each_command("json_keys")
def test_every_json_key_exists(release, command, tmp_path):
    quantized = release / "fashion-int8.onnx"
    arguments = {
        "quantize": [MODEL, "-o", tmp_path / "int8.onnx"],
        "debug": ["--float-model", MODEL, "--qdq-model", quantized, "--sensitivity"],
        "inspect": [quantized],
    }[command]
    onnxq(command, *arguments, "-c", SAMPLES, "--json-report", tmp_path / "report.json")
    found = keys(json.loads((tmp_path / "report.json").read_text()))
    assert set(interface(release)["json_keys"][command]) - found == set()


@each_release
def test_statistics_open(release, tmp_path, unseen):
    output = tmp_path / "int8.onnx"
    flags = ["--stats", release / "fashion.stats", "--effort", "plain", "--method", "mse"]
    assert "warning" not in onnxq("quantize", MODEL, *flags, "-o", output).stderr
    assert judge.integer_layers(output) >= 10
    assert sqnr(output, unseen) > 20


@each_release
@pytest.mark.parametrize("effort", ["plain", "standard"])
def test_overrides_open_and_apply(release, effort, tmp_path, unseen):
    overrides, output = release / f"{effort}.overrides.json", tmp_path / "int8.onnx"
    samples = ["-c", SAMPLES] if effort == "standard" else []
    process = onnxq("quantize", MODEL, "--overrides", overrides, *samples, "-o", output)
    assert "had no effect" not in process.stderr
    assert "warning" not in process.stderr
    saved, stored = json.loads(overrides.read_text()), initializers(onnx.load(output))
    layers = {node.name for node in nodes(onnx.load(MODEL), "Conv", "Gemm")}
    in_float = {name for name, form in saved.get("nodes", {}).items() if form != "integer"}
    assert judge.integer_layers(output) == len(layers - in_float)
    for name, entry in saved["tensors"].items():
        if "range" in entry:
            lowest, highest = entry["range"]
            assert stored[f"{name}_scale"] == pytest.approx((highest - lowest) / 255)
    assert sqnr(output, unseen) > 20


@each_release
def test_provenance_opens(release, tmp_path):
    models = ["--float-model", MODEL, "--qdq-model", release / "fashion-int8.onnx"]
    onnxq("debug", *models, "-c", SAMPLES, "--json-report", tmp_path / "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    layers = {n.name for n in onnx.load(MODEL).graph.node if n.op_type in ("Conv", "Gemm")}
    assert layers <= {weight["layer"] for weight in report["weights"]}
    assert all(activation["sqnr_db"] > 10 for activation in report["activations"])
