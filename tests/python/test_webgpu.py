"""`--target webgpu` on a software adapter: in the plugin, and in onnxruntime-web's two backends."""

import os

import judge
import numpy as np
import onnx
import pytest
from command import onnxq
from gpus import DEFAULT_IMPORT, WEBGPU_IMPORT, require
from language import decoder
from language import encoder as two_tables
from models import cnn, mobile_net, nodes, parse, transformer, uniform

from bench.consumers import lavapipe, providers
from bench.errors import BenchError

pytest_plugins = ["gpus"]
ENCODER = """(float[b,n,32] x, float[b,n] attention_mask) => (y) {
    q = MatMul(x, wq[32,32])  k = MatMul(x, wk[32,32])  v = MatMul(x, wv[32,32])
    q4 = Reshape(q, split)  k4 = Reshape(k, split)  v4 = Reshape(v, split)
    qt = Transpose<perm=[0,2,1,3]>(q4)  kt = Transpose<perm=[0,2,3,1]>(k4)
    vt = Transpose<perm=[0,2,1,3]>(v4)
    raw = MatMul(qt, kt)  scores = Mul(raw, scale)
    rows = Unsqueeze(attention_mask, axes)
    MASKING
    p = Softmax(masked)  mixed = MatMul(p, vt)  back = Transpose<perm=[0,2,1,3]>(mixed)
    joined = Reshape(back, whole)  y = MatMul(joined, wy[32,32])
}"""
ADDED = "padding = Sub(one, rows)  terms = Mul(padding, lowest)  masked = Add(scores, terms)"
FILLED = """hides = Less(rows, one)  size = Shape(scores)  hidden = Expand(hides, size)
    masked = Where(hidden, lowest, scores)"""
BENT = "masked = Softsign(scores)"


def encoder(masking=ADDED):
    constants = {"split": [0, 0, 2, 16], "whole": [0, 0, 32], "axes": [1, 2]}
    text = ENCODER.replace("MASKING", masking)
    return parse(text, scale=0.7, one=1.0, lowest=-3.4e38, **constants)


def padded(length):
    def draw(rng, _):
        mask = np.arange(length) < np.array([[length], [length - 3]])
        x = rng.normal(size=(2, length, 32))
        return {"x": x.astype(np.float32), "attention_mask": mask.astype(np.float32)}

    return draw


def one_step(rng, _):
    return {
        "input_ids": rng.integers(0, 32, (1, 4)),
        "attention_mask": np.ones((1, 6), np.int64),
        "position_ids": np.arange(2, 6)[None],
        "past_key_values.0.key": rng.normal(size=(1, 2, 32)).astype(np.float32),
    }


def two_kinds(rng, _):
    shape = (1, 6)
    return {
        "input_ids": rng.integers(0, 32, shape),
        "attention_mask": np.ones(shape, np.int64),
        "token_type_ids": rng.integers(0, 2, shape),
    }


def sqnr_of(result, outputs):
    wanted = next(iter(judge.infer(result.source, result.samples[: len(outputs)]).values()))
    return judge.sqnr(wanted, outputs)


@pytest.mark.parametrize(
    ("model", "draw"), [(mobile_net, None), (encoder, padded(9)), (two_tables, two_kinds)]
)
def test_every_backend_runs_the_default_in_float16(job, webgpu, node, model, draw):
    result = job(model(), draw).quantize("--target", "webgpu")
    assert result.report["float_type"] == "float16"
    assert result.report["output"]["web_import"] == DEFAULT_IMPORT
    feeds = result.samples[:2]
    outcome = webgpu.run(result.path, feeds)
    assert not outcome.on_cpu
    assert outcome.on_gpu["MultiHeadAttention"] == (model is encoder)
    assert sqnr_of(result, outcome.outputs) > 33
    for module in (DEFAULT_IMPORT, WEBGPU_IMPORT):
        assert sqnr_of(result, node.run(module, result.path, feeds)) > 33


def test_chromium_runs_4_bits_and_a_long_sequence_with_either_import(job, chromium):
    flags = ["--target", "webgpu", "--weight-type", "int4", "--float-type", "float32"]
    result = job(encoder(), padded(40)).quantize(*flags)
    assert len(nodes(result.model, "MatMulNBits", "MultiHeadAttention")) == 5
    feeds = result.samples[:1]
    on_cpu = judge.infer(result.path, feeds)["y"]
    assert sqnr_of(result, on_cpu) > 10
    for module in (DEFAULT_IMPORT, WEBGPU_IMPORT):
        assert judge.sqnr(on_cpu, chromium.run(module, result.path, feeds)) > 30


def test_the_plugin_attends_to_a_long_sequence_without_subgroups(job):
    require(lavapipe.PREFIX)
    result = job(encoder(), padded(40)).quantize("--target", "webgpu")
    with providers.start("webgpu", lavapipe.environment(has_subgroups=False)) as plugin:
        assert sqnr_of(result, plugin.run(result.path, result.samples[:1]).outputs) > 33


def test_the_summary_names_the_import_that_8_bit_blocks_need(job, node):
    work = job(decoder(), one_step)
    feeds = work.samples[:1]
    result = work.quantize("--target", "webgpu", "--fold-at-load")
    assert result.report["output"]["web_import"] == DEFAULT_IMPORT
    assert sqnr_of(result, node.run(DEFAULT_IMPORT, result.path, feeds)) > 33
    result = work.quantize("--target", "webgpu")
    assert f'"{WEBGPU_IMPORT}"; the default import lacks MatMulNBits of 8 bits' in result.stdout
    assert sqnr_of(result, node.run(WEBGPU_IMPORT, result.path, feeds)) > 33
    with pytest.raises(BenchError, match="2b and 4b"):
        node.run(DEFAULT_IMPORT, result.path, feeds)


