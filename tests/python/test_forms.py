"""QLinear, weights-only, dynamic and 4-bit models."""

import judge
import numpy as np
import onnx
import pytest
from models import cnn, initializers, mobile_net, nodes, parse, transformer

PLAIN = ("--effort", "plain")
INT4 = ("--weights-only", "--weight-type", "int4")
ELEMENTWISE = """(float[1,4,8,8] x, bool[1,8,8,8] flag) => (y) {
    h = Conv<pads=[1,1,1,1]>(x, wh[8,4,3,3], bh[8])
    s = Sigmoid(h)  m = Mul(h, s)  l = LeakyRelu<alpha=0.2>(m)  w = Where(flag, l, s)
    a, b = Split<axis=1>(w)  t = Transpose<perm=[0,1,3,2]>(a)  sum = Add(t, b)
    c = Conv(sum, wc[2,4,1,1])  p = Softmax<axis=1>(c)  y = Conv(p, wy[4,2,1,1])
}"""


def correlated(rng, _):
    mixing = np.random.default_rng(0).normal(size=(8, 64))
    return {"x": (rng.normal(size=(32, 8)) @ mixing).astype(np.float32)}


def operators(model):
    return [node.op_type for node in nodes(model)]


@pytest.mark.parametrize("model", [mobile_net, transformer, lambda: parse(ELEMENTWISE)])
def test_qlinear_and_qdq_agree_within_a_step(job, model):
    work = job(model())
    paired = judge.flatten(judge.infer(work.quantize(*PLAIN).path, work.samples))
    result = work.quantize(*PLAIN, "--format", "qlinear")
    step = initializers(result.model).get("y_scale", np.ptp(paired) / 255)
    fused = judge.flatten(judge.infer(result.path, work.samples))
    assert np.abs(fused - paired).max() <= step * 1.001


@pytest.mark.parametrize(
    ("model", "kernels"),
    [
        (mobile_net, {"Conv", "Add", "Concat", "AveragePool", "GlobalAveragePool"}),
        (lambda: parse(ELEMENTWISE), {"Sigmoid", "Mul", "LeakyRelu", "Where", "Softmax"}),
    ],
)
def test_qlinear_stays_in_integers_between_its_operators(job, model, kernels):
    result = job(model()).quantize(*PLAIN, "--format", "qlinear", verify=True)
    written = operators(result.model)
    assert {f"QLinear{op}" for op in kernels} <= set(written)
    assert written.count("QuantizeLinear") == 1
    assert "DequantizeLinear" not in written[:-1]
    counted = result.report["verification"]["kernels"]
    assert counted["integer"] == counted["weighted"]
    assert result.sqnr()["y"] > 25


def test_keep_fp32_works_with_qlinear(job):
    result = job(cnn()).quantize("--format", "qlinear", "--keep-fp32", "Conv_b")
    assert operators(result.model).count("QLinearConv") == 2
    assert initializers(result.model)["wb"].dtype == np.float32


def test_without_samples_only_weights_are_quantized_and_it_says_so(job):
    work = job(mobile_net())
    result = work.quantize(calibrate=False, verify=True)
    assert "only the weights" in result.stderr
    assert "QuantizeLinear" not in operators(result.model)
    assert judge.kernels(result.path) == judge.kernels(work.source)
    assert result.sqnr()["y"] > 35

    bare = result.path.read_bytes()
    assert (
        "same model"
        in work.quantize("--weights-only", "--format", "qlinear", calibrate=False).stderr
    )
    assert work.output.read_bytes() == bare


@pytest.mark.parametrize("form", ["--weights-only", "--dynamic"])
def test_samples_improve_8_bit_weights_in_every_form(job, form):
    work = job(parse("(float[32,64] x) => (y) { y = MatMul(x, w[64,32]) }"), correlated)

    def weight_error(result):
        stored = initializers(result.model)
        weight = stored["w_quantized"] * stored.get("w_step", stored.get("w_scale"))
        rows = np.concatenate([sample["x"] for sample in work.samples])
        return judge.sqnr(rows @ initializers(onnx.load(work.source))["w"], rows @ weight)

    nearest = weight_error(work.quantize(form, calibrate=False))
    assert weight_error(work.quantize(form)) > nearest + 3


