"""--target rknn: the file's structure and numbers, and after `./dev rknn` the toolkit's too."""

import json

import judge
import numpy as np
import onnx
import pytest
from command import onnxq
from models import (
    cnn,
    initializers,
    mobile_net,
    nodes,
    offset_differences,
    parse,
    transformer,
    uniform,
)

from bench.consumers import rockchip

RKNN = ("--target", "rknn")
needs_toolkit = pytest.mark.skipif(
    not rockchip.PREFIX.exists(), reason="./dev rknn installs rknn-toolkit2"
)


def gated():
    """SiLU, a spelled-out hard-swish, a skip connection and a squeeze-and-excitation block."""
    return parse(
        """(float[1,8,18,20] x) => (y) {
            a = Conv<pads=[1,1,1,1]>(x, wa[16,8,3,3], ba[16])  s = Sigmoid(a)  silu = Mul(a, s)
            b = Conv<pads=[1,1,1,1]>(silu, wb[16,16,3,3], bb[16])
            shifted = Add(b, three)  ramp = Clip(shifted, zero, six)  wide = Mul(b, ramp)
            hard = Div(wide, six)
            c = Conv(hard, wc[16,16,1,1], bc[16])  sum = Add(c, silu)
            mean = ReduceMean<axes=[2,3]>(sum)  e = Conv(mean, we[16,16,1,1], be[16])
            gate = Sigmoid(e)  excited = Mul(sum, gate)
            y = Conv(excited, wy[8,16,1,1], by[8])
        }""",
        zero=0.0,
        three=3.0,
        six=6.0,
    )


def recent():
    """Operators that the toolkit lacks, or reads only with their attributes."""
    return parse(
        """(float[1,8,16] x) => (y) {
            h = MatMul(x, wh[16,32])  g = Gelu(h)  n = LayerNormalization(g, gain, shift[32])
            u = MatMul(n, wu[32,32])  t = Gelu<approximate="tanh">(u)  y = MatMul(t, wy[32,8])
        }""",
        21,
        gain=np.linspace(0.5, 1.5, 32),
    )


def attending():
    """As in YOLO11."""
    return parse(
        """(float[1,16,6,6] x) => (y) {
            a = Conv(x, wa[64,16,1,1], ba[64])  heads = Reshape(a, by_head)
            q, k, v = Split<axis=2>(heads, sizes)  scaled = Mul(q, third)
            qt = Transpose<perm=[0,1,3,2]>(scaled)  scores = MatMul(qt, k)  p = Softmax(scores)
            pt = Transpose<perm=[0,1,3,2]>(p)  mixed = MatMul(v, pt)  z = Reshape(mixed, image)
            y = Conv(z, wy[16,32,1,1], by[16])
        }""",
        by_head=[1, 2, 32, 36],
        sizes=[8, 8, 16],
        third=0.35,
        image=[1, 32, 6, 6],
    )


def forked():
    return parse("""(float[1,8,8,8] x) => (y) {
        h = Conv(x, wh[16,8,1,1], bh[16])
        left = Conv<pads=[1,1,1,1]>(h, wl[16,16,3,3], bl[16])
        right = Conv(h, wr[16,16,1,1], br[16])  y = Mul(left, right) }""")


def broken_rules(path):
    report = path.with_name("inspection.json")
    onnxq("inspect", path, *RKNN, "--json-report", report)
    return " | ".join(entry["rule"] for entry in json.loads(report.read_text())["violations"])


def sqnr_in_toolkit(result, samples):
    simulation = rockchip.simulate(result.path, samples, patience=60)
    return judge.sqnr(judge.infer(result.source, samples)["y"], simulation.outputs), simulation


@pytest.mark.parametrize("model", [mobile_net, gated, transformer, recent, attending])
def test_the_file_is_spelled_as_the_toolkit_needs(job, effort, model):
    result = job(model()).quantize(*RKNN, "--effort", effort)
    assert result.report["violations"] == []
    assert result.simulated_sqnr() > 24
    written, stored = result.model, initializers(result.model)
    assert written.opset_import[0].version <= 19
    assert not nodes(written, "GlobalAveragePool")
    for node in nodes(written, "QuantizeLinear", "DequantizeLinear"):
        assert stored[node.input[2]].dtype in (np.int8, np.int32)
        readers = [other for other in nodes(written) if node.output[0] in other.input]
        assert len(readers) <= 1
    layers = [node for node in nodes(written, "Conv", "Gemm") if node.input[1] not in stored]
    assert all((judge.Operand(written, node.name, 1).zero_point == -1).all() for node in layers)


@pytest.mark.parametrize("image", ["7,7", "1,9", "15,50", "64,3"])
def test_a_global_pool_of_any_size_becomes_convs_that_average(job, image):
    text = f"(float[1,4,{image}] x) => (y) {{ h = Conv(x, w[8,4,1,1])  y = GlobalAveragePool(h) }}"
    work = job(parse(text), count=2)
    result = work.quantize(*RKNN, "--effort", "plain", "--save-float", work.folder / "float.onnx")
    assert all(
        max(attribute.ints) <= 7
        for node in nodes(result.model, "Conv")
        for attribute in node.attribute
        if attribute.name in ("kernel_shape", "strides")
    )
    runs = [
        judge.infer(path, work.samples)["y"] for path in (work.source, work.folder / "float.onnx")
    ]
    assert judge.sqnr(*runs) > 100


