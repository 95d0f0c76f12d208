"""Options that constrain the choice without switching it, and models that once misled it."""

import judge
import numpy as np
import onnx
import pytest
from models import draw_samples, initializers, nodes, parse, save_samples, uniform
from random_models import KINDS
from test_allocation import tied_decoder, tokens

HALF = ("--float-type", "float16")


def weight_types(result):
    return {w.dtype.name for w in initializers(result.model).values() if w.size > 1000}


@pytest.mark.parametrize("kind", KINDS)
def test_a_budget_that_float16_meets_is_met(job, kind):
    work = job(KINDS[kind](0), count=10)
    assert work.quantize(*HALF).sqnr()["y"] > 58
    result = work.quantize(*HALF, "--min-sqnr", 55)
    assert result.sqnr()["y"] > 55
    assert weight_types(result) == {"float16"}


@pytest.mark.parametrize("repeated", [HALF, ()], ids=["with the flag", "without it"])
def test_a_float16_conversion_replays_as_float16(job, repeated):
    work = job(parse("(float[1,8,64] x) => (y) { y = MatMul(x, w[64,64]) }"))
    saved = work.folder / "saved.json"
    first = work.quantize(*HALF, "--save-overrides", saved).path.read_bytes()
    result = work.quantize(*repeated, "--overrides", saved)
    assert weight_types(result) == {"float16"}
    assert result.path.read_bytes() == first


@pytest.mark.parametrize(
    ("flags", "bits", "least"),
    [(("--weights-only", "--op-types", "MatMul"), 8, 30), (("--weight-type", "int4"), 4, 15)],
    ids=["op-types", "int4"],
)
def test_a_decoder_keeps_its_blocks(job, flags, bits, least):
    result = job(tied_decoder(outlier=1.0), tokens).quantize(*flags)
    assert judge.kernels(result.path)["MatMulNBits"] == 3
    assert not nodes(result.model, "QuantizeLinear", "DynamicQuantizeLinear")
    *layers, head = nodes(result.model, "MatMulNBits")
    assert [onnx.helper.get_node_attr_value(node, "bits") for node in layers] == [bits, bits]
    assert onnx.helper.get_node_attr_value(head, "bits") >= bits
    assert result.sqnr()["logits"] > least


@pytest.mark.parametrize("layout", [np.tile, np.repeat])
def test_copies_of_a_sample_are_not_both_fitted_and_held_out(job, layout):
    """With so few rows for 128 inputs, fitting does better on the rows that it has seen."""
    model = parse("(float[1,128] x) => (y) { y = MatMul(x, w[128,256]) }")
    four_bits = ("--weights-only", "--weight-type", "int4")
    work = job(model, count=6)
    alone = work.quantize(*four_bits).path.read_bytes()
    save_samples(work.calibration, [work.samples[i] for i in layout(np.arange(6), 5)])
    result = work.quantize(*four_bits, verify=True)
    true = result.sqnr(draw_samples(model, 32, seed=5))["y"]
    assert result.report["verification"]["worst_sqnr_db"] == pytest.approx(true, abs=1.5)
    assert result.report["calibration"]["held_out"] == 1
    assert result.path.read_bytes() == alone


@pytest.mark.parametrize("budget", [40])
def test_a_budget_is_met_beside_a_branch_that_no_sample_reaches(job, budget):
    model = parse("""(float[64,128] x, bool go) => (float[64,128] y) {
        h = MatMul(x, u[128,128])
        y = If(go)<then_branch = yes () => (float[64,128] a) { a = MatMul(h, w[128,128]) },
                   else_branch = no () => (float[64,128] b) { b = MatMul(h, v[128,128]) }>
    }""")
    result = job(model, lambda *_: {"go": np.array(True)}, 10).quantize("--min-sqnr", budget)
    assert result.sqnr(result.verified_samples)["y"] >= budget
    other = draw_samples(model, 4, lambda *_: {"go": np.array(False)})
    assert result.sqnr(other)["y"] > min(budget, 40) - 1


