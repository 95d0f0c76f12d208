"""Results in the runtimes that they are for: Qualcomm's HTP emulator, OpenCV and WebAssembly."""

import judge
import numpy as np
import pytest
from awkward import CASES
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

from bench.consumers import htp, opencv, web

ATTENTION = """(float[1,8,32] x, int64[1,8] attention_mask) => (y) {
    n = LayerNormalization(x, gain, shift[32])
    q = MatMul(n, wq[32,32])  k = MatMul(n, wk[32,32])  v = MatMul(n, wv[32,32])
    kt = Transpose<perm=[0,2,1]>(k)  raw = MatMul(q, kt)  scores = Div(raw, five)
    flags = Cast<to=1>(attention_mask)  padding = Sub(one, flags)  mask = Mul(padding, lowest)
    masked = Add(scores, mask)  p = Softmax(masked)  y = MatMul(p, v)
}"""
POOL_AFTER_FLOAT = """(float[1,4,8,8] x) => (y) {
    h = Conv(x, w[8,4,1,1])  t = Tanh(h)
    p = MaxPool<kernel_shape=[2,2]>(t)  y = Conv(p, v[4,8,1,1])
}"""
CORRELATION = """(float[1,8,12,12] scene, float[1,8,4,4] pattern) => (y) {
    a = Conv(scene, wa[16,8,1,1])  b = Conv(pattern, wb[16,8,1,1])  kernel = Reshape(b, shape)
    c = Conv<group=16>(a, kernel)  y = Conv(c, wy[8,16,1,1])
}"""


def attention():
    return parse(ATTENTION, gain=np.linspace(-1, 2, 32), five=5.0, one=1.0, lowest=-3.4e38)


def padded(rng, _):
    return {"attention_mask": (np.arange(8) < rng.integers(2, 8))[None].astype(np.int64)}


def sqnr_on_htp(result):
    session = htp.open_session(result.path)
    assert htp.placement(session) == (1, 0)
    samples = result.samples[:4]
    return judge.sqnr(
        judge.infer(result.source, samples)["y"], [session.run(None, feed)[0] for feed in samples]
    )


@pytest.mark.parametrize("width", ["uint8", "uint16"])
@pytest.mark.parametrize(
    ("model", "draw"),
    [
        (mobile_net, None),
        (transformer, None),
        (attention, padded),
        (lambda: parse(CORRELATION, shape=[16, 1, 4, 4]), None),
    ],
)
def test_the_htp_runs_the_whole_model(job, model, draw, width):
    result = job(model(), draw).quantize("--target", "qnn", "--activation-type", width)
    assert result.report["violations"] == []
    assert sqnr_on_htp(result) > 22


def test_a_mask_that_no_sample_uses_is_not_quantized_away(job):
    work = job(attention(), lambda *_: {"attention_mask": np.ones((1, 8), np.int64)})
    result = work.quantize("--target", "qnn", "--activation-type", "uint16")
    assert "falls back" in result.stderr
    rng = np.random.default_rng(0)
    assert result.sqnr([sample | padded(rng, 0) for sample in work.samples])["y"] > 22


def test_only_sensitive_nodes_get_16_bits(job):
    work = job(*offset_differences())
    narrow = sqnr_on_htp(work.quantize("--target", "qnn", "--activation-type", "uint8"))
    saved = work.folder / "saved.json"
    result = work.quantize("--target", "qnn", "--save-overrides", saved)
    assert [layer["activation_bits"] for layer in result.report["layers"]] == [16, 8, 8]
    assert sqnr_on_htp(result) > max(narrow + 10, 24)
    first = result.path.read_bytes()
    assert work.quantize("--target", "qnn", "--overrides", saved).path.read_bytes() == first


def test_16_bits_are_found_where_the_weights_error_hides_their_gain(job):
    """Each filter sums to zero, so the input's offset passes only through rounded weights."""
    filters = np.random.default_rng(0).normal(size=(8, 16, 1, 1))
    filters -= filters.mean(axis=1, keepdims=True)
    work = job(
        parse("(float[1,16,8,8] x) => (y) { y = Conv(x, filters) }", filters=filters),
        lambda rng, _: {"x": 100 + uniform(rng, 1, 16, 8, 8)},
    )
    narrow = sqnr_on_htp(work.quantize("--target", "qnn", "--activation-type", "uint8"))
    assert narrow < 20
    assert sqnr_on_htp(work.quantize("--target", "qnn")) > narrow + 10


@pytest.mark.parametrize(
    "name", [name for name in CASES if any(word in name for word in ("resize", "pool", "norm"))]
)
def test_a_model_that_breaks_no_rule_loads_on_the_htp(job, name):
    case = CASES[name]
    result = job(case.model(), case.draw, count=2, **case.save).quantize(
        "--target", "qnn", "--activation-type", "uint16", "--effort", "plain"
    )
    if result.report["violations"]:
        assert "for --target qnn" in result.stderr
    else:
        assert htp.placement(htp.open_session(result.path))[1] == 0


