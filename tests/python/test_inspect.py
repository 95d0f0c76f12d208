"""`onnxq inspect` says what a model holds and what the runtime makes of it."""

import platform

import judge
import onnx
import pytest
from command import onnxq
from debugging import Case, edited
from models import cnn, initializers, parse
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic


def reasons(report):
    return {fallback["node"]: fallback["reason"] for fallback in report["fallbacks"]}


def test_lists_ports_bytes_kernels_and_time(job):
    work = Case(job(cnn())).by_onnxq("--effort", "plain")
    report = work.inspect()
    assert report["model"]["form"] == "qdq"
    assert report["inputs"] == [{"name": "x", "type": "float32", "shape": "[1,4,8,8]"}]
    arrays = initializers(onnx.load(work.quantized)).values()
    assert {share["type"]: share["bytes"] for share in report["storage"]} == {
        str(dtype): sum(array.nbytes for array in arrays if array.dtype == dtype)
        for dtype in {array.dtype for array in arrays}
    }
    assert report["largest"][0]["name"] == "wb_quantized"
    kernels = {(kernel["op"], kernel["kind"]): kernel["count"] for kernel in report["kernels"]}
    assert kernels["QLinearConv", "integer"] == judge.integer_layers(work.quantized) == 3
    assert kernels["QuantizeLinear", "conversion"] == 1
    assert report["total_ms"] == pytest.approx(sum(kernel["ms"] for kernel in report["kernels"]))
    assert "No layer fell back to float" in work.stdout


def test_explains_each_fallback(job):
    model = parse("""(float[1,4,8,8] x) => (y) {
        a = Conv(x, wa[8,4,1,1])
        t = ConvTranspose(a, wt[8,8,2,2])
        b = Conv(t, wb[8,8,1,1])
        h = HardSigmoid(b)
        skipped = Conv(h, ws[8,8,1,1])
        y = Tanh(skipped)
    }""")
    work = Case(job(model)).by_ort(nodes_to_exclude=["Conv_skipped"])
    assert reasons(work.inspect()) == {
        "ConvTranspose_t": "the runtime has no integer kernel for it",
        "HardSigmoid_h": "the runtime has no integer kernel for it",
        "Conv_skipped": "it is not quantized",
    }
    assert "`Conv_skipped`" in work.stdout


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"activation_type": QuantType.QUInt16}, "only 8-bit"),
        (
            {"extra_options": {"OpTypesToExcludeOutputQuantization": ["Conv"]}},
            "output is not quantized",
        ),
    ],
)
def test_explains_a_conv_in_float(job, options, reason):
    assert reason in reasons(Case(job(cnn())).by_ort(**options).inspect())["Conv_y"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 needs uint8")
def test_explains_signed_activations(job):
    model = parse("""(float[1,4,8,8] x) => (y) {
        a = Conv(x, wa[8,4,1,1])
        b = Conv(a, wb[8,8,1,1])
        y = Add(a, b)
    }""")
    work = Case(job(model)).by_ort(activation_type=QuantType.QInt8)
    assert "activations are int8" in reasons(work.inspect())["Conv_a"]


def test_knows_the_other_forms(job):
    work = Case(job(cnn())).by_ort(quant_format=QuantFormat.QOperator)
    report = work.inspect()
    assert (report["model"]["form"], report["fallbacks"]) == ("qlinear", [])
    quantize_dynamic(work.source, work.quantized, weight_type=QuantType.QUInt8)
    assert work.inspect()["model"]["form"] == "dynamic"
    assert "float model" in onnxq("inspect", work.source).stdout


def test_free_sizes_need_a_sample_to_be_timed(job):
    work = Case(job(cnn(shape="1,4,rows,columns"))).by_onnxq()
    report = work.inspect()
    assert report["total_ms"] is None
    assert report["kernels"]
    assert "-c DATA" in report["warnings"][0]
    assert work.inspect("-c", work.job.calibration)["total_ms"] is not None


def test_names_stay_text(job):
    name = 'a "quote"\n\x1b[2J'
    work = Case(job(cnn())).by_ort(nodes_to_exclude=["Conv_y"])

    def rename(model):
        next(node for node in model.graph.node if node.name == "Conv_y").name = name

    edited(work.quantized, rename)
    report = work.inspect()
    assert report["total_ms"] is not None
    assert name in reasons(report)
    assert "\x1b" not in work.stdout
