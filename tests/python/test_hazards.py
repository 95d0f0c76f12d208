"""Models on which 8 bits, or the runtime's reading of a quantized graph, easily go wrong."""

import json

import judge
import numpy as np
import onnx
import pytest
from awkward import Case, image
from models import initializers, nodes, parse, uniform
from onnx import TensorProto, helper

FORMS = {
    "standard": [],
    "plain": ["--effort", "plain"],
    "qlinear": ["--format", "qlinear"],
    "int8": ["--activation-type", "int8", "--effort", "plain"],
    "int8 qlinear": ["--activation-type", "int8", "--format", "qlinear", "--effort", "plain"],
    "weights-only": ["--weights-only"],
    "dynamic": ["--dynamic"],
}
ANGLES = np.outer(np.arange(17), np.arange(32)) * np.pi / 16
WINDOW = np.hanning(32)
CORNERS = np.array([[x, y, x + 2.37, y + 3.11] for x in range(4) for y in range(4)])


def tone(rng, _):
    """One loud frequency, so that most of the spectrum is nearly zero."""
    wave = np.sin(rng.uniform(0.3, 2.5) * np.arange(256)) + 1e-3 * rng.normal(size=256)
    return {"x": wave.reshape(1, 1, -1).astype(np.float32)}


def pool(op, opset, pads):
    window = f"kernel_shape=[2,2], strides=[3,3], pads=[{pads}], ceil_mode=1"
    return image(f"m = {op}<{window}>(h)", opset)


def product(body, **constants):
    return Case(f"(float[1,8,20] x) => (y) {{ {body} }}", 0, constants=constants)


HAZARDS = {
    "scaled_relu_beside_a_skip": image(
        "s = Mul(h, k)  r = Relu(s)  c = Conv(r, w[8,8,1,1], b)  m = Add(c, h)",
        k=0.5,
        b=np.linspace(-2, 2, 8),
    ),
    "clip_after_softmax": image(
        "p = Softmax<axis=1>(h)  m = Clip(p, low, high)", low=0.0, high=0.3
    ),
    "softmax_of_one": image("one = Conv(h, w[1,8,1,1])  p = Softmax<axis=1>(one)  m = Mul(h, p)"),
    "softmax_that_is_of_one_in_some_samples": Case(
        """(float[4,n,16] x) => (float[4,n,8] y) {
            h = MatMul(x, w[16,8])  p = Softmax<axis=1>(h)  y = MatMul(p, v[8,8])
        }""",
        0,
        draw=lambda rng, i: {"x": uniform(rng, 4, 1 + i % 3, 16)},
    ),
    "mean_of_a_centred_tensor": image(
        """n = InstanceNormalization(h, gain, shift)  t = Conv(n, w[8,8,1,1])
           p = GlobalAveragePool(t)  e = Conv(p, v[8,8,1,1])  s = Sigmoid(e)  m = Mul(t, s)""",
        gain=np.ones(8),
        shift=np.zeros(8),
    ),
    "resize_axes_by_scale": image("m = Resize<axes=[3,2]>(h, , k)", 18, k=[2.0, 3.0]),
    "resize_axes_by_size": image("m = Resize<axes=[-1]>(h, , , k)", 18, k=[12]),
    "resize_keeping_aspect": image(
        'm = Resize<axes=[2,3], keep_aspect_ratio_policy="not_larger">(h, , , k)', 18, k=[12, 16]
    ),
    "antialiased_resize": image(
        'm = Resize<mode="linear", antialias=1>(h, , k)', 18, k=[1.0, 1, 0.5, 0.5]
    ),
    "pad_axes": image('m = Pad<mode="edge">(h, pads, , axes)', 18, pads=[1, 2], axes=[2]),
    "depth_to_space": image("w = Conv(h, v[32,8,1,1])  m = DepthToSpace<blocksize=2>(w)"),
    **{
        f"last_window_of_{op}_{opset}": pool(op, opset, "1,1,1,1")
        for op in ("MaxPool", "AveragePool")
        for opset in (17, 22)
    },
    "padding_before_a_last_window": image(
        """r = Relu(h)  p = Pad(r, pads)
           m = AveragePool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(p)""",
        pads=[0, 0, 1, 1, 0, 0, 0, 0],
    ),
    "add_that_widens_a_product": product("t = MatMul(x, w[20,1])  y = Add(t, b[6])"),
    "add_that_raises_the_rank": product("t = MatMul(x, w[20,6])  y = Add(t, b[1,1,1,6])"),
    "vector_weight": product("t = MatMul(x, w[20])  y = Add(t, b[8])"),
    "identity_transpose_before_gemm": Case(
        """(float[3,16] x) => (y) {
            a = Gemm<alpha=0.5>(x, w[16,8])  b = Transpose<perm=[0,1]>(a)  c = Transpose(b)
            y = Gemm<alpha=-2.0, transA=1, transB=1>(c, v[4,8])
        }""",
        0,
    ),
    "log_spectrogram": Case(
        """(float[1,1,256] x) => (y) {
            re = Conv<strides=[16]>(x, cosines)  im = Conv<strides=[16]>(x, sines)
            a = Mul(re, re)  b = Mul(im, im)  power = Add(a, b)  t = Transpose<perm=[0,2,1]>(power)
            bands = MatMul(t, filters)  floor = Add(bands, tiny)  log = Log(floor)
            y = MatMul(log, w[8,16])
        }""",
        0,
        constants={
            "cosines": (np.cos(ANGLES) * WINDOW)[:, None],
            "sines": (np.sin(ANGLES) * WINDOW)[:, None],
            "filters": np.maximum(0, 1 - abs(np.arange(17)[:, None] / 2 - np.arange(8) - 0.3)),
            "tiny": 1e-7,
        },
        draw=tone,
    ),
    **{
        f"product_into_{op}": Case(
            f"""(float[8,4] x) => (y) {{
                h = MatMul(x, w[4,16])  r = Relu(h)  p = MatMul(r, v[16,16])  far = Mul(p, k)
                wave = {op}(far)  y = MatMul(wave, u[16,16])
            }}""",
            0,
            constants={"k": 3.0},
        )
        for op in ("Sin", "Cos", "Exp")
    },
    "timesteps": Case(
        """(float[8,1] t) => (y) {
            p = MatMul(t, rates)  s = Sin(p)  c = Cos(p)  e = Concat<axis=1>(s, c)
            y = MatMul(e, w[32,16])
        }""",
        0,
        constants={"rates": np.geomspace(1, 1e-3, 16)[None]},
        draw=lambda rng, _: {"t": 500 * (1 + uniform(rng, 8, 1))},
    ),
    "table_of_boxes": Case(
        """(float[1,4,8,8] x, int64[3] picks) => (y) {
            h = Conv(x, w[8,4,1,1])  boxes = Gather(corners, picks)  batch = Mul(picks, zero)
            crops = RoiAlign<output_height=2, output_width=2>(h, boxes, batch)
            y = Conv(crops, v[4,8,1,1])
        }""",
        0,
        constants={
            "corners": np.concatenate([CORNERS, np.add(CORNERS, [0, 0, 90, 90])]),
            "zero": 0,
        },
    ),
}


