"""`onnxq nnapi`, judged by the grammar that onnx2daq reads and by NNAPI's rules."""

import re

import judge
import numpy as np
import onnx
import pytest
from command import onnxq
from models import initializers, mobile_net, nodes, parse
from PIL import Image

SAME = {"MaxPool", "AveragePool", "GlobalAveragePool", "Relu", "Reshape", "Concat"}
# What the converter takes in uint8.
CONVERTIBLE = SAME | {"Add", "Conv", "Gemm", "Mul", "Sigmoid", "Softmax", "Tanh"}


def read_table(text):
    """Gives (scale, zero point, type) by name, and the tensors to dequantize after."""
    entries, ends = {}, []
    for line in text.split("\n"):
        if line.startswith("dequantize after: "):
            ends.append(line[18:])
            continue
        name, count, *rest = line.split()
        fields, (has_zero, *zero, kind) = rest[: abs(int(count))], rest[abs(int(count)) :]
        factors = fields if int(count) > 0 else [entries[field][0] for field in fields]
        assert int(count) in (1, -2)
        assert len(zero) == int(has_zero)
        assert kind in ("quant8_asymm", "int32")
        entries[name] = (np.prod(np.float32(factors)), int(zero[0]) if zero else 0, kind)
    return entries, ends


class Run:
    def __init__(self, folder, model, *flags, code=0):
        rng = np.random.default_rng(0)
        (folder / "images/class").mkdir(parents=True, exist_ok=True)
        for index in range(12):
            pixels = rng.integers(0, 256, (6, 8, 3), np.uint8)
            Image.fromarray(pixels).save(folder / f"images/class/{index}.png")
        onnx.save(model, folder / "net.onnx")
        files = [folder / "net.onnx", folder / "table.txt", "--image_dir", folder / "images"]
        self.process = onnxq("nnapi", *files, *flags, code=code)
        assert (folder / "table.txt").exists() == (code == 0)
        if code == 0:
            self.table, self.ends = read_table((folder / "table.txt").read_text())
            self.model = onnx.load(folder / "quant-net.onnx")

    def check_rules(self):
        table, stored = self.table, initializers(self.model)
        assert stored.keys() <= {port.name for port in self.model.graph.input}
        for node in nodes(self.model):
            assert node.op_type in CONVERTIBLE
            scale, zero, _ = output = table[node.output[0]]
            assert scale > 0
            assert 0 <= zero <= 255
            if node.op_type in SAME:
                inputs = node.input if node.op_type == "Concat" else node.input[:1]
                assert all(table[name] == output for name in inputs), node.name
            if node.op_type in ("Conv", "Gemm", "Mul"):
                product = table[node.input[0]][0] * table[node.input[1]][0]
                assert scale > product, node.name
            if node.op_type in ("Conv", "Gemm"):
                weight, *bias = node.input[1:]
                assert table[weight] == table[f"{weight}_conv_w"]
                assert stored[weight].dtype == np.uint8
                for name in bias:
                    assert table[name] == table[f"{name}_conv_b"] == (product, 0, "int32")
                    assert stored[name].dtype == np.int32


def test_the_table_keeps_every_rule(tmp_path):
    run = Run(tmp_path, mobile_net(), "--num_workers", 2)
    run.check_rules()
    assert run.ends == [""]
    assert next(iter(run.table)) == "x"
    assert all(tensor.raw_data for tensor in run.model.graph.initializer)
    original, stored = initializers(mobile_net()), initializers(run.model)
    for name in ("wd", "bd", "wy", "by"):
        scale, zero, _ = run.table[name]
        assert judge.sqnr(original[name], (stored[name].astype(float) - zero) * scale) > 40
    assert float(re.search(r"([\d.]+) dB", run.process.stdout)[1]) > 25


def test_scales_rise_until_the_product_rules_hold(tmp_path):
    """The bias leaves next to nothing after the Relu, and the Concat passes the raised scale on."""
    text = """(float[n,3,h,w] picture) => (y) {
        a = Conv(picture, wa[4,3,1,1], low)  norm = BatchNormalization(a, one, zero, zero, one)
        r = Relu(norm)  b = Conv(picture, tiny)  both = Concat<axis=1>(r, b)
        c = Conv(both, wc[4,8,1,1], low)  s = Sigmoid(c)  m = Mul(s, r)  y = Tanh(m)  }"""
    constants = {"low": [-9.0] * 4, "one": [1.0] * 4, "zero": [0.0] * 4}
    run = Run(
        tmp_path, parse(text, 13, tiny=np.full((4, 3, 1, 1), 1e-5), **constants), "--batch_size", 5
    )
    run.check_rules()
    assert not nodes(run.model, "BatchNormalization")
    assert run.table["s"][:2] == (1 / 256, 0)
    assert run.table["y"][:2] == (1 / 128, 128)
    assert [d.dim_value for d in run.model.graph.input[0].type.tensor_type.shape.dim] == [
        1,
        3,
        224,
        224,
    ]
    assert "3 batches" in run.process.stdout


