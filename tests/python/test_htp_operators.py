"""What onnxq says of an operator for --target qnn, against what the HTP emulator does with it."""

import json
import re

import judge
import numpy as np
import pytest
from command import ROOT, onnxq
from models import nodes, parse

from bench.consumers import htp
from bench.models import operators
from bench.suites import htp_operators

LISTED = {
    op: outcomes
    for op, *outcomes in re.findall(
        r'\{"(\w+)", (\w+), (\w+)\}', (ROOT / "src/target/htp_operators.inc").read_text()
    )
}
NATIVE = "PRelu RMSNormalization ScatterElements Softplus"
ONLY_IN_8_BITS = "Einsum Log LRN"
RESPELLED = """BatchNormalization Celu Mean Mish Reciprocal ReduceL1 ReduceL2 ReduceSumSquare Selu
    Softsign Tan ThresholdedRelu"""


def job_for(job, model):
    return job(model, lambda rng, _: operators.draw(model, rng), count=4)


def assert_runs_on_the_htp(result, least_db=25):
    assert result.report["violations"] == []
    session = htp.open_session(result.path)
    assert htp.placement(session) == (1, 0)
    [wanted] = judge.infer(result.source, result.samples).values()
    assert judge.sqnr(wanted, [session.run(None, feed)[0] for feed in result.samples]) > least_db


def test_the_list_has_every_trial():
    assert sorted(LISTED) == sorted(operators.GRAPHS)


@pytest.mark.parametrize("op", ["Log", "Mish", "Softplus", "Tan"])
def test_the_list_is_what_the_emulator_does(op, tmp_path):
    trials = [htp_operators.try_operator(op, bits, tmp_path) for bits in htp_operators.WIDTHS]
    assert [trial.outcome() for trial in trials] == LISTED[op]


@pytest.mark.parametrize("width", ["uint8", "uint16"])
@pytest.mark.parametrize("op", f"{NATIVE} {ONLY_IN_8_BITS} {RESPELLED}".split())
def test_the_operator_runs_without_a_warning(job, op, width):
    work = job_for(job, operators.build(op))
    result = work.quantize("--target", "qnn", "--activation-type", width, "--effort", "plain")
    assert bool(nodes(result.model, op)) == (op not in RESPELLED.split())
    assert_runs_on_the_htp(result)


@pytest.mark.parametrize("widened", [[], ["Conv_h"], ["Conv_h", "middle", "Conv_y"], ["middle"]])
@pytest.mark.parametrize(
    "middle",
    [
        "m = Clip(h, half, two)",
        "t = Tanh(h)  u = Slice(t, first, second, last)  m = ScatterElements<axis=3>(h, places, u)",
        "u = Slice(h, first, second, last)  m = ScatterElements<axis=3>(zeros, places, u)",
        "s = Softplus(h)  t = Add(s, half)  m = Log(t)",
    ],
)
def test_a_setting_that_the_htp_gets_wrong_is_avoided(job, middle, widened):
    constants = {"half": 0.5, "two": 2.0, "first": [0], "second": [2], "last": [3]}
    constants |= {"places": np.tile([5, 2], (1, 8, 6, 1)), "zeros": np.zeros((1, 8, 6, 8))}
    used = {name: value for name, value in constants.items() if name in middle}
    text = f"""(float[1,4,6,8] x) => (y) {{
        h = Conv(x, w[8,4,1,1])  {middle}  y = Conv(m, v[4,8,1,1]) }}"""
    model = parse(text, **used)
    model.graph.node[-2].name = "middle"
    work = job(model, count=4)
    overrides = work.folder / "widths.json"
    overrides.write_text(json.dumps({"version": 2, "nodes": dict.fromkeys(widened, "16-bit")}))
    flags = ("--target", "qnn", "--effort", "plain", "--overrides", overrides)
    assert_runs_on_the_htp(work.quantize(*flags))


@pytest.mark.parametrize("op", ["Erf", "LSTM", "ScatterND"])
def test_an_operator_that_the_htp_lacks_is_warned_of(job, op):
    result = job_for(job, operators.build(op)).quantize("--target", "qnn", "--effort", "plain")
    assert re.search(f"lacks this operator.*{op}", result.stderr)


