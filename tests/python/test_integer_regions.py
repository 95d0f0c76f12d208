"""What runs in integers and what stays float, as the runtime sees it."""

from collections import Counter

import judge
import numpy as np
import pytest
from awkward import BATCH_NORM, CASES, image, rows, scale_weight
from models import cnn, draw_samples, initializers, nodes, parse

PLAIN = ("--effort", "plain")

# A path between two weighted operators, and the kernels that it should become.
UNBROKEN = {
    "relu": (image("m = Relu(h)"), []),
    "relu6": (image("m = Clip(h, low, high)", low=0.0, high=6.0), []),
    "residual": (image("r = Sigmoid(h)  s = Add(r, h)  m = Relu(s)"), ["QLinearAdd"]),
    "sum": (image("r = Sigmoid(h)  m = Sum(r, h)"), ["QLinearAdd"]),
    "swish": (image("s = Sigmoid(h)  m = Mul(h, s)"), ["QLinearSigmoid", "QLinearMul"]),
    "leaky_relu": (image("m = LeakyRelu(h)"), ["QLinearLeakyRelu"]),
    "max_pool": (image("m = MaxPool<kernel_shape=[2,2]>(h)", 11), ["MaxPool"]),
    "average_pool": (image("m = AveragePool<kernel_shape=[2,2]>(h)"), ["QLinearAveragePool"]),
    "global_pool": (image("m = GlobalAveragePool(h)"), ["QLinearGlobalAveragePool"]),
    "concat": (image("s = Sigmoid(h)  m = Concat<axis=2>(h, s)"), ["QLinearConcat"]),
    "resize": (image("m = Resize(h, , s)", s=[1.0, 1, 2, 2]), ["Resize"]),
    "split": (image("a, b = Split<axis=2>(h)  m = Add(a, b)"), ["Split", "QLinearAdd"]),
    "shuffle": (
        image(
            "a = Reshape(h, five)  b = Transpose<perm=[0,2,1,3,4]>(a)  m = Reshape(b, four)",
            five=[1, 2, 4, 8, 8],
            four=[1, 8, 8, 8],
        ),
        ["Transpose"],
    ),
    "slice": (image("m = Slice(h, a, b, axes)", a=[1], b=[5], axes=[2]), ["Slice"]),
    "gather": (rows("m = Gather(h, at)", at=[3, 1, 1]), ["Gather"]),
    "softmax": (rows("s = Mul(h, k)  m = Softmax(s)", k=2.0), ["QLinearSoftmax"]),
    "scalar_product": (rows("s = Sigmoid(h)  m = Mul(s, k)", k=0.3), []),
    "scalar_quotient": (rows("s = Sigmoid(h)  m = Div(s, k)", k=7.0), []),
}


@pytest.mark.parametrize("name", UNBROKEN)
def test_a_path_between_layers_never_returns_to_float(job, name):
    case, expected = UNBROKEN[name]
    result = job(case.model()).quantize(*PLAIN)
    kernels = judge.kernels(result.path)
    assert kernels >= Counter(expected)
    assert kernels["QuantizeLinear"] == 1
    assert kernels["DequantizeLinear"] <= 1
    assert judge.integer_layers(result.path) == 2
    assert result.sqnr()["y"] > 25


@pytest.mark.parametrize(("low", "high"), [(0.25, 1), (-0.3337, 0.7), (-1, -0.25), (0, 0.5)])
def test_a_clipped_output_stays_within_its_bounds(job, effort, low, high):
    text = "(float[1,4,8,8] x) => (y) { h = Conv(x, w[8,4,3,3])  y = Clip(h, low, high) }"
    result = job(parse(text, low=float(low), high=float(high))).quantize("--effort", effort)
    louder = [{"x": 10 * sample["x"]} for sample in result.samples]
    values = judge.flatten(judge.infer(result.path, louder)["y"])
    assert low - 1e-6 <= values.min() < values.max() <= high + 1e-6


def test_a_concat_of_very_different_ranges_keeps_the_small_part(job, effort):
    text = """(float[8,16] x) => (y) {
        a = MatMul(x, wa[16,16])
        b = MatMul(x, wb[16,16])
        loud = Mul(b, thousand)
        both = Concat<axis=1>(a, loud)
        small, large = Split<axis=1>(both)
        y = MatMul(small, wy[16,16])
    }"""
    assert job(parse(text, thousand=1000.0)).quantize("--effort", effort).sqnr()["y"] > 25


