"""The choice of each layer's form, by cost, error and size."""

import judge
import language
import numpy as np
import onnx
import pytest
from command import onnxq
from models import initializers, nodes, parse

THIN = """(float[1,3,96,96] x) => (y) {
    a = Conv<pads=[1,1,1,1]>(x, wa[8,3,3,3], ba[8])
    d = Conv<pads=[1,1,1,1], group=8>(a, wd[8,1,3,3], bd[8])
    y = Conv(d, wy[8,8,1,1], by[8])
}"""
WIDE = """(float[1,3,48,48] x) => (y) {
    a = Conv<pads=[1,1,1,1]>(x, wa[64,3,3,3], ba[64])  r = Relu(a)
    p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)
    b = Conv<pads=[1,1,1,1]>(p, wb[128,64,3,3], bb[128])  s = Relu(b)
    y = Conv<pads=[1,1,1,1]>(s, wy[64,128,3,3], by[64])
}"""
STACK = """(float[16,128] x) => (y) {
    a = MatMul(x, wa[128,128])  b = MatMul(a, wb[128,128])  c = MatMul(a, wc[128,128])
    t = Tanh(c)  faint = Mul(t, little)  y = Add(b, faint)
}"""


def test_a_thin_model_runs_in_float_on_8_bit_weights_unless_integers_are_preferred(job):
    work = job(parse(THIN), count=6)
    result = work.quantize()
    assert judge.kernels(result.path) == judge.kernels(work.source)
    assert {layer["weight_bits"] for layer in result.report["layers"]} == {8}
    assert "no faster" in result.stdout
    assert result.sqnr()["y"] > 40
    assert judge.integer_layers(work.quantize("--prefer", "integers").path) == 3
    assert judge.integer_layers(work.quantize("--format", "qdq").path) == 3


def test_wide_layers_run_in_integers_and_no_pool_reads_codes_after_a_float_conv(job):
    result = job(parse(WIDE), count=6).quantize("--keep-fp32", "Conv_a")
    assert judge.integer_layers(result.path) == 2
    order = list(judge.kernels(result.path))
    assert order.index("MaxPool") < order.index("QuantizeLinear")
    assert result.sqnr()["y"] > 30


def test_a_correlation_runs_in_integers(job):
    text = """(float[1,16,24,24] scene, float[1,16,8,8] pattern) => (y) {
        a = Conv(scene, wa[64,16,3,3])  b = Conv(pattern, wb[64,16,3,3])  y = Conv(a, b) }"""
    result = job(parse(text)).quantize()
    assert judge.integer_layers(result.path) == 3
    assert result.sqnr()["y"] > 28


def test_a_size_limit_takes_bits_from_the_layer_that_matters_least(job):
    work = job(parse(STACK, little=0.01))
    limit = work.quantize("--weights-only").path.stat().st_size - 2000
    result = work.quantize("--weights-only", "--max-size", limit / 1e6)
    assert result.path.stat().st_size <= limit
    assert [layer["weight_bits"] for layer in result.report["layers"]] == [8, 8, 4]
    assert result.sqnr()["y"] > 35
    assert "against --max-size" in work.fail("--max-size", 0.01, code=3)


def tied_decoder(outlier=20.0):
    """Its head is its table, transposed, and a few channels of its norm are very large."""
    rng = np.random.default_rng(0)
    table = rng.normal(size=(1024, 128))
    gain = np.where(np.arange(128) % 16 == 0, outlier, 1.0)
    text = f"""(int64[b,n] input_ids, float[b,p,128] "{language.CACHE}")
            => (logits, "present.0.key") {{
        x = Gather(table, input_ids)  h = Mul(x, gain)
        key = MatMul(h, wk[128,128])  v = MatMul(h, wv[128,128])
        "present.0.key" = Concat<axis=1>("{language.CACHE}", key)
        both = Add(key, v)  logits = MatMul(both, head) }}"""
    return parse(text, table=table, head=table.T, gain=gain)


def tokens(rng, _):
    return {
        "input_ids": rng.integers(0, 1024, (1, 12)),
        language.CACHE: np.zeros((1, 0, 128), np.float32),
    }


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ([], {"MatMulIntegerToFloat": 3}),
        (["--weights-only"], {"MatMulNBits": 3, "GatherBlockQuantized": 1, "Cast": 0}),
    ],
)
def test_a_decoder_gets_8_bit_kernels_and_stores_its_tied_table_once(job, flags, wanted):
    work = job(tied_decoder(outlier=1.0), tokens)
    result = work.quantize(*flags)
    kernels = judge.kernels(result.path)
    assert {name: kernels[name] for name in wanted} == wanted
    assert result.path.stat().st_size < 1.2 * (1024 + 2 * 128) * 128
    assert min(result.sqnr()["logits"], result.simulated_sqnr()) > 30
    files = ("--float-model", work.source, "--qdq-model", result.path, "-c", work.calibration)
    shown = onnxq("debug", *files).stdout
    assert "(4 of 4)" in shown
    assert "Not compared" not in shown


def test_four_bit_blocks_spare_the_inputs_that_are_large(job):
    work = job(tied_decoder(), tokens)
    four_bits = ("--weights-only", "--weight-type", "int4")
    nearest = work.quantize(*four_bits, calibrate=False).sqnr()["logits"]
    saved = work.folder / "saved.json"
    result = work.quantize(*four_bits, "--save-overrides", saved)
    assert result.sqnr()["logits"] > nearest + 6
    assert len(nodes(result.model, "Mul")) == 1  # The factors are folded into the norm's.
    first = result.path.read_bytes()
    assert work.quantize(*four_bits, "--overrides", saved).path.read_bytes() == first


@pytest.mark.parametrize(
    "norm",
    [
        "SimplifiedLayerNormalization<epsilon=1e-5>(x, gain)",
        "com.microsoft.SkipSimplifiedLayerNormalization<epsilon=1e-5>(x, x, gain)",
    ],
)
def test_scaling_is_folded_into_fused_norms(job, norm):
    gain = np.where(np.arange(128) % 16 == 0, 20.0, 1.0)
    text = f"(float[1,12,128] x) => (float[1,12,64] y) {{ h = {norm}  y = MatMul(h, w[128,64]) }}"
    work = job(parse(text, domains={"com.microsoft": 1}, gain=gain))
    onnxq(*work.arguments, "--weights-only", "--weight-type", "int4")
    model = onnx.load(work.output)
    assert len(nodes(model)) == 2
    assert "gain" not in initializers(model)
    assert (
        judge.sqnr(*(judge.infer(path, work.samples)["y"] for path in (work.source, work.output)))
        > 28
    )
