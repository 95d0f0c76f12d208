"""Weights whose layout makes the usual scales too coarse, or too many."""

import judge
import numpy as np
import pytest
from debugging import Case
from models import initializers, parse, uniform

FORMS = [[], ["--effort", "plain"], ["--weights-only"], ["--dynamic"]]


def normalized(layer, gains):
    text = f"""(float[1,16,8,8] x) => (y) {{
        h = {layer}
        n = BatchNormalization(h, gains, shift[16], zeros, ones)
        y = Tanh(n) }}"""
    return parse(text, gains=np.float32(gains), zeros=np.zeros(16), ones=np.ones(16))


@pytest.mark.parametrize("flags", FORMS)
@pytest.mark.parametrize("groups", [16, 4])
def test_a_norm_after_a_grouped_transposed_conv_costs_no_accuracy(job, groups, flags):
    layer = f"ConvTranspose<group={groups}, pads=[1,1,1,1]>(x, w[16,{16 // groups},3,3])"
    result = job(normalized(layer, np.repeat([100, 1, 1, 1], 4))).quantize(*flags)
    # The loud channels saturate the Tanh, so it is the quiet ones that tell.
    expected, actual = (
        np.array(judge.infer(path, result.samples)["y"])[:, :, 4:]
        for path in (result.source, result.path)
    )
    assert judge.sqnr(expected, actual) > 35


@pytest.mark.parametrize("gains", [np.geomspace(1, 100, 16), [100] * 12 + [0.5] * 4])
def test_debug_shows_quiet_channels_that_a_shared_scale_rounds_away(job, gains):
    model = normalized("Conv<group=16, pads=[1,1,1,1]>(x, w[16,1,3,3])", gains)
    work = Case(job(model)).by_onnxq("--weights-only", "--per-tensor")
    report = work.debug()
    [weight] = report["weights"]
    assert weight["sqnr_db"] > 33
    assert weight["channel_sqnr_db"] < 20
    assert [(f["layer"], f["cause"]) for f in report["findings"]] == [("Conv_h", "uneven channels")]
    assert "--per-tensor" not in report["command"]


@pytest.mark.parametrize("flags", [[], ["--weights-only"], ["--dynamic"]])
@pytest.mark.parametrize("loudness", [1, 300])
def test_short_rows_get_scales_of_their_own_only_if_they_differ(job, flags, loudness):
    table = uniform(np.random.default_rng(0), 8000, 4)
    table[40:] *= loudness  # The samples read only rows before these.
    text = "(int64[8] ids) => (y) { e = Gather(table, ids)  y = MatMul(e, w[4,16]) }"
    work = job(parse(text, table=table))
    result = work.quantize(*flags)
    assert result.sqnr()["y"] > 30
    assert result.path.stat().st_size < (0.3 if loudness == 1 else 0.55) * table.nbytes
    assert Case(work).debug()["weight_sqnr_db"]["table"] > 40


@pytest.mark.parametrize("flags", FORMS)
def test_the_weights_of_fused_experts_are_stored_in_8_bits(job, flags):
    text = """(float[12,32] x) => (float[12,32] y) {
        route = MatMul(x, router[32,4])
        y = com.microsoft.MoE<k=2, activation_type="swiglu", swiglu_fusion=1,
            activation_alpha=1.0, activation_beta=0.0, swiglu_limit=100.0,
            normalize_routing_weights=1>(x, route, up[4,64,32], "", down[4,32,32]) }"""
    model = parse(text, domains={"com.microsoft": 1})
    result = job(model).quantize(*flags, "--keep-fp32", "MatMul_route")
    assert result.sqnr()["y"] > 35
    assert {a.dtype.name for a in initializers(result.model).values() if a.size > 1000} == {"int8"}