def test_weights_can_stay_behind_dequantize(job):
    result = job(mobile_net()).quantize("--weights-only", "--dequantize-weights", verify=True)
    weight = judge.Operand(result.model, "Conv_p", 1)
    assert (weight.codes.dtype, weight.axis, weight.scale.size) == (np.int8, 0, 16)
    assert np.abs(weight.codes).max() == 127
    assert result.sqnr()["y"] > 35


def test_folded_weights_leave_the_runtime_a_float_graph(job):
    work = job(mobile_net())
    result = work.quantize("--weights-only", "--fold-at-load", verify=True)
    assert judge.kernels(result.path) == judge.kernels(work.source)
    assert {layer["weight_bits"] for layer in result.report["layers"]} == {8}
    assert result.report["verification"]["worst_sqnr_db"] > 35


def test_strip_inner_qdq_removes_only_pairs_directly_between_layers(job):
    text = """(float[1,4,8,8] x) => (y) {
        a = Conv(x, wa[8,4,1,1], ba[8])  b = Conv(a, wb[8,8,3,3], bb[8])  r = Relu(b)
        y = Conv(r, wy[4,8,1,1], by[4])  }"""
    work = job(parse(text, unused=[1.0]))
    result = work.quantize(*PLAIN, "--strip-inner-qdq")
    assert result.report["stripped_pairs"] == 1
    assert result.report["pruned_initializers"] == 5
    assert "1 inner Q/DQ pair stripped" in result.stdout
    assert "in float" in result.stderr
    assert [n.input[0] for n in nodes(result.model, "QuantizeLinear")][:2] == ["x", "r"]
    assert judge.integer_layers(result.path) == 1
    assert result.sqnr()["y"] > 30
    assert "ignored" in work.quantize("--strip-inner-qdq", "--format", "qlinear").stderr
    assert judge.integer_layers(work.output) == 3


def test_dynamic_products_fuse_and_convs_fold(job):
    result = job(transformer()).quantize("--dynamic", calibrate=False)
    assert judge.integer_layers(result.path) == 5
    assert operators(result.model).count("DynamicQuantizeLinear") == 3
    assert initializers(result.model)["table_quantized"].dtype == np.int8
    assert result.sqnr()["y"] > 28

    result = job(mobile_net()).quantize("--dynamic", verify=True)
    assert judge.integer_layers(result.path) == 1
    assert not {"ConvInteger", "DequantizeLinear", "Cast"} & judge.kernels(result.path).keys()
    assert result.report["verification"]["worst_sqnr_db"] > 30


FUSED = {
    "DynamicQuantizeLSTM": """(float[5,1,16] x) => (float[5,2,1,8] y) {
        y = LSTM<hidden_size=8, direction="bidirectional">(x, w[2,32,16], r[2,32,8], b[2,64]) }""",
    "GRU": """(float[5,1,16] x) => (float[5,1,1,8] y) {
        y = GRU<hidden_size=8>(x, w[1,24,16], r[1,24,8]) }""",
    "QAttention": """(float[1,5,16] x) => (float[1,5,16] y) {
        y = com.microsoft.Attention<num_heads=2>(x, w[16,48], b[48]) }""",
    "QEmbedLayerNormalization": """(int32[1,5] ids) => (float[1,5,16] y, int32[1] lengths) {
        y, lengths = com.microsoft.EmbedLayerNormalization<epsilon=1e-5>(
            ids, "", w[32,16], r[8,16], "", g[16], b[16]) }""",
}


@pytest.mark.parametrize("flags", [(), ("--per-tensor",), ("--weight-type", "uint8")])
@pytest.mark.parametrize("kernel", FUSED)
def test_dynamic_kernels_of_other_operators(job, kernel, flags):
    work = job(parse(FUSED[kernel], domains={"com.microsoft": 1}))
    result = work.quantize("--dynamic", *flags, verify=True)
    assert kernel in judge.kernels(result.path)
    assert initializers(result.model)["w_quantized"].itemsize == 1
    assert result.sqnr()["y"] > 25


