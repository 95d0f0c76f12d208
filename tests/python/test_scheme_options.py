"""The options of ONNX Runtime's quantizer, and the overrides file."""

import json

import judge
import numpy as np
import onnx
import pytest
from judge import Operand
from models import cnn, initializers, mobile_net, nodes, parse, transformer
from onnxruntime import quantization

PLAIN = ("--effort", "plain")
TYPES = {"uint8": quantization.QuantType.QUInt8, "int8": quantization.QuantType.QInt8}


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


@pytest.mark.parametrize(
    ("activations", "weights", "flags", "settings"),
    [
        ("uint8", "int8", ["--full-range"], {"per_channel": True}),
        ("uint8", "int8", ["--reduce-range"], {"per_channel": True, "reduce_range": True}),
        ("uint8", "uint8", ["--per-tensor"], {}),
        ("uint8", "uint8", [], {"per_channel": True}),
        ("int8", "int8", ["--per-tensor", "--full-range"], {}),
        (
            "int8",
            "int8",
            ["--per-tensor", "--full-range", "--activation-symmetry", "symmetric"],
            {"extra_options": {"ActivationSymmetric": True}},
        ),
    ],
)
def test_scales_and_zero_points_equal_onnx_runtimes(job, activations, weights, flags, settings):
    work = job(mobile_net())
    theirs = work.folder / "peer.onnx"
    types = {"activation_type": TYPES[activations], "weight_type": TYPES[weights]}
    quantization.quantize_static(work.source, theirs, Reader(work.samples), **types, **settings)
    ours = work.quantize(*PLAIN, "--activation-type", activations, "--weight-type", weights, *flags)
    peer = onnx.load(theirs)
    for layer in ("Conv_a", "Conv_d", "Conv_p", "Conv_c", "Gemm_y"):
        for slot in range(3):
            expected, actual = Operand(peer, layer, slot), Operand(ours.model, layer, slot)
            np.testing.assert_allclose(actual.scale, expected.scale, rtol=1e-5, err_msg=layer)
            assert np.all(actual.zero_point == expected.zero_point), (layer, slot)
        assert np.array_equal(*(Operand(model, layer, 1).codes for model in (peer, ours.model)))


@pytest.mark.parametrize(("activations", "weights"), [("uint16", "int16"), ("int16", "uint16")])
@pytest.mark.parametrize("contrib", [False, True])
def test_sixteen_bits(job, effort, activations, weights, contrib):
    types = ["--activation-type", activations, "--weight-type", weights]
    flags = ["--effort", effort, *(["--contrib-ops"] if contrib else [])]
    result = job(mobile_net()).quantize(*types, *flags)
    assert result.report["output"]["opset"] == (13 if contrib else 21)
    assert Operand(result.model, "Conv_p", 0).zero_point.dtype == activations
    assert Operand(result.model, "Conv_p", 1).codes.dtype == weights
    assert "runs in float" in result.stderr
    assert result.sqnr()["y"] > 50


def test_four_bit_weights_with_calibrated_activations(job):
    result = job(mobile_net()).quantize("--weight-type", "int4")
    assert {layer["weight_bits"] for layer in result.report["layers"]} >= {4}
    assert result.sqnr()["y"] > 15


@pytest.mark.parametrize(
    ("flags", "quantized"),
    [
        (["--op-types", "Gemm"], {"Gemm_y"}),
        (["--nodes", "Conv_a,Conv_c"], {"Conv_a", "Conv_c"}),
        (["--nodes", "Conv_a,Gemm_y", "--op-types", "Conv"], {"Conv_a"}),
        (["--exclude-nodes", "Conv_a,Conv_d,Conv_p,Conv_"], {"Conv_c", "Gemm_y"}),
    ],
)
def test_choosing_nodes(job, effort, flags, quantized):
    result = job(mobile_net()).quantize("--effort", effort, *flags)
    assert {name for name, layer in result.layers.items() if layer["weight_bits"] < 32} == quantized
    assert judge.integer_layers(result.path) == len(quantized)
    assert ("`Conv_` matches no node" in result.stderr) == ("--exclude-nodes" in flags)


def test_operators_are_those_of_the_users_model(job):
    """This MatMul becomes a Gemm, and this Tanh has no integer kernel."""
    text = "(float[8,16] x) => (y) { h = MatMul(x, w[16,16])  a = Add(h, b[16])  y = Tanh(a) }"
    result = job(parse(text)).quantize("--op-types", "MatMul,Tanh")
    assert result.layers["MatMul_h"]["integer"]
    assert Operand(result.model, "Tanh_y", 0).scale.size == 1


def test_dedicated_pairs(job):
    result = job(mobile_net()).quantize(*PLAIN, "--dedicated-pairs")
    reads = [name for node in nodes(result.model) for name in node.input]
    pairs = nodes(result.model, "QuantizeLinear", "DequantizeLinear")
    assert all(reads.count(node.output[0]) <= 1 for node in pairs)
    assert {"ra_DequantizeLinear_Output_1", "ra_DequantizeLinear_Output_2"} <= set(reads)
    assert result.sqnr()["y"] > 30


