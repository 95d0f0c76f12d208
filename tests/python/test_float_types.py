"""float16 for what is not quantized, and float8 for TensorRT."""

import judge
import ml_dtypes
import numpy as np
import onnx
import pytest
from awkward import CASES
from command import onnxq
from models import cnn, initializers, mobile_net, nodes, parse, transformer, uniform
from onnx.reference import ReferenceEvaluator

HALF = ("--float-type", "float16")


def sqnr_in_true_float16(result):
    """ONNX Runtime's CPU provider computes in float32, which would hide an overflow."""
    reference = ReferenceEvaluator(result.model)
    samples = result.samples[:4]
    with np.errstate(all="ignore"):
        return judge.sqnr(
            judge.infer(result.source, samples)["y"],
            [reference.run(None, feed)[0] for feed in samples],
        )


def types_read_by(model, op):
    inferred = onnx.shape_inference.infer_shapes(model).graph
    types = {
        value.name: value.type.tensor_type.elem_type
        for value in [*inferred.value_info, *inferred.input]
    }
    return [
        onnx.helper.tensor_dtype_to_np_dtype(types[node.input[0]]).name for node in nodes(model, op)
    ]


@pytest.mark.parametrize("model", [mobile_net, transformer])
def test_on_its_own_it_only_converts(job, model):
    result = job(model()).quantize(*HALF, verify=True)
    assert {w.dtype.name for w in initializers(result.model).values() if w.ndim > 1} == {"float16"}
    assert (result.report["form"], result.report["warnings"]) == ("float16", [])
    assert result.model.graph.input == model().graph.input
    assert sqnr_in_true_float16(result) > 45


def test_layers_that_would_overflow_stay_in_float32(job):
    text = """(float[8,16] x) => (y) {
        a = MatMul(x, wa[16,16])  loud = MatMul(a, up)  quiet = MatMul(loud, down)
        y = MatMul(quiet, wy[16,16]) }"""
    mixing = np.random.default_rng(0).normal(size=(16, 16))
    work = job(
        parse(text, up=mixing * 1e3, down=mixing / 1e3),
        lambda rng, _: {"x": 100 * uniform(rng, 8, 16)},
    )
    result = work.quantize(*HALF)
    assert types_read_by(result.model, "MatMul") == ["float16", "float32", "float32", "float16"]
    assert sqnr_in_true_float16(result) > 45
    assert "cannot be found" in work.quantize(*HALF, calibrate=False).stderr


def test_squares_and_masks_stay_in_float32_without_samples(job):
    text = """(float[8,16] x, bool[8,16] keep) => (y) {
        h = MatMul(x, w[16,16])  square = Mul(h, h)  mean = ReduceMean<axes=[-1]>(square)
        norm = Sqrt(mean)  unit = Div(h, norm)
        masked = Where(keep, unit, lowest)  y = Softmax(masked) }"""
    work = job(parse(text, lowest=-3.4e38), lambda rng, _: {"x": 1000 * uniform(rng, 8, 16)})
    assert sqnr_in_true_float16(work.quantize(*HALF, calibrate=False)) > 45


@pytest.mark.parametrize("name", sorted(CASES))
def test_every_awkward_model_converts(job, name):
    case = CASES[name]
    result = job(case.model(), case.draw, count=4, **case.save).quantize(*HALF)
    assert min(result.sqnr().values()) > 25


@pytest.mark.parametrize("form", [("--prefer", "integers"), ("--dynamic",), ("--weights-only",)])
def test_integer_kernels_still_fuse_beside_float16(job, form):
    work = job(transformer())
    fused = judge.integer_layers(work.quantize(*form).path)
    result = work.quantize(*form, *HALF)
    assert judge.integer_layers(result.path) == fused
    assert types_read_by(result.model, "Softmax") == ["float16"]
    assert result.sqnr()["y"] > 25


def test_a_float16_model_stays_so_for_tensorrt(job):
    text = "(float16[1,16,8,8] x) => (y) { h = Conv(x, w)  r = Relu(h)  y = Conv(r, v) }"
    w, v = np.random.default_rng(0).normal(0, 0.25, (2, 16, 16, 1, 1)).astype(np.float16)
    result = job(parse(text, w=w, v=v)).quantize("--target", "tensorrt")
    assert not nodes(result.model, "Cast")
    assert types_read_by(result.model, "Conv") == ["float16"] * 2
    assert result.report["violations"] == []
    assert result.simulated_sqnr() > 30


def test_float8_weights_are_the_nearest_e4m3_numbers(job):
    weight = np.random.default_rng(0).normal(size=(64, 32)) * np.geomspace(1e-6, 1, 64)[:, None]
    work = job(parse("(float[8,32] x) => (y) { y = Gemm<transB=1>(x, w) }", w=weight))
    result = work.quantize(
        "--target", "tensorrt", "--weights-only", "--weight-type", "float8", calibrate=False
    )
    stored = initializers(result.model)
    scaled = weight.astype(np.float32) / stored["w_scale"][:, None]
    assert np.array_equal(
        stored["w_quantized"], scaled.clip(-448, 448).astype(ml_dtypes.float8_e4m3fn)
    )


@pytest.mark.parametrize("floats", ["float32", "float16"])
def test_float8_activations_for_tensorrt(job, effort, floats):
    work = job(cnn())
    result = work.quantize(
        "--target",
        "tensorrt",
        "--activation-type",
        "float8",
        "--effort",
        effort,
        "--float-type",
        floats,
        verify=True,
    )
    zero_points = [
        initializers(result.model)[node.input[2]]
        for node in nodes(result.model, "DequantizeLinear")
    ]
    assert [zero.dtype for zero in zero_points] == [ml_dtypes.float8_e4m3fn] * 6
    assert result.report["violations"] == []
    assert 20 < result.simulated_sqnr() < 35
    assert result.report["verification"]["worst_sqnr_db"] == pytest.approx(
        result.simulated_sqnr(), abs=1
    )
    files = ("--float-model", work.source, "--qdq-model", result.path, "-c", work.calibration)
    assert "Conv_b" in onnxq("debug", *files).stdout


def test_a_tied_table_is_stored_once(job):
    text = """(int64[1,6] ids) => (y) {
        rows = Gather(table, ids)  head = Transpose(table)  y = MatMul(rows, head)
    }"""
    table = np.random.default_rng(0).normal(size=(256, 64))
    model = parse(text, table=table)
    result = job(model).quantize(*HALF)
    assert [w.dtype for w in initializers(result.model).values() if w.size > 64] == [np.float16]
    assert result.sqnr()["y"] > 50