def test_a_huge_channel_does_not_drown_the_others_in_a_block_product(job, webgpu):
    rng = np.random.default_rng(0)
    weight = rng.normal(size=(128, 128))
    weight[0] = 0
    model = parse("(float[40,128] x) => (y) { y = MatMul(x, w) }", w=weight)
    offset = 300 * np.eye(1, 128, dtype=np.float32)
    work = job(model, lambda rng, _: {"x": uniform(rng, 40, 128) + offset}, count=1)
    flags = ["--weight-type", "int4", "--weight-symmetry", "symmetric", "--effort", "plain"]
    result = work.quantize("--target", "webgpu", *flags)
    assert sqnr_of(result, webgpu.run(result.path, result.samples).outputs) > 15


def test_a_mask_that_fills_the_scores_is_fused_and_leaves_no_product(job):
    work = job(encoder(FILLED), padded(9))
    work.quantize("--target", "webgpu", "--save-float", work.folder / "fused.onnx")
    assert len(nodes(onnx.load(work.folder / "fused.onnx"), "MatMul", "Softmax")) == 4
    unseen = [padded(21)(np.random.default_rng(1), 0)]
    wanted, got = (judge.infer(work.folder / f, unseen)["y"] for f in ("model.onnx", "fused.onnx"))
    assert judge.sqnr(wanted, got) > 100


@pytest.mark.parametrize(
    ("masking", "flags", "said"),
    [
        (BENT, [], "Softsign node `Softsign_masked` is no factor and no mask"),
        (ADDED, ["--no-fusion"], ""),
        (ADDED, ["--keep-fp32", "Softmax"], ""),
    ],
)
def test_attention_is_left_alone(job, masking, flags, said):
    result = job(encoder(masking), padded(9)).quantize("--target", "webgpu", *flags)
    assert len(nodes(result.model, "Softmax")) == 1
    assert said in result.stderr
    assert result.sqnr()["y"] > 33


def test_free_sizes_need_samples_to_check_a_fusion(job):
    result = job(encoder(), padded(9)).quantize("--target", "webgpu", calibrate=False)
    assert "to check a fusion; give -c DATA" in result.stderr
    assert result.sqnr()["y"] > 33


def test_saved_overrides_replay_a_fused_encoder(job):
    work = job(encoder(), padded(9))
    saved = work.folder / "saved.json"
    first = work.quantize("--target", "webgpu", "--save-overrides", saved).path.read_bytes()
    assert work.quantize("--target", "webgpu", "--overrides", saved).path.read_bytes() == first


@pytest.mark.parametrize("target", ["webgpu", "cuda"])
def test_float16_on_its_own_only_converts(job, target):
    result = job(transformer()).quantize("--target", target, "--float-type", "float16")
    assert result.report["form"] == "float16"
    assert {layer["weight_bits"] for layer in result.report["layers"]} == {16}
    assert result.sqnr()["y"] > 50


def test_the_provider_verifies_and_counts_stretches_between_fallbacks(job, webgpu):
    require(lavapipe.PREFIX)
    flags = ["--target", "webgpu", "--provider", "webgpu"]
    environment = os.environ | lavapipe.environment()
    result = job(cnn(), count=2).quantize(*flags, verify=True, env=environment)
    checked = result.report["verification"]
    assert checked["placement"] == {"provider": "webgpu", "partitions": 1, "cpu_nodes": []}
    assert "the provider is an emulator" in result.stdout
    own = sqnr_of(result, webgpu.run(result.path, result.samples).outputs)
    assert checked["worst_sqnr_db"] == pytest.approx(own, abs=0.1)

    text = """(float[n,4,8,8] x) => (y) {
        a = Conv(x, wa[8,4,1,1])  r = Relu(a)  m = Hardmax(r)  b = Conv(m, wb[8,8,1,1])
        size = Shape(b)  flipped = Gather(size, order)  y = Reshape(b, flipped) }"""
    result = job(parse(text, order=[3, 2, 1, 0]), count=2).quantize(
        *flags, verify=True, env=environment
    )
    placement = result.report["verification"]["placement"]
    assert (placement["partitions"], placement["cpu_nodes"]) == (2, ["Hardmax_m"])
    assert "Hardmax_m" in onnxq("inspect", result.path, *flags[2:], env=environment).stderr


def test_a_head_whose_input_is_mostly_an_offset_is_centred_in_float16_too(job, webgpu):
    model = parse("(float[20,64] x) => (y) { y = MatMul(x, w[64,64]) }")
    offset = 20 * uniform(np.random.default_rng(1), 64)
    work = job(model, lambda rng, _: {"x": uniform(rng, 20, 64) + offset})
    result = work.quantize("--target", "webgpu", "--weight-type", "int4")
    assert all(node.output[0].endswith("_float16") for node in nodes(result.model, "MatMulNBits"))
    # Four bits give about 20 dB, and the offset is 26 dB above the rest.
    assert sqnr_of(result, webgpu.run(result.path, result.samples[:1]).outputs) > 40
