"""`debug` reads every form that onnxq or ONNX Runtime writes, and suggests a command that helps."""

import json
import shlex

import judge
import numpy as np
import onnx
import pytest
from command import onnxq
from models import cnn, draw_samples, initializers, mobile_net, parse, save_samples
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

ROWS = """(float[4,64] x) => (y) {
    a = MatMul(x, wa[64,48])  r = Relu(a)  b = Gemm<transB=1>(r, wb[48,48], bb[48])
    s = Tanh(b)  y = MatMul(s, wy[48,16])
}"""
RECURRENT = """(float[5,1,16] x) => (y) {
    h = LSTM<hidden_size=8, direction="bidirectional">(x, w[2,32,16], r[2,32,8])
    y = MatMul(h, wy[8,4])
}"""


def debug(work, *flags, samples=None):
    report = work.folder / "debug.json"
    models = ["--float-model", work.source, "--qdq-model", work.output]
    onnxq("debug", *models, "-c", samples or work.calibration, "--json-report", report, *flags)
    return json.loads(report.read_text())


def check_verdict(work, report):
    runs = (judge.infer(path, work.samples[:5])["y"] for path in (work.source, work.output))
    assert report["outputs"][0]["sqnr_db"] == pytest.approx(judge.sqnr(*runs), abs=0.2)
    assert report["simulated_sqnr_db"] in (
        None,
        pytest.approx(report["outputs"][0]["sqnr_db"], abs=2),
    )


@pytest.mark.parametrize("model", [mobile_net(), parse(ROWS)], ids=["image", "rows"])
def test_the_qlinear_form_reads_as_its_qdq_twin(job, effort, model):
    work = job(model)
    work.quantize("--effort", effort)
    twin = debug(work)
    work.quantize("--effort", effort, "--format", "qlinear")
    report = debug(work, "--sensitivity")
    check_verdict(work, report)
    weights = [name for name in twin["weight_sqnr_db"] if name.startswith("w")]
    for name in weights:
        assert report["weight_sqnr_db"][name] == pytest.approx(
            twin["weight_sqnr_db"][name], abs=0.1
        )
    for name, figures in twin["activation_sqnr_db"].items():
        assert report["activation_sqnr_db"][name] == pytest.approx(figures, abs=0.5), name
    assert len(report["sensitivity"]) >= len(weights) >= 3


def by_onnx_runtime(work, form):
    if form == "dynamic":
        quantization.quantize_dynamic(work.source, work.output, reduce_range=True)
    elif form == "qlinear":
        feeds = iter(work.samples)
        reader = type("Reader", (), {"get_next": lambda _: next(feeds, None)})()
        quantization.quantize_static(
            work.source,
            work.output,
            reader,
            quant_format=quantization.QuantFormat.QOperator,
            activation_type=quantization.QuantType.QUInt8,
            reduce_range=True,
        )
    else:
        bits, is_symmetric = int(form[0]), form.endswith("symmetric")
        quantizer = MatMulNBitsQuantizer(
            onnx.load(work.source), bits=bits, block_size=32, is_symmetric=is_symmetric
        )
        quantizer.process()
        onnx.save(quantizer.model.model, work.output)


@pytest.mark.parametrize(
    ("model", "form", "weights", "least"),
    [
        (mobile_net(), "qlinear", ["wa", "wd", "wp", "wc", "wy"], 30),
        (cnn(), "dynamic", ["wa", "wb", "wy"], 30),
        (parse(ROWS), "dynamic", ["wa", "wb", "wy"], 30),
        (parse(RECURRENT), "dynamic", ["w", "r", "wy"], 30),
        (parse(ROWS), "4 bits", ["wa", "wy"], 20),
        (parse(ROWS), "4 bits symmetric", ["wa", "wy"], 20),
        (parse(ROWS), "8 bits", ["wa", "wy"], 40),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_onnx_runtimes_forms(job, model, form, weights, least):
    work = job(model)
    by_onnx_runtime(work, form)
    report = debug(work)
    check_verdict(work, report)
    assert all(least < report["weight_sqnr_db"][name] < least + 20 for name in weights)
    assert bool(report["activations"]) == ("bits" not in form)
    assert all(activation["sqnr_db"] > 20 for activation in report["activations"])


@pytest.mark.parametrize(
    ("flags", "bits"),
    [(["--dynamic"], 7), (["--weights-only", "--weight-type", "int4"], 4)],
    ids=str,
)
def test_dynamic_and_block_forms(job, flags, bits):
    work = job(parse(ROWS))
    work.quantize(*flags, calibrate=False)
    report = debug(work, "--sensitivity")
    check_verdict(work, report)
    assert {weight["name"]: weight["layer"] for weight in report["weights"]} == {
        "wa": "MatMul_a",
        "wb": "Gemm_b",
        "wy": "MatMul_y",
    }
    assert all(6 * bits - 5 < figure < 6 * bits + 2 for figure in report["weight_sqnr_db"].values())
    assert len(report["sensitivity"]) == 3
    if bits == 7:
        [stored] = [a for n, a in initializers(onnx.load(work.source)).items() if n == "wa"]
        step = abs(stored).max(0) / 64
        exact = judge.sqnr(stored, np.round(stored / step) * step)
        assert report["weight_sqnr_db"]["wa"] == pytest.approx(exact, abs=0.1)
        assert report["activation_sqnr_db"].keys() == {"x", "r", "s"}


@pytest.mark.parametrize("flags", [["--dynamic"], ["--format", "qlinear"]], ids=str)
def test_quantize_writes_a_page_for_these_forms(job, flags):
    work = job(parse(ROWS))
    work.quantize(*flags, "--html-report", work.folder / "page.html", verify=True)
    assert '"layer":"Gemm_b"' in (work.folder / "page.html").read_text()


def value_of(command, flag):
    return command[command.index(flag) + 1]


def test_the_suggested_command_keeps_the_flags_and_the_eval_samples_apart(job, effort):
    work = job(mobile_net())
    work.calibration = work.calibration.rename(work.folder / "calibration")
    unseen = draw_samples(mobile_net(), 8, seed=1)
    held = save_samples(work.folder / ("eval" if effort == "plain" else "other"), unseen)
    flags = ["--effort", effort, "--per-tensor", "--min-range", "16", "--keep-fp32", "Conv_a"]
    before = work.quantize(*flags).sqnr(unseen)["y"]

    command = shlex.split(debug(work, samples=held)["command"])
    assert (value_of(command, "-c"), value_of(command, "--eval")) == (
        str(work.calibration),
        str(held),
    )
    assert "--per-tensor" in command
    assert "--min-range" not in command  # The findings blame it.
    assert value_of(command, "--keep-fp32") == "Conv_a"
    onnxq(*command[1:])
    runs = (judge.infer(path, unseen)["y"] for path in (work.source, value_of(command, "-o")))
    assert judge.sqnr(*runs) > before + 3

    own = shlex.split(debug(work)["command"])
    assert value_of(own, "-c") == str(work.calibration)
    assert "--eval" not in own
