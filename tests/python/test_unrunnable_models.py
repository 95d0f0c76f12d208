"""A model for which the CPU lacks a kernel is quantized, and what was not verified is said."""

import judge
import ml_dtypes
import numpy as np
import onnx
import pytest
from command import onnxq
from debugging import Case
from models import initializers, nodes, parse
from onnx import TensorProto, helper, numpy_helper

LAYERS = """(float[8,64] x) => (y) {
    a = MatMul(x, wa[64,64])  s = Add(a, ba[64])  r = Relu(s)  y = MatMul(r, wy[64,32]) }"""


def to_bfloat16(model):
    for tensor in model.graph.initializer:
        values = numpy_helper.to_array(tensor).astype(ml_dtypes.bfloat16)
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.elem_type = TensorProto.BFLOAT16
    return model


def behind_casts(model):
    """With float32 in and out, which Python's runtime can feed and read."""
    graph = model.graph
    graph.node.insert(0, helper.make_node("Cast", ["given"], ["x"], to=TensorProto.BFLOAT16))
    graph.node.append(helper.make_node("Cast", ["y"], ["result"], to=TensorProto.FLOAT))
    for value, name in (graph.input[0], "given"), (graph.output[0], "result"):
        value.name, value.type.tensor_type.elem_type = name, TensorProto.FLOAT
    return model


@pytest.mark.parametrize("flags", [[], ["--weights-only"], ["--dynamic"], ["--effort", "plain"]])
def test_a_model_all_in_bfloat16_is_quantized_behind_its_own_interface(job, flags):
    work = job(parse(LAYERS))
    expected = judge.infer(work.source, work.samples)["y"]
    onnx.save(to_bfloat16(parse(LAYERS)), work.source)
    result = work.quantize(*flags, verify=True)
    assert "nothing was compared with a run in bfloat16" in result.stderr
    ports = (*result.model.graph.input, *result.model.graph.output)
    assert {port.type.tensor_type.elem_type for port in ports} == {TensorProto.BFLOAT16}
    assert all(a.itemsize == 1 for a in initializers(result.model).values() if a.size > 64)
    assert min(Case(work).debug()["weight_sqnr_db"].values()) > 30

    onnx.save(behind_casts(result.model), work.folder / "fed.onnx")
    actual = judge.infer(work.folder / "fed.onnx", [{"given": s["x"]} for s in work.samples])
    assert judge.sqnr(expected, actual["result"]) > 28


def gpu_only():
    text = """(float[1,6,6,16] x) => (float[1,6,6,16] y) {
        a = com.microsoft.NhwcConv<pads=[1,1,1,1]>(x, wa[32,3,3,16], ba[32])
        y = MatMul(a, wy[32,16]) }"""
    return parse(text, domains={"com.microsoft": 1})


def with_plain_conv(model):
    """The same function in operators that the CPU has."""
    [conv] = nodes(model, "NhwcConv")
    at, (x, weight), [y] = list(model.graph.node).index(conv), conv.input[:2], conv.output
    conv.op_type, conv.domain = "Conv", ""
    conv.input[:2], conv.output[0] = ["x_first", "w_first"], "y_first"
    model.graph.node.insert(
        at + 1, helper.make_node("Transpose", ["y_first"], [y], perm=[0, 2, 3, 1])
    )
    for source, name in (x, "x_first"), (weight, "w_first"):
        model.graph.node.insert(
            at, helper.make_node("Transpose", [source], [name], perm=[0, 3, 1, 2])
        )
    return model


@pytest.mark.parametrize("calibrate", [True, False])
def test_a_model_with_an_operator_for_gpus_gets_its_weights_quantized(job, calibrate):
    work = job(gpu_only())
    result = work.quantize(verify=True, calibrate=calibrate)
    assert "mend the model" not in result.stderr
    assert "unknown: the model cannot run here" in result.stdout
    assert any("NhwcConv" in w and "nothing was verified" in w for w in result.report["warnings"])
    assert (result.report["form"], result.report["verification"]) == ("weights-only", None)
    assert result.path.stat().st_size < 0.35 * work.source.stat().st_size

    runs = []
    for model in gpu_only(), result.model:
        onnx.save(with_plain_conv(model), work.folder / "plain.onnx")
        runs.append(judge.infer(work.folder / "plain.onnx", work.samples)["y"])
    assert 35 < judge.sqnr(*runs) < np.inf


def test_what_needs_a_run_of_such_a_model_is_refused_with_the_cause(job):
    work = job(gpu_only())
    message = work.fail("--min-sqnr", 30)
    assert all(part in message for part in ("NhwcConv", "--provider", "drop the budget"))
    other = onnxq("calibrate", work.source, "-c", work.calibration, "-o", work.folder / "s", code=1)
    assert "has no kernel" in other.stderr