def test_the_region_can_start_and_end_inside_the_model(tmp_path):
    flags = ["--float_input", "--quantize_after", "ra", "--dequantize_after", "rc"]
    run = Run(tmp_path, mobile_net(), *flags)
    assert run.ends == ["c"]  # onnx2daq fuses the Relu and forgets its output's name.
    assert not {"x", "wa", "pooled", "wy"} & run.table.keys()
    types = {name: array.dtype for name, array in initializers(run.model).items()}
    assert (types["wa"], types["wd"], types["wy"]) == (np.float32, np.uint8, np.float32)
    assert "no directive" in run.process.stderr


def test_a_float_input_leaves_no_dangling_reference(tmp_path):
    run = Run(tmp_path, mobile_net(), "--float_input")
    assert "x" not in run.table
    assert run.table["ba"][2] == "int32"


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--quantize_after", "ra"], "--float_input"),
        (["--dequantize_after", "nothing"], "`nothing` is no activation"),
        (["--dequantize_after", "p"], "also reads `ra`"),
        (["--float_input", "--quantize_after", "rd"], "also reads `ra`"),
    ],
)
def test_wrong_regions_are_refused(tmp_path, flags, said):
    assert said in Run(tmp_path, mobile_net(), *flags, code=2).process.stderr


def test_an_operator_that_nnapi_lacks_is_named_with_the_fix(tmp_path):
    model = parse("(float[1,3,8,8] x) => (y) { h = Conv(x, w[4,3,1,1])  y = Erf(h) }")
    assert "--dequantize_after h" in Run(tmp_path, model, code=1).process.stderr


def settings(node):
    return {
        attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute
    }


def test_operators_are_respelled_for_the_converter(tmp_path):
    text = """(float[n,3,8,8] x) => (y) {
        scaled = Div(x, two)  h = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(scaled, w[8,3,3,3])
        r = Clip(h, zero, tenth)  mean = ReduceMean<axes=[2,3], keepdims=0>(r)
        scores = MatMul(mean, v[8,4])  y = Softmax(scores) }"""
    run = Run(tmp_path, parse(text, 13, two=2.0, zero=0.0, tenth=0.1))
    run.check_rules()
    [conv], [gemm] = nodes(run.model, "Conv"), nodes(run.model, "Gemm")
    assert (settings(conv)["pads"], settings(gemm)["transB"]) == ([0, 0, 1, 1], 1)
    assert run.table["r"][0] * 255 == pytest.approx(0.1)
    assert float(re.search(r"([\d.]+) dB", run.process.stdout)[1]) > 25


@pytest.mark.parametrize(
    ("opset", "tail"), [(11, "y = Softmax(p)"), (13, "f = Flatten(p)  y = Softmax(f)")]
)
def test_a_softmax_over_pooled_channels_comes_before_any_reshape(tmp_path, opset, tail):
    text = (
        f"(float[n,3,h,w] x) => (y) {{ c = Conv(x, w[4,3,1,1])  p = GlobalAveragePool(c)  {tail} }}"
    )
    run = Run(tmp_path, parse(text, opset))
    run.check_rules()
    assert [node.op_type for node in nodes(run.model)][:3] == [
        "Conv",
        "GlobalAveragePool",
        "Softmax",
    ]


def test_a_gemm_reads_a_flattened_image_with_its_channels_last(tmp_path):
    model = parse("(float[1,3,4,4] x) => (y) { f = Flatten(x)  y = Gemm<transB=1>(f, w[5,48]) }")
    run = Run(tmp_path, model)
    scale, zero, _ = run.table["w"]
    wanted = initializers(model)["w"].reshape(5, 3, 16).transpose(0, 2, 1)
    assert judge.sqnr(wanted, (initializers(run.model)["w"].astype(float) - zero) * scale) > 40


@pytest.mark.parametrize(
    "step",
    [
        "Transpose<perm=[0,1,3,2]>(h)",
        "Conv<dilations=[2,2]>(h, v[4,4,3,3])",
        "Conv<group=2>(h, v[4,2,1,1])",
    ],
)
def test_what_the_converter_lacks_is_refused_or_else_named(tmp_path, step):
    model = parse(f"(float[1,3,8,8] x) => (y) {{ h = Conv(x, w[4,3,1,1])  y = {step} }}")
    assert "--dequantize_after h" in Run(tmp_path, model, code=1).process.stderr
    assert "in float either" in Run(tmp_path, model, "--dequantize_after", "h").process.stderr