@pytest.mark.parametrize("name", HAZARDS)
def test_a_hazard_is_right_in_every_form(job, name):
    case = HAZARDS[name]
    work = job(case.model(), case.draw)
    expected = judge.infer(work.source, work.samples)["y"]
    for form, flags in FORMS.items():
        actual = judge.infer(work.quantize(*flags, verify=True).path, work.samples)["y"]
        assert [y.shape for y in actual] == [y.shape for y in expected], form
        assert judge.sqnr(expected, actual) > 24, form


@pytest.mark.parametrize("op", ["Sin", "Cos", "Exp"])
def test_without_samples_only_the_layer_that_feeds_a_magnifier_stays_float(job, op):
    result = job(HAZARDS[f"product_into_{op}"].model()).quantize(calibrate=False)
    stored = initializers(result.model).items()
    assert [name[0] for name, array in stored if array.size >= 64 and array.itemsize > 1] == ["v"]


@pytest.mark.parametrize(
    "activation",
    ["s = Sin(h)  q = Mul(s, s)  m = Add(h, q)", "e = Exp(h)  p = Add(e, one)  m = Log(p)"],
    ids=["snake", "softplus"],
)
def test_a_spelled_out_activation_is_no_magnifier(job, activation):
    result = job(image(activation, one=1.0).model()).quantize("--effort", "plain")
    assert judge.integer_layers(result.path) == 2


def test_overrides_that_differ_across_a_relu(job):
    work = job(image("m = Relu(h)").model())
    overrides = work.folder / "overrides.json"
    tensors = {"h": {"range": [-8, 8]}, "m": {"range": [0, 2.5]}}
    overrides.write_text(json.dumps({"version": 1, "tensors": tensors}))
    for form in ("standard", "plain", "qlinear"):
        assert work.quantize(*FORMS[form], "--overrides", overrides).sqnr()["y"] > 22, form