@pytest.mark.parametrize(
    "flags", [(), ("--weight-symmetry", "symmetric"), ("--weight-type", "uint4")]
)
@pytest.mark.parametrize("op", ["MatMul(x, w[80,7])", "Gemm<transB=1>(x, w[7,80], b[7])"])
def test_four_bit_blocks_run_as_matmulnbits(job, op, flags):
    """80 inputs are two and a half blocks, whose zero points fill one and a half bytes."""
    work = job(parse(f"(float[8,80] x) => (y) {{ y = {op} }}"))
    result = work.quantize(*INT4, *flags, calibrate=False)
    assert judge.kernels(result.path)["MatMulNBits"] == 1
    assert initializers(result.model)["w_quantized"].shape == (7, 3, 16)
    assert result.sqnr()["y"] > 20


def test_samples_improve_four_bit_rounding(job):
    work = job(parse("(float[32,64] x) => (y) { y = MatMul(x, w[64,32]) }"), correlated)
    nearest = work.quantize(*INT4, calibrate=False).sqnr()["y"]
    assert work.quantize(*INT4).sqnr()["y"] > nearest + 6


def test_blocks_are_right_without_optimizations_too(job):
    result = job(parse("(float[8,256] x) => (y) { y = MatMul(x, w[256,512]) }")).quantize(
        *INT4, calibrate=False
    )
    assert min(result.sqnr()["y"], result.simulated_sqnr()) > 20


def test_four_bit_blocks_can_stay_behind_dequantize(job):
    work = job(parse("(float[8,80] x) => (y) { y = MatMul(x, w[80,7]) }"))
    result = work.quantize(*INT4, "--dequantize-weights", calibrate=False)
    assert operators(result.model) == ["DequantizeLinear", "MatMul"]
    assert result.sqnr()["y"] > 20


@pytest.mark.parametrize("form", [INT4, ("--dynamic",)])
def test_budgets_hold_without_calibrated_activations(job, form):
    work = job(transformer())
    first = work.quantize(*form, *PLAIN).sqnr()["y"]
    result = work.quantize(*form, *PLAIN, "--min-sqnr", first + 2, "--eval", work.calibration)
    assert result.sqnr()["y"] >= first + 1.9
    assert any(layer["weight_bits"] < 32 for layer in result.report["layers"])


def test_external_data_is_written_on_request(job):
    result = job(transformer()).quantize("--weights-only", "--external-data")
    stored = onnx.load(result.path, load_external_data=False).graph.initializer
    assert any(tensor.external_data for tensor in stored)
    assert result.sqnr()["y"] > 30


def with_offset(size):
    """One channel in each block of the output layer's input sits far from zero."""
    offset = np.where(np.arange(64) % 32 == 0, size, 0.0)
    return parse(
        """(float[1,8,64] x, float[1,2,64] past) => (logits, present) {
            h = MatMul(x, wh[64,64])  present = Concat<axis=1>(past, h)
            shifted = Add(h, offset)  logits = MatMul(shifted, head[64,128])
        }""",
        offset=offset,
    )


@pytest.mark.parametrize("flags", [(), INT4])
def test_an_offset_before_the_output_layer_costs_no_precision(job, flags):
    def error(work, *more):
        result = work.quantize(*flags, *more)
        runs = (judge.infer(path, work.samples)["logits"] for path in (work.source, result.path))
        return np.std(np.subtract(*runs)), operators(result.model)

    usual, usual_operators = error(job(with_offset(0)))
    work = job(with_offset(500))
    saved = work.folder / "overrides.json"
    found, found_operators = error(work, "--save-overrides", saved)
    assert found < 1.5 * usual
    assert "Sub" in found_operators
    assert "Sub" not in usual_operators
    assert error(work, "--overrides", saved) == (found, found_operators)