@pytest.mark.parametrize("op", ["GroupNormalization", "LSTM"])
def test_a_model_that_the_htp_cannot_compile_is_no_internal_error(job, op):
    work = job_for(job, operators.build(op))
    flags = ("--target", "qnn", "--provider", "qnn", "--effort", "plain")
    message = onnxq(*work.arguments, *flags, code=1).stderr
    assert not work.output.exists()
    assert "internal error" not in message
    assert re.search(f"QNN.* cannot load .*lacks this operator.*{op}.*drop --provider", message)


@pytest.mark.parametrize(
    ("graph", "bits", "rule"),
    [("y = Log(p)", 16, "only in 8 bits"), ("y = Reciprocal(p)", 8, "a code for 1")],
)
def test_inspect_finds_what_the_htp_computes_wrongly(tmp_path, monkeypatch, graph, bits, rule):
    monkeypatch.setitem(operators.GRAPHS, "wrong", graph)
    assert not htp_operators.try_operator("wrong", bits, tmp_path).has_passed()
    assert rule in onnxq("inspect", tmp_path / "wrong.onnx", "--target", "qnn").stdout


@pytest.mark.parametrize(
    ("target", "middle", "gone"),
    [
        ("qnn", "m = Selu<alpha=0.7, gamma=2.0>(h)", "Selu"),
        ("qnn", "m = Celu<alpha=0.5>(h)", "Celu"),
        ("qnn", "m = ThresholdedRelu<alpha=0.3>(h)", "ThresholdedRelu"),
        ("qnn", "t = Tanh(h)  m = Mean(h, t, t)", "Mean"),
        ("qnn", "t = Clip(h, , below)  m = Reciprocal(t)", "Clip"),
        ("qnn", "t = ReduceL2<keepdims=0>(h)  m = Mul(h, t)", "ReduceL2"),
        ("rknn", "m = Swish<alpha=1.5>(h)", "Swish"),
        ("rknn", 'm = Gelu<approximate="tanh">(h)', "Gelu"),
        ("rknn", "t = Add(h, three)  c = Clip(t, zero, six)  m = Mul(c, sixth)", "Clip"),
        ("rknn", "t = Add(h, three)  c = Clip(t, zero, six)  m = Mul(c, below)", "HardSigmoid"),
    ],
)
def test_respelling_keeps_the_function(job, target, middle, gone):
    constants = {"below": -0.5, "three": 3.0, "zero": 0.0, "six": 6.0, "sixth": 1 / 6}
    used = {name: value for name, value in constants.items() if re.search(rf"\b{name}\b", middle)}
    text = f"""(float[1,4,6,8] x) => (y) {{
        h = Conv(x, w[8,4,1,1])  {middle}  y = Conv(m, v[4,8,1,1]) }}"""
    work = job(parse(text, 24, **used), count=2)
    respelled = work.folder / "float.onnx"
    result = work.quantize("--target", target, "--effort", "plain", "--save-float", respelled)
    assert result.report["violations"] == []
    assert not nodes(result.model, gone)
    runs = [judge.infer(path, work.samples)["y"] for path in (work.source, respelled)]
    assert judge.sqnr(*runs) > 100


@pytest.mark.parametrize("sizes", ["4,6", "12"])
@pytest.mark.parametrize("flags", [[], ["--weight-type", "uint8", "--per-tensor"]])
def test_a_map_of_many_channels_compiles_in_16_bits(job, sizes, flags):
    text = f"""(float[1,288,{sizes}] x) => (y) {{
        t = Tanh(x)  y = BatchNormalization(t, gain, shift, shift, gain) }}"""
    model = parse(text, gain=np.linspace(0.5, 2, 288), shift=np.linspace(-1, 1, 288))
    result = job(model, count=4).quantize("--target", "qnn", "--activation-type", "uint16", *flags)
    assert nodes(result.model, "Conv")
    assert_runs_on_the_htp(result, 40)