@pytest.mark.parametrize("opset", [17, 22])
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize(
    ("size", "pad", "is_refused"), [(9, 1, True), (9, 0, False), (8, 1, False)]
)
def test_the_htp_takes_a_pool_unless_its_last_window_is_left_out(
    job, opset, op, size, pad, is_refused
):
    text = f"""(float[1,4,8,{size}] x) => (y) {{
        h = Conv(x, w[8,4,1,1])
        p = {op}<kernel_shape=[2,2], strides=[2,2], pads=[0,{pad},0,{pad}], ceil_mode=1>(h)
        y = Conv(p, v[4,8,1,1])
    }}"""
    result = job(parse(text, opset), count=2).quantize("--target", "qnn", "--effort", "plain")
    assert bool(result.report["violations"]) == is_refused
    if not is_refused:
        assert htp.placement(htp.open_session(result.path))[1] == 0


def test_the_provider_gives_the_htps_numbers_and_names_what_fell_back(job):
    text = """(float[1,4,8,8] x) => (y) {
        h = Conv(x, w[8,4,1,1])  m = Asinh(h)  y = Conv(m, v[4,8,1,1]) }"""
    result = job(parse(text)).quantize(
        "--target",
        "qnn",
        "--provider",
        "qnn",
        "--provider-option",
        "htp_graph_finalization_optimization_mode=1",
        verify=True,
    )
    checked = result.report["verification"]
    assert "Asinh_m" in checked["placement"]["cpu_nodes"]
    assert (checked["placement"]["partitions"], checked["simulated"]) == (2, False)
    assert "lacks this operator" in result.stderr
    session = htp.open_session(result.path, may_fall_back=True)
    got = [session.run(None, feed)[0] for feed in result.verified_samples]
    own = judge.sqnr(judge.infer(result.source, result.verified_samples)["y"], got)
    assert checked["worst_sqnr_db"] == pytest.approx(own, abs=0.1)
    assert "Asinh_m" in onnxq("inspect", result.path, "--provider", "qnn").stderr


def test_providers_go_by_short_or_full_names(job):
    work = job(cnn())
    for name in ("azure", "AzureExecutionProvider"):
        assert "took no node" in work.quantize("--provider", name, verify=True).stderr
    assert "cannot be loaded" in work.fail("--provider", "other", "--provider-library", work.source)


def sizes_of(model):
    return [size.dim_value for size in model.graph.input[0].type.tensor_type.shape.dim]


def test_free_sizes_are_fixed_by_the_samples_or_by_a_flag(job):
    work = job(cnn(shape="n,4,h,w"), lambda rng, _: {"x": uniform(rng, 1, 4, 6, 7)})
    result = work.quantize("--target", "qnn")
    assert sizes_of(result.model) == [1, 4, 6, 7]
    assert sqnr_on_htp(result) > 25
    assert sizes_of(work.quantize().model) == [0, 4, 0, 0]
    assert sizes_of(work.quantize("--input-shape", "x=2x4x5x5", calibrate=False).model) == [
        2,
        4,
        5,
        5,
    ]


@pytest.mark.parametrize("form", ["qdq", "qlinear"])
@pytest.mark.parametrize("model", [mobile_net, lambda: parse(POOL_AFTER_FLOAT)])
def test_opencv_runs_a_generic_model(job, model, form):
    result = job(model()).quantize("--target", "generic", "--format", form)
    assert (
        judge.sqnr(
            judge.infer(result.source, result.samples)["y"], opencv.run(result.path, result.samples)
        )
        > 25
    )


@pytest.mark.skipif(not web.PREFIX.exists(), reason="./dev test installs onnxruntime-web")
def test_webassembly_runs_full_range_weights(job):
    with web.start() as runtime:
        for model in (mobile_net, transformer):
            result = job(model()).quantize("--target", "wasm", "--prefer", "integers")
            assert (
                max(
                    np.abs(w).max()
                    for w in initializers(result.model).values()
                    if w.dtype == np.int8
                )
                == 127
            )
            wanted = judge.infer(result.source, result.samples)["y"]
            assert judge.sqnr(wanted, runtime.run(result.path, result.samples)) > 25


def test_webgpu_gets_float16_and_blocks_and_no_integer_operator(job):
    result = job(transformer()).quantize("--target", "webgpu", "--weight-type", "int4")
    assert len(nodes(result.model, "MatMulNBits")) == 5
    assert not [
        node
        for node in nodes(result.model)
        if "Linear" in node.op_type or "Integer" in node.op_type
    ]
    assert all(node.output[0].endswith("_float16") for node in nodes(result.model, "MatMulNBits"))
    assert result.report["float_type"] == "float16"
    assert result.sqnr()["y"] > 10
