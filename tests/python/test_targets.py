"""Each target's layout, its rule checker, and the options that it refuses."""

import json

import judge
import numpy as np
import onnx
import onnxruntime as ort
import pytest
from command import onnxq
from judge import Operand
from models import cnn, initializers, mobile_net, nodes, parse, transformer

PLAIN = ("--effort", "plain")
TARGETS = [
    "ort-cpu",
    "ort-vnni",
    "ort-arm",
    "tensorrt",
    "qnn",
    "openvino",
    "wasm",
    "yscv",
    "generic",
]


def broken_rules(path, target):
    report = path.with_name("inspection.json")
    shown = onnxq("inspect", path, "--target", target, "--json-report", report).stdout
    rules = [entry["rule"] for entry in json.loads(report.read_text())["violations"]]
    assert all(rule in shown for rule in rules or ["no rule"])
    return " | ".join(rules)


@pytest.mark.parametrize("model", [mobile_net, transformer])
@pytest.mark.parametrize("target", TARGETS)
def test_every_target_gets_a_model_that_keeps_its_rules(job, effort, target, model):
    result = job(model()).quantize("--target", target, "--effort", effort, verify=True)
    assert result.report["violations"] == []
    assert broken_rules(result.path, target) == ""
    assert result.simulated_sqnr() > 24
    reported = result.report["verification"]["worst_sqnr_db"]
    assert reported == pytest.approx(result.simulated_sqnr(), abs=1.5)


@pytest.mark.parametrize(
    ("made_for", "checked_for", "rules"),
    [
        ("ort-vnni", "ort-cpu", ["saturate"]),
        ("ort-arm", "ort-vnni", ["two consumers"]),
        ("ort-cpu", "tensorrt", ["type of activation", "constant of this type", "zero points"]),
        ("tensorrt", "ort-arm", ["Conv runs in float"]),
        ("tensorrt", "qnn", ["type of activation", "falls back"]),
        ("ort-cpu", "openvino", ["Concat"]),
        ("ort-cpu", "yscv", ["type of activation", "needs QLinearConv"]),
        ("ort-cpu", "webgpu", ["no kernels for quantized activations"]),
    ],
)
def test_the_checker_finds_what_suits_only_another_target(job, made_for, checked_for, rules):
    found = broken_rules(job(mobile_net()).quantize(*PLAIN, "--target", made_for).path, checked_for)
    assert all(rule in found for rule in rules), found


def test_the_checker_finds_a_silently_wrong_bias(job):
    result = job(cnn()).quantize(*PLAIN)
    [scale] = [t for t in result.model.graph.initializer if t.name == "bb_quantized_scale"]
    scale.raw_data = (onnx.numpy_helper.to_array(scale) * 2).tobytes()
    onnx.save(result.model, result.path)
    assert "silently wrong" in broken_rules(result.path, "ort-cpu")


def test_the_checker_explains_a_model_that_does_not_load(tmp_path):
    text = """(float[1,2,4,4] x) => (y) {
        q = QuantizeLinear(x, step, zero)  d = DequantizeLinear(q, step, zero)
        p = AveragePool<kernel_shape=[2,2], dilations=[1,1]>(d)
        r = QuantizeLinear(p, step, zero)  y = DequantizeLinear(r, step, zero)  }"""
    onnx.save(parse(text, 19, step=0.1, zero=np.uint8(9)), tmp_path / "pool.onnx")
    assert "dilations" in broken_rules(tmp_path / "pool.onnx", "ort-cpu")


def test_the_arm_model_fuses_where_int8_is_allowed(job):
    result = job(mobile_net()).quantize(*PLAIN, "--target", "ort-arm")
    assert Operand(result.model, "Conv_p", 0).zero_point.dtype == np.int8
    assert np.abs(Operand(result.model, "Conv_p", 1).codes).max() == 127
    options = ort.SessionOptions()
    options.add_session_config_entry("session.qdqisint8allowed", "1")
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(result.path.with_name("optimized.onnx"))
    ort.InferenceSession(result.path, options)
    assert not nodes(onnx.load(options.optimized_model_filepath), "Conv", "Add", "Gemm")


def test_tensorrt_gets_pairs_on_layer_inputs_and_the_skip_path(job):
    model = job(mobile_net()).quantize(*PLAIN, "--target", "tensorrt").model
    quantized = {node.input[0] for node in nodes(model, "QuantizeLinear")}
    assert quantized == {"x", "ra", "rd", "both", "flat"}
    [add] = nodes(model, "Add")
    assert list(add.input) == ["p", "ra_DequantizeLinear_Output"]
    assert initializers(model)["bp"].dtype == np.float32


def test_tensorrt_gets_four_bit_blocks_behind_dequantize_linear(job):
    work = job(parse("(float[8,128] x) => (y) { y = MatMul(x, w[128,16]) }"))
    result = work.quantize("--target", "tensorrt", "--weights-only", "--weight-type", "int4")
    [restore] = nodes(result.model, "DequantizeLinear")
    assert initializers(result.model)[restore.input[1]].shape == (2, 16)
    assert (result.report["output"]["opset"], result.report["violations"]) == (21, [])
    assert result.simulated_sqnr() > 18