@pytest.mark.parametrize(
    "flags",
    [
        ["--weights-only"],
        ["--activation-type", "uint16"],
        ["--weights-only", "--per-tensor", "--weight-type", "int4"],
    ],
    ids=" ".join,
)
def test_the_runtime_rounds_no_input_that_the_model_does_not(job, flags):
    work = job(parse("(float[8,64] x) => (y) { h = MatMul(x, w[64,64])  y = MatMul(h, v[64,64]) }"))
    path = work.quantize(*flags).path
    assert "MatMulNBits" not in judge.kernels(path)
    assert judge.sqnr(judge.simulate(path, work.samples), judge.infer(path, work.samples)["y"]) > 70


def in_bfloat16(model):
    [tensor] = [t for t in model.graph.initializer if t.name == "table"]
    values = onnx.numpy_helper.to_array(tensor)
    tensor.CopyFrom(helper.make_tensor("table", TensorProto.BFLOAT16, values.shape, values.ravel()))


def lookup(body, **changes):
    constants = {"zero": [0], "one": [1], "first": [64], "sizes": [3, 64, 256], "half": 0.5}
    text = f"(float[3,64] x, int64[3] ids) => (float[3,n] y) {{ {body} }}"
    return Case(text, 0, constants=constants, **changes)


TIED = "e = Gather(table[256,64], ids)  h = Add(e, x)"
HIDDEN = {
    "tied_head": lookup(f"{TIED}  t = Transpose(table)  y = MatMul(h, t)"),
    "tied_gemm": lookup(f"{TIED}  y = Gemm<transB=1>(h, table)"),
    "tied_in_branches": lookup(
        f"""{TIED}  total = ReduceSum<keepdims=0>(x)  flag = Greater(total, half)
        y = If(flag)<
            then_branch = yes () => (float[3,256] a) {{ t = Transpose(table)  a = MatMul(h, t) }},
            else_branch = no () => (float[3,256] b) {{ u = Transpose(table)  b = MatMul(e, u) }}>"""
    ),
    "modulated": lookup(
        "style = ReduceMax<axes=[0]>(x)  m = Mul(table[256,64], style)  y = Gemm<transB=1>(x, m)"
    ),
    "expanded": lookup(
        """all = Expand(table[1,64,256], sizes)  rows = Unsqueeze(x, one)
           p = MatMul(rows, all)  y = Squeeze(p, one)"""
    ),
    "sliced": lookup(
        """start = Slice(ids, zero, one)  end = Add(start, first)
           part = Slice(table[128,128], start, end, zero)  y = MatMul(x, part)"""
    ),
    "experts": lookup(
        """which = Unsqueeze(ids, one)  chosen = GatherND(table[32,64,8], which)
           rows = Unsqueeze(x, one)  p = MatMul(rows, chosen)  y = Squeeze(p, one)"""
    ),
    "bfloat16_rows": lookup(
        "e = Gather(table[512,64], ids)  f = Cast<to=1>(e)  h = Add(f, x)  y = MatMul(h, w[64,4])",
        edit=in_bfloat16,
    ),
    "bfloat16_table": lookup(
        "f = Cast<to=1>(table[512,64])  e = Gather(f, ids)  h = Add(e, x)  y = MatMul(h, w[64,4])",
        edit=in_bfloat16,
    ),
}


@pytest.mark.parametrize("name", HIDDEN)
def test_a_hidden_weight_is_stored_once_in_8_bits(job, name):
    model = HIDDEN[name].model()
    elements = initializers(model)["table"].size
    work = job(model)
    for form in ("standard", "plain", "qlinear", "weights-only", "dynamic"):
        result = work.quantize(*FORMS[form], verify=True)
        large = [array for array in initializers(result.model).values() if array.size >= 2048]
        assert [(array.size, array.itemsize) for array in large] == [(elements, 1)], form
        assert result.sqnr()["y"] > 25, form
        assert result.report["float_constants"] == [], form
        if name == "tied_head" and form != "weights-only":
            assert judge.integer_layers(result.path) == 1, form
            assert len(nodes(result.model, "Transpose")) == 1


def test_a_large_constant_left_in_float_is_named(job):
    model = parse("(float[64,64] x) => (y) { h = MatMul(x, w[64,64])  y = Add(h, grid[64,64]) }")
    result = job(model).quantize("--weights-only")
    assert result.report["float_constants"] == [{"name": "grid", "bytes": 4 * 64 * 64}]
    assert "`grid`" in result.stdout
