"""`--target cuda` against the real provider's placement and checks. No kernel runs, so numbers are
the CPU's."""

import json

import numpy as np
import onnx
import pytest
from command import onnxq
from models import draw_samples, mobile_net, nodes, parse, transformer, uniform
from onnx import TensorProto
from operator_tests import FOLDER
from test_webgpu import encoder, padded

from bench.errors import BenchError

pytest_plugins = ["gpus"]
CONTRIB = {"com.microsoft": 1}


def lacked(path, folder):
    report = folder / "inspection.json"
    onnxq("inspect", path, "--target", "cuda", "--json-report", report)
    return any(
        "lacks" in violation["rule"] or "no kernel for this" in violation["rule"]
        for violation in json.loads(report.read_text())["violations"]
    )


@pytest.mark.parametrize("flags", [[], ["--weight-type", "int4"], ["--float-type", "float16"]])
@pytest.mark.parametrize(
    ("model", "draw"), [(mobile_net, None), (transformer, None), (encoder, padded(9))]
)
def test_no_node_falls_back(job, cuda, model, draw, flags):
    result = job(model(), draw).quantize("--target", "cuda", *flags)
    assert (result.report["violations"], result.report["float_type"]) == ([], "float16")
    outcome = cuda.run(result.path, [])
    assert not outcome.on_cpu
    assert outcome.on_gpu["MultiHeadAttention"] == (model is encoder)
    assert result.sqnr()["y"] > (10 if "int4" in flags else 30)


def test_an_operator_without_a_float16_kernel_stays_float32(job, cuda):
    text = """(float[1,4,8,8] x, float[1,8,8,2] grid) => (y) {
        a = Conv(x, wa[8,4,1,1])  moved = GridSample(a, grid)  y = Conv(moved, wy[4,8,1,1]) }"""
    result = job(parse(text)).quantize("--target", "cuda")
    assert all(node.output[0].endswith("_float16") for node in nodes(result.model, "Conv"))
    assert not cuda.run(result.path, []).on_cpu


def test_an_opset_without_kernels_is_lowered(job, cuda):
    text = """(float[1,4,8,8] x) => (y) {
        a = Conv(x, wa[8,4,1,1])  e = Elu(a)  y = MaxPool<kernel_shape=[2,2]>(e) }"""
    work = job(parse(text, 22))
    assert cuda.run(work.source, []).on_cpu == {"Elu": 1, "MaxPool": 1}
    assert not cuda.run(work.quantize("--target", "cuda").path, []).on_cpu


def test_what_would_overflow_stays_float32(job):
    text = """(float[1,32] x) => (y) {
        a = MatMul(x, wa[32,32])  large = Mul(a, a)  b = MatMul(large, wb[32,32])
        n = LayerNormalization(b, gain[32])  y = MatMul(n, wy[32,32]) }"""
    work = job(parse(text), lambda rng, _: {"x": 2000 * uniform(rng, 1, 32)})
    result = work.quantize("--target", "cuda")
    assert [layer["activation_bits"] for layer in result.report["layers"]] == [16, 32, 16]
    assert result.sqnr()["y"] > 30


def one_of_each_kind():
    """ONNX's operator tests, one for each operator, opset and usual type."""
    usual = {
        getattr(TensorProto, name)
        for name in ("FLOAT", "FLOAT16", "INT32", "INT64", "BOOL", "INT8")
    }
    cases = {}
    for path in sorted(FOLDER.glob("*/model.onnx")):
        model = onnx.load(path)
        types = [
            port.type.tensor_type.elem_type for port in (*model.graph.input, *model.graph.output)
        ]
        if len(model.graph.node) == 1 and usual.issuperset(types):
            op = model.graph.node[0].op_type
            cases.setdefault((op, types[op == "Where"], model.opset_import[0].version), path)
    return cases


def test_the_rules_name_what_the_provider_leaves_to_the_cpu(cuda, tmp_path):
    agreements = 0
    for (op, *_), path in one_of_each_kind().items():
        try:
            falls_back = op in cuda.run(path, []).on_cpu
        except BenchError:
            continue  # The runtime lacks the operator altogether, or its kernel needs cuDNN.
        # The runtime removes a Dropout, unless it is all that the model does.
        if op != "Dropout":
            assert lacked(path, tmp_path) == falls_back, path.parent.name
            agreements += 1
    assert agreements > 180


def blocks(bits, size):
    text = f"""(float16[1,512] x) => (float16[1,8] y) {{
        y = com.microsoft.MatMulNBits<K=512, N=8, bits={bits}, block_size={size}>(
            x, codes, scales) }}"""
    codes = np.zeros((8, 512 // size, size * bits // 8), np.uint8)
    return parse(text, 17, CONTRIB, codes=codes, scales=np.ones(4096 // size, np.float16))


def attention(dtype, size):
    cache = f"{dtype}[1,1,2,{size}]"
    text = f"""({dtype}[1,1,{4 * size}] x, {cache} k, {cache} v) => ({dtype}[1,1,{2 * size}] y) {{
        y, keys, values = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>(
            x, "", "", k, v, last, total) }}"""
    return parse(text, 17, CONTRIB, last=np.array([2], np.int32), total=np.array(3, np.int32))


@pytest.mark.parametrize(
    ("model", "is_taken"),
    [
        *((blocks(bits, size), True) for bits in (4, 8) for size in (16, 32, 64, 128)),
        (blocks(4, 256), False),
        (attention("float16", 16), True),
        (attention("float16", 12), False),
        (attention("float", 16), False),
    ],
)
def test_the_rules_know_the_kernels_limits(cuda, tmp_path, model, is_taken):
    onnx.save(model, tmp_path / "model.onnx")
    try:
        ran = not cuda.run(tmp_path / "model.onnx", draw_samples(model, 1)).on_cpu
    except BenchError:
        ran = False
    assert ran == is_taken
    assert lacked(tmp_path / "model.onnx", tmp_path) != is_taken


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--dynamic", "no dynamic operators"),
        ("--per-token", "ONNX Runtime's own"),
        ("--weight-type int4 --block-size 256", "takes 16, 32, 64, 128"),
    ],
)
def test_what_the_provider_lacks_is_refused(job, flags, said):
    assert said in job(transformer()).fail("--target", "cuda", *flags.split(), code=2)