@pytest.mark.parametrize("shape", [(130, 64), (128, 65)])
def test_tensorrt_gets_8_bits_where_its_parser_refuses_blocks(job, shape):
    work = job(parse("(float[8,{0}] x) => (y) {{ y = MatMul(x, w[{0},{1}]) }}".format(*shape)))
    four_bits = ("--weights-only", "--weight-type", "int4", "--block-size", 64)
    result = work.quantize("--target", "tensorrt", *four_bits, calibrate=False)
    assert initializers(result.model)["w_quantized"].dtype == np.int8
    ragged = work.quantize(*four_bits, "--dequantize-weights", calibrate=False).path
    assert "blocks must be full" in broken_rules(ragged, "tensorrt")


def test_tensorrt_reads_a_table_through_dequantize_linear(job):
    work = job(transformer())
    assert "only DequantizeLinear" in broken_rules(work.quantize("--dynamic").path, "tensorrt")
    result = work.quantize("--target", "tensorrt", "--weights-only")
    assert [n.op_type for n in nodes(result.model) if "table_quantized" in n.input] == [
        "DequantizeLinear"
    ]


@pytest.mark.parametrize("model", [mobile_net, transformer])
@pytest.mark.parametrize("form", [("--format", "qdq"), ("--format", "qlinear"), ("--dynamic",)])
def test_a_generic_model_has_only_standard_operators(job, model, form):
    result = job(model()).quantize("--target", "generic", *form)
    assert {node.domain for node in nodes(result.model)} == {""}
    assert result.report["violations"] == []
    assert judge.integer_layers(result.path) > 0
    assert result.sqnr()["y"] > 24


def test_arm_is_verified_in_its_integer_kernels(job):
    result = job(mobile_net()).quantize("--target", "ort-arm", verify=True)
    kernels = result.report["verification"]["kernels"]
    assert kernels["integer"] == kernels["weighted"]


def test_qnn_fuses_composites_and_fixes_wide_outputs(job):
    wide = ("--target", "qnn", "--activation-type", "uint16")
    result = job(transformer()).quantize(*wide)
    assert len(nodes(result.model, "Gelu", "LayerNormalization")) == 2
    assert not nodes(result.model, "Erf", "ReduceMean")
    assert Operand(result.model, "MatMul_raw", 1).zero_point.dtype == np.uint8
    assert result.report["violations"] == []

    text = """(float[n,16] x) => (y) {
        h = MatMul(x, w[16,16])  s = Sigmoid(h)  t = Tanh(h)  y = Sub(s, t) }"""
    result = job(parse(text)).quantize(*wide)
    sigmoid, tanh = (Operand(result.model, "Sub_y", slot) for slot in (0, 1))
    assert (sigmoid.scale, sigmoid.zero_point) == (2**-16, 0)
    assert (tanh.scale, tanh.zero_point) == (2**-15, 32768)
    assert "fixed size: `x`" in result.stderr


@pytest.mark.parametrize("target", ["tensorrt", "qnn"])
def test_saved_statistics_serve_their_target(job, target):
    work = job(transformer())
    stats = work.folder / "model.stats"
    onnxq("calibrate", work.source, "-c", work.calibration, "-o", stats, "--target", target)
    direct = work.quantize(*PLAIN, "--target", target).path.read_bytes()
    work.quantize(*PLAIN, "--target", target, "--stats", stats, calibrate=False)
    assert work.output.read_bytes() == direct


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--target tensorrt --activation-type uint8", "use int8"),
        ("--target tensorrt --format qlinear", "only Q/DQ pairs"),
        ("--target tensorrt --weight-symmetry asymmetric", "zero points"),
        ("--target tensorrt --weights-only --weight-type int4 --block-size 32", "64, 128"),
        ("--target qnn --dynamic", "no dynamic operators"),
        ("--target qnn --weights-only", "every activation"),
        ("--target openvino --tune", "times this machine"),
        ("--format qlinear --activation-type uint16", "only 8-bit"),
        ("--activation-type int8 --weight-type uint8", "no kernel"),
        ("--weight-symmetry asymmetric", "--per-tensor"),
        ("--weights-only --dynamic", "drop one"),
        ("--block-size 32", "--weight-type int4"),
        ("--fold-at-load", "--weights-only"),
        ("--activation-type float8", "use uint8"),
        ("--target tensorrt --activation-type int8 --weight-type float8", "both operands"),
        ("--target qnn --float-type float16", "nothing in float"),
        ("--target wasm --weights-only --weight-type int4", "use int8"),
        ("--target webgpu --dynamic", "no dynamic operators"),
        ("--input-shape x", "NAME=SIZES"),
        ("--input-shape x=1x4xx8", "NAME=SIZES"),
        ("--input-shape z=1", "inputs are `x`"),
        ("--input-shape x=1x4x9x8", "only its free sizes"),
        ("--provider-option a=b", "give --provider"),
        ("--provider azure --provider-option a", "KEY=VALUE"),
        ("--channel-axis Conv", "OP=AXIS"),
        ("--channel-axis Conv=7", "axis 7"),
    ],
)
def test_what_cannot_run_is_refused_with_the_reason(job, flags, reason):
    assert reason in job(cnn()).fail(*flags.split(), code=2)