def test_a_spectrogram_stays_precise_and_the_layers_after_it_run_in_integers(job):
    """A loud tone leaves the other bands to rounding errors, which the logarithm magnifies."""
    angles = 2 * np.pi * np.outer(np.arange(65), np.arange(128)) / 128
    window = np.hanning(128)
    text = """(float[1,1,8192] x) => (y) {
        re = Conv<strides=[32]>(x, cosines)  im = Conv<strides=[32]>(x, sines)
        a = Mul(re, re)  b = Mul(im, im)  power = Add(a, b)
        floor = Add(power, tiny)  log = Log(floor)
        h = Conv<pads=[1,1]>(log, wh[128,65,3])  r = Relu(h)
        g = Conv<pads=[1,1]>(r, wg[128,128,3])  s = Relu(g)  y = Conv(s, wy[32,128,1]) }"""
    cosines, sines = ((wave(angles) * window)[:, None] for wave in (np.cos, np.sin))
    model = parse(text, cosines=cosines, sines=sines, tiny=1e-9)

    def tone(rng, _):
        wave = np.sin(rng.uniform(0.2, 2) * np.arange(8192)).astype(np.float32)
        return {"x": wave + 1e-3 * uniform(rng, 1, 1, 8192)}

    result = job(model, tone, 10).quantize()
    stored = initializers(result.model)
    transforms = [node for node in nodes(result.model) if node.name in ("Conv_re", "Conv_im")]
    assert [node.input[0] for node in transforms] == ["x", "x"]
    assert [w.dtype.kind for w in stored.values() if w.shape == cosines.shape] == ["f", "f"]
    assert judge.integer_layers(result.path) >= 2
    assert result.sqnr(draw_samples(model, 4, tone, seed=5))["y"] > 25


@pytest.mark.parametrize("flags", [(), ("--weights-only",), ("--dynamic",)], ids=str)
def test_a_tied_head_before_log1p_is_not_kept_in_float(job, flags):
    """SPLADE's head. Its logarithm is of one and more, where it shrinks errors."""
    table = np.random.default_rng(0).normal(0, 0.1, (2048, 128))
    text = """(int64[1,32] ids) => (y) {
        e = Gather(table, ids)  h = MatMul(e, wh[128,128])  n = LayerNormalization(h, ones)
        head = Transpose(table)  logits = MatMul(n, head)
        r = Relu(logits)  more = Add(r, one)  log = Log(more)
        y = ReduceMax<axes=[1], keepdims=0>(log) }"""
    model = parse(text, table=table, ones=np.ones(128), one=1.0)
    work = job(model, lambda rng, _: {"ids": rng.integers(0, 2048, (1, 32))}, 10)
    result = work.quantize(*flags)
    assert result.path.stat().st_size < 0.3 * work.source.stat().st_size
    assert result.sqnr()["y"] > 35


@pytest.mark.parametrize("flags", [(), ("--weights-only",), ("--dynamic",)], ids=" ".join)
def test_small_weights_that_meet_large_inputs_keep_their_precision(job, flags):
    gains = np.where(np.arange(128) % 40 == 3, 300, 1).astype(np.float32)
    weight = uniform(np.random.default_rng(0), 128, 128) / gains[:, None]
    model = parse("(float[1,24,128] x) => (y) { y = MatMul(x, w) }", w=weight)
    result = job(model, lambda rng, _: {"x": uniform(rng, 1, 24, 128) * gains}).quantize(*flags)
    assert result.sqnr()["y"] > 30
    assert result.path.stat().st_size < 0.35 * result.source.stat().st_size


def test_finalists_are_few_even_if_all_are_far_off(job):
    # The strings are so long, and their characters so near a tie, that any error changes them.
    layers = "  ".join(f"h{i + 1} = MatMul(h{i}, w{i}[32,32])" for i in range(12))
    text = f"(float[1,4000,32] x) => (y) {{ h0 = Relu(x)  {layers}  y = MatMul(h12, v[32,200]) }}"
    result = job(parse(text), count=10).quantize("--task", "ctc")
    assert 1 < len(result.report["steps"]) <= 5


def test_a_layer_whose_input_never_changes_is_fitted_without_a_warning(job):
    # As in DETR's first decoder layer, whose queries start at zero.
    model = parse("""(float[1,100,64] x) => (y) {
        none = Sub(x, x)  same = Add(none, start[64])  h = MatMul(same, w[64,64])
        queries = Add(h, b[64])  g = MatMul(x, v[64,64])  y = Add(queries, g) }""")
    result = job(model).quantize("--weights-only")
    assert "nearest codes" not in result.stderr
    assert result.sqnr()["y"] > 40