def test_a_float_layer_keeps_its_float_weight(job):
    """The toolkit would store it in float16 however it was rounded."""
    result = job(*offset_differences()).quantize(*RKNN)
    stored = initializers(result.model)
    assert [node.input[1] in stored for node in nodes(result.model, "Conv")] == [True, False, False]
    assert result.simulated_sqnr() > 30


def test_saved_overrides_give_the_same_file(job):
    work = job(gated())
    first = work.quantize(*RKNN, "--save-overrides", work.folder / "saved.json").path.read_bytes()
    again = work.quantize(*RKNN, "--overrides", work.folder / "saved.json")
    assert again.path.read_bytes() == first


@pytest.mark.parametrize(
    ("model", "flags", "rules"),
    [
        (
            mobile_net,
            [],
            ["type of activation", "give its zero point", "second time", "an average"],
        ),
        (forked, ["--target", "ort-arm", "--keep-fp32", "Conv_left"], ["same DQ"]),
        (gated, ["--target", "ort-arm", "--effort", "plain"], ["its Q's scale"]),
        (
            recent,
            ["--target", "ort-arm", "--effort", "plain"],
            ["opset 19", "lacks this operator", "hangs"],
        ),
    ],
)
def test_inspect_finds_what_the_toolkit_cannot_take(job, model, flags, rules):
    found = broken_rules(job(model()).quantize(*flags).path)
    assert all(rule in found for rule in rules), found


@pytest.mark.parametrize("flags", [[], ["--format", "qlinear"], ["--weights-only"]])
def test_a_generic_model_gives_every_zero_point(job, flags):
    result = job(mobile_net()).quantize("--target", "generic", *flags)
    steps = nodes(result.model, "QuantizeLinear", "DequantizeLinear")
    assert steps
    assert all(len(node.input) == 3 and node.input[2] for node in steps)
    assert result.sqnr()["y"] > 25


@pytest.mark.parametrize("target", ["generic", "rknn"])
def test_the_users_own_pairs_get_zero_points_too(job, target):
    text = """(float[1,4,8,8] x) => (y) {
        w = DequantizeLinear<axis=0>(codes, steps)  h = Conv(x, w)
        t = Tanh(h)  y = Conv(t, v[4,2,1,1]) }"""
    codes = np.arange(-4, 4, dtype=np.int8).reshape(2, 4, 1, 1)
    result = job(parse(text, codes=codes, steps=[0.1, 0.2])).quantize("--target", target)
    assert all(len(node.input) == 3 for node in nodes(result.model, "DequantizeLinear"))
    assert result.simulated_sqnr() > 30


@needs_toolkit
@pytest.mark.parametrize("model", [mobile_net, gated, recent, attending, transformer])
def test_the_verdict_is_the_simulators(job, effort, model):
    result = job(model()).quantize(*RKNN, "--effort", effort, verify=True)
    sqnr, simulation = sqnr_in_toolkit(result, result.verified_samples)
    assert sqnr > 28
    assert result.report["verification"]["worst_sqnr_db"] == pytest.approx(sqnr, abs=1.5)
    planned = sum(layer["integer"] for layer in result.report["layers"])
    assert simulation.conv_types().count("INT8") >= planned > 0


@needs_toolkit
def test_the_simulator_gives_the_files_numbers_to_the_last_bit(job):
    """With zero points of 0 it would round the weights again."""
    result = job(cnn(), lambda rng, _: {"x": 0.5 + uniform(rng, 1, 4, 8, 8)}).quantize(
        *RKNN, "--effort", "plain"
    )
    got = rockchip.simulate(result.path, result.samples).outputs
    assert judge.sqnr(judge.simulate(result.path, result.samples), got) > 60


@needs_toolkit
def test_the_toolkit_joins_each_gate_to_its_conv(job):
    result = job(gated()).quantize(*RKNN, "--effort", "plain")
    kernels = rockchip.simulate(result.path, result.samples[:1]).kernels
    assert {"ConvExSwish", "ConvHardSwish", "ConvSigmoid"} <= {kernel.op for kernel in kernels}
    assert {kernel.type for kernel in kernels} == {"INT8"}


@needs_toolkit
@pytest.mark.parametrize("kept", ["Conv_left", "Conv_right", "Conv_h", "Mul_y"])
def test_float_and_integer_layers_may_read_one_tensor(job, kept):
    result = job(forked()).quantize(*RKNN, "--effort", "plain", "--keep-fp32", kept)
    assert sqnr_in_toolkit(result, result.samples)[0] > 28


@needs_toolkit
def test_the_toolkit_fails_where_inspect_says_so(job):
    result = job(cnn()).quantize(*RKNN, "--effort", "plain")
    [bias, *_] = [node for node in nodes(result.model) if node.input[0] == "ba_quantized"]
    del bias.input[2]
    onnx.save(result.model, result.path)
    assert "zero point" in broken_rules(result.path)
    with pytest.raises(rockchip.ToolkitError, match="IndexError"):
        rockchip.simulate(result.path, result.samples)