def test_one_loud_row_does_not_erase_an_embedding_table(job, effort):
    text = "(int64[n] i) => (y) { e = Gather(t[64,128], i)  y = LayerNormalization(e, g[128]) }"
    model = parse(text)
    scale_weight("t", [1] * 63 + [200])(model)
    assert job(model).quantize("--effort", effort).sqnr()["y"] > 20


def test_a_decode_tail_stays_float(job, effort):
    result = job(CASES["decode_tail"].model()).quantize("--effort", effort)
    expected, actual = (
        np.stack(judge.infer(path, result.samples)["y"]) for path in (result.source, result.path)
    )
    for part in np.s_[:4], np.s_[4:]:
        assert judge.sqnr(expected[:, :, part], actual[:, :, part]) > 35
    assert {op for op in judge.kernels(result.path) if op.startswith("QLinear")} <= {"QLinearConv"}


@pytest.mark.parametrize(
    ("patterns", "kept"),
    [
        (["Conv_b"], "b"),
        (["v_a,v_y"], "ay"),
        (["_a", "_y"], "ay"),
        ([",_b,,"], "b"),
        ([""], ""),
        (["Conv"], "aby"),
    ],
)
def test_keep_fp32_layers_really_run_in_float(job, effort, patterns, kept):
    flags = [word for pattern in patterns for word in ("--keep-fp32", pattern)]
    result = job(cnn()).quantize("--effort", effort, *flags, verify=True)
    stored = initializers(result.model)
    for conv in nodes(result.model, "Conv"):
        if conv.name[-1] in kept:
            assert stored[conv.input[1]].dtype == np.float32
            assert result.layers[conv.name]["weight_bits"] == 32
            assert "--keep-fp32" in result.layers[conv.name]["reason"]
    if effort == "plain":
        assert judge.integer_layers(result.path) == 3 - len(kept)
        assert result.report["verification"]["kernels"] == {"weighted": 3, "integer": 3 - len(kept)}
    assert not any("--keep-fp32" in w and "match" in w for w in result.report["warnings"])
    assert result.sqnr()["y"] > 25


@pytest.mark.parametrize(
    "middle",
    [
        image("[kept] m = Conv(h, w[8,8,1,1], b[8])"),
        rows("[kept] m = MatMul(h, w[16,16])"),
        rows("[kept] m = Gemm(h, w[16,16], b[16])"),
        image("[kept] m = Sigmoid(h)"),
        image("[kept] m = Add(h, h)"),
    ],
    ids=["Conv", "MatMul", "Gemm", "Sigmoid", "Add"],
)
def test_the_runtime_does_not_quantize_a_kept_node_between_integer_ones(job, middle):
    result = job(middle.model()).quantize(*PLAIN, "--keep-fp32", "kept")
    kernels = judge.kernels(result.path)
    assert sum(n for op, n in kernels.items() if "QLinear" in op or op in judge.INTEGER_LAYERS) == 2


def test_keep_fp32_means_the_users_names_after_folding(job):
    norm = "[norm] m = BatchNormalization(h, gain, shift[8], mean[8], variance)"
    result = job(image(norm, **BATCH_NORM).model()).quantize(*PLAIN, "--keep-fp32", "norm")
    assert [layer["weight_bits"] for layer in result.report["layers"]] == [32, 8]


def test_keep_fp32_matches_the_call_of_a_function(job):
    result = job(CASES["nested_functions"].model()).quantize(*PLAIN, "--keep-fp32", "Block_y")
    assert [layer["weight_bits"] for layer in result.report["layers"]] == [8, 32]


@pytest.mark.parametrize("pattern", ["conv_b", "wb", "Conv.*"])
def test_a_keep_fp32_pattern_that_matches_no_node_name_warns(job, pattern):
    result = job(cnn()).quantize(*PLAIN, "--keep-fp32", f"Conv_a,{pattern}")
    [warning] = result.report["warnings"]
    assert pattern in warning
    assert warning in result.stderr
    assert judge.integer_layers(result.path) == 2


def test_a_branch_that_calibration_never_took_still_works(job, effort):
    model = CASES["if_reads_outer_scope"].model()
    result = job(model, lambda *_: {"flag": np.array(True)}).quantize("--effort", effort)
    other = draw_samples(model, 4, lambda *_: {"flag": np.array(False)})
    assert result.sqnr(other)["y"] > 25
