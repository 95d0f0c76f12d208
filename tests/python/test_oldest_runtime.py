"""The oldest ONNX Runtime that the summary names. Each case was run on it and on the one before."""

import pytest
from models import parse


@pytest.mark.parametrize(
    ("opset", "flags", "oldest", "reason"),
    [
        (17, ["--dynamic"], "1.16", "or later\n"),
        (17, ["--weights-only", "--weight-type", "int4"], "1.17", "for MatMulNBits"),
        (21, ["--activation-type", "uint16"], "1.18", "for opset 21"),
    ],
)
def test_the_summary_names_it(job, opset, flags, oldest, reason):
    model = parse("(float[n,64] x) => (y) { y = MatMul(x, w[64,32]) }", opset)
    result = job(model).quantize("--effort", "plain", *flags)
    assert result.report["output"]["oldest_runtime"] == oldest
    assert f"ONNX Runtime {oldest} or later" in result.stdout
    assert reason in result.stdout