@pytest.mark.parametrize(("flag", "kept"), [("--weight-pairs", "wb"), ("--float-bias", "bb")])
def test_float_constants_still_give_integer_kernels(job, flag, kept):
    work = job(cnn())
    usual = work.quantize(*PLAIN).sqnr()["y"]
    result = work.quantize(*PLAIN, flag)
    assert initializers(result.model)[kept].dtype == np.float32
    assert judge.integer_layers(result.path) == 3
    assert result.sqnr()["y"] == pytest.approx(usual, abs=0.5)


def test_keep_clamps_and_float_outputs(job):
    work = job(cnn())
    kept = work.quantize(*PLAIN, "--keep-clamps")
    assert len(nodes(kept.model, "Relu")) == 2
    assert judge.integer_layers(kept.path) == 3
    result = work.quantize(*PLAIN, "--float-outputs", "Conv")
    assert [node.input[0] for node in nodes(result.model, "QuantizeLinear")] == ["x", "ra", "rb"]
    assert result.sqnr()["y"] > 30


@pytest.mark.parametrize("form", [(), ("--weights-only",)])
def test_channel_axis(job, form):
    result = job(transformer()).quantize(*form, "--channel-axis", "MatMul=0")
    weight = Operand(result.model, "MatMul_up", 1)
    assert (weight.axis, weight.scale.size) == (0, 48)
    assert result.sqnr()["y"] > 30


def overrides(work, **sections):
    path = work.folder / "overrides.json"
    path.write_text(json.dumps({"version": 1, **sections}))
    return "--overrides", path


def test_overrides_set_types_ranges_and_scales(job, effort):
    work = job(cnn())
    tensors = {
        "x": {"range": [-2, 2]},
        "ra": {"type": "uint16"},
        "rb": {"scale": 0.02, "zero_point": 0},
        "wb": {"type": "int16", "axis": None},
        "missing": {"type": "int8"},
    }
    result = work.quantize("--effort", effort, *overrides(work, tensors=tensors))
    assert Operand(result.model, "Conv_a", 0).range == pytest.approx((-2, 2), abs=0.01)
    assert Operand(result.model, "Conv_b", 0).zero_point.dtype == np.uint16
    assert Operand(result.model, "Conv_y", 0).scale == np.float32(0.02)
    weight = Operand(result.model, "Conv_b", 1)
    assert (weight.codes.dtype, weight.scale.size) == (np.int16, 1)
    assert "overrides of `missing` had no effect" in result.stderr
    assert result.sqnr()["y"] > 28

    first, saved = result.path.read_bytes(), work.folder / "saved.json"
    work.quantize("--effort", effort, *overrides(work, tensors=tensors), "--save-overrides", saved)
    assert work.quantize("--overrides", saved).path.read_bytes() == first


@pytest.mark.parametrize("model", [mobile_net, transformer])
@pytest.mark.parametrize("flags", [(), ("--keep-fp32", "_a"), ("--min-sqnr", 38)])
def test_saved_overrides_replay_to_the_same_model(job, effort, model, flags):
    work = job(model())
    saved = work.folder / "saved.json"
    first = work.quantize("--effort", effort, *flags, "--save-overrides", saved).path.read_bytes()
    kept = flags if "--keep-fp32" in flags else ()
    assert "no effect" not in work.quantize("--overrides", saved, *kept).stderr
    assert work.output.read_bytes() == first
    if effort == "plain":
        work.quantize("--overrides", saved, calibrate=False)
        assert work.output.read_bytes() == first


def test_saved_overrides_can_be_edited(job):
    work = job(cnn())
    saved = work.folder / "saved.json"
    before = work.quantize("--save-overrides", saved).sqnr()["y"]
    content = json.loads(saved.read_text())
    for entry in content["tensors"].values():
        entry["type"] = "uint16" if "range" in entry else "int16"
    content["nodes"]["Conv_y"] = "fp32"
    saved.write_text(json.dumps(content), encoding="utf-16")
    result = work.quantize("--overrides", saved)
    assert result.layers["Conv_y"]["weight_bits"] == 32
    assert result.sqnr()["y"] > before + 3


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"version": 1,\n"tensors": {', "line 2"),
        ('{"tensors": {}}', "no overrides file"),
        ('{"version": 4}', "upgrade onnxq"),
        ('{"version": 1, "tensors": {"x": {}, "x": {}}}', "`x` appears twice"),
        ('{"version": 1, "tensors": {"x": {"rmin": 0}}}', "tensor `x`: the key `rmin` is unknown"),
        ('{"version": 1, "tensors": {"x": {"type": "fp8"}}}', "one of uint8"),
        ('{"version": 1, "tensors": {"x": {"range": [2, 1]}}}', "[lowest, highest]"),
        ('{"version": 1, "tensors": {"x": {"scale": 0}}}', "positive"),
        ('{"version": 1, "tensors": {"x": {"scale": 1, "zero_point": 300}}}', "uint8 cannot hold"),
        ('{"version": 1, "tensors": {"x": {"type": "int4"}}}', "8 or 16 bits"),
        ('{"version": 1, "tensors": {"wa": {"scale": [1, 2]}}}', "needs 8"),
        ('{"version": 1, "nodes": {"Conv_a": true}}', "float, fp32"),
    ],
)
def test_bad_overrides_are_named(job, text, said):
    work = job(cnn())
    (work.folder / "bad.json").write_text(text)
    assert said in work.fail("--overrides", work.folder / "bad.json")
