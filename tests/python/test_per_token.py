"""The form with one activation scale for each token."""

import judge
import numpy as np
import pytest
from command import onnxq
from models import nodes, parse

ENCODER = """(float[b,n,96] x) => (float[b,n,96] y) {
    a = MatMul(x, wa[96,96])  b = MatMul(x, wb[96,96])  c = Add(a, bias[96])  y = Mul(c, b) }"""


def with_a_loud_token(rng, _index):
    values = rng.normal(size=(2, 12, 96))
    values[:, 0] *= 300
    return {"x": values.astype(np.float32)}


def quiet_sqnr(result):
    wanted, got = (judge.infer(p, result.samples)["y"] for p in (result.source, result.path))
    return judge.sqnr([y[:, 1:] for y in wanted], [y[:, 1:] for y in got])


@pytest.mark.parametrize("opset", [13, 18, 21])
def test_a_loud_token_costs_the_others_nothing(job, opset):
    work = job(parse(ENCODER, opset=opset), with_a_loud_token)
    assert quiet_sqnr(work.quantize("--dynamic", calibrate=False)) < 10
    result = work.quantize("--per-token", calibrate=False)
    assert quiet_sqnr(result) > 32
    assert judge.kernels(result.path)["MatMulIntegerToFloat"] == 2
    assert len(nodes(result.model, "QuantizeLinear")) == 1
    assert result.report["form"] == "dynamic"


def test_a_row_gets_the_same_result_in_any_batch_and_zeros_stay_zeros(job):
    result = job(parse(ENCODER), with_a_loud_token).quantize("--per-token")
    batch = result.samples[0]["x"].copy()
    batch[1, 3] = 0
    together, alone = judge.infer(result.path, [{"x": batch}, {"x": batch[1:, 2:5]}])["y"]
    np.testing.assert_array_equal(together[1:, 2:5], alone)
    assert not together[1, 3].any()


@pytest.mark.parametrize("flags", [[], ["--float-type", "float16"], ["--target", "ort-vnni"]])
def test_a_gemm_keeps_its_bias_and_its_transposed_weight(job, flags):
    text = """(float[5,64] x) => (float[5,48] y) { y = Gemm<transB=1>(x, w[48,64], bias[48]) }"""
    result = job(parse(text)).quantize("--per-token", *flags, verify=True)
    assert nodes(result.model, "MatMulIntegerToFloat")
    if "ort-vnni" not in flags:  # Its full range may saturate here.
        assert result.sqnr()["y"] > 34
    assert result.report["verification"]["outputs"][0]["sqnr_db"] > 34


def test_debug_and_inspect_read_it(job):
    work = job(parse(ENCODER), with_a_loud_token)
    result = work.quantize("--per-token")
    assert "dynamic" in onnxq("inspect", result.path).stdout
    files = ["--float-model", result.source, "--qdq-model", result.path]
    said = onnxq("debug", *files, "-c", work.calibration, "--sensitivity").stdout
    assert "wa" in said
    assert "wb" in said
    assert "Not compared" not in said


@pytest.mark.parametrize(
    "flags", [["--dynamic"], ["--weights-only"], ["--target", "generic"], ["--weight-type", "int4"]]
)
def test_options_that_contradict_it_are_refused(job, flags):
    assert "--per-token" in job(parse(ENCODER)).fail("--per-token", *flags, code=2)
