"""Verification covers every quantized layer, or says which it does not."""

import json

import judge
import numpy as np
import pytest
from awkward import CASES, Case
from command import onnxq
from models import draw_samples, initializers, nodes, parse, save_samples, uniform

PLAIN = ("--effort", "plain")

# As in VITS: durations decide the length of the sound, and noise is added before the vocoder.
SPEECH = Case(
    """(float[1,16,6] text, float[1] noise_scale) => (float[1,1,samples] audio) {
        [encoder] h = Conv(text, w[16,16,1], b[16])
        [duration] raw = Conv(h, d[1,16,1])  wide = Mul(raw, gain)  abs = Abs(wide)
        size = Add(abs, one)          frames = Ceil(size)
        ends = CumSum(frames, two)  total = ReduceSum<keepdims=0>(frames)
        steps = Range(zero, total, one)  column = Unsqueeze(steps, last)
        passed = GreaterOrEqual(column, ends)  counts = Cast<to=7>(passed)
        places = ReduceSum<keepdims=0>(counts, last)  at = Reshape(places, last)
        spread = Gather<axis=2>(h, at)
        noise = RandomNormalLike(spread)  scaled = Mul(noise, noise_scale)  z = Add(spread, scaled)
        [vocoder1] v = Conv<pads=[1,1]>(z, u[16,16,3])  r = LeakyRelu(v)
        [vocoder2] wave = Conv<pads=[1,1]>(r, o[1,16,3])  audio = Tanh(wave)
    }""",
    0,
    constants={"gain": 80.0, "two": 2, "zero": 0.0, "one": 1.0, "last": [-1]},
    draw=lambda *_: {"noise_scale": np.float32([0.6])},
)
TWO_STAGES = Case(
    """(float[1,32,16] x) => (float[found,8] y) {
        raw = MatMul(x, w[16,4])  boxes = Mul(raw, side)
        logits = MatMul(x, v[16,1])  column = Sigmoid(logits)
        scores = Transpose<perm=[0,2,1]>(column)
        picked = NonMaxSuppression(boxes, scores, most, half, half)
        at = Gather<axis=1>(picked, two)
        features = MatMul(x, f[16,16])  flat = Squeeze(features)  kept = Gather(flat, at)
        y = MatMul(kept, u[16,8])
    }""",
    0,
    constants={"side": 100.0, "most": [32], "half": [0.5], "two": 2},
)
CHOOSING = {
    "speech": SPEECH,
    "two_stages": TWO_STAGES,
    "top_k": Case(
        """(float[32,16] x) => (y) {
            s = MatMul(x, w[16,1])  best, at = TopK<axis=0>(s, eight)  rows = Squeeze(at)
            kept = Gather(x, rows)  h = MatMul(kept, v[16,8])  y = Mul(h, best)
        }""",
        0,
        constants={"eight": [8]},
    ),
    "router": Case(
        """(float[32,16] x) => (y) {
            s = MatMul(x, w[16,8])  which = ArgMax<axis=1, keepdims=0>(s)
            e = Gather(table[8,16], which)  y = MatMul(e, v[16,8])
        }""",
        0,
    ),
    "threshold": Case(
        """(float[32,16] x) => (float[n,8] y) {
            s = MatMul(x, w[16,1])  flat = Squeeze(s)  is = Greater(flat, zero)  at = NonZero(is)
            rows = Squeeze(at, first)  kept = Gather(x, rows)  y = MatMul(kept, v[16,8])
        }""",
        0,
        constants={"zero": 0.0, "first": [0]},
    ),
    "selection_in_a_branch": Case(
        """(float[32,16] x, bool go) => (float[n,8] y) {
            s = MatMul(x, w[16,1])  flat = Squeeze(s)
            at = If(go)<
                then_branch = yes () => (int64[n] a) { best, a = TopK(flat, eight) },
                else_branch = no () => (int64[n] c) { under = Less(flat, zero)  b = NonZero(under)
                    c = Squeeze(b, first) }>
            kept = Gather(x, at)  y = MatMul(kept, v[16,8])
        }""",
        0,
        constants={"zero": 0.0, "first": [0], "eight": [8]},
    ),
}


def checked(result):
    return result.report["verification"]


@pytest.mark.parametrize("form", [[], ["--format", "qlinear"], ["--dynamic"]], ids=str)
@pytest.mark.parametrize("name", CHOOSING)
def test_a_good_model_with_choices_is_called_good(job, name, form):
    case = CHOOSING[name]
    result = job(case.model(), case.draw, count=30).quantize(*form, verify=True)
    assert checked(result)["worst_sqnr_db"] > 27
    assert checked(result)["unchecked_layers"] == []
    assert checked(result)["outputs"][0]["name"] == result.model.graph.output[0].name
    assert 0.3 < min(choice["agreement"] for choice in checked(result)["choices"]) <= 1
    assert "far off" not in result.stdout + result.stderr


def test_the_agreement_of_a_choice_is_what_the_two_models_pick(job):
    text = """(float[32,16] x) => (y, at) {
        s = MatMul(x, w[16,64])  v, at = TopK(s, k)  y = GatherElements<axis=1>(s, at)
    }"""
    result = job(parse(text, k=[8])).quantize(*PLAIN, verify=True)
    a, b = (
        np.concatenate(judge.infer(p, result.samples)["at"]) for p in (result.source, result.path)
    )
    shared = np.mean([len(set(x) & set(y)) / 8 for x, y in zip(a, b, strict=True)])
    assert shared < 1
    assert checked(result)["choices"] == [
        {"node": "TopK_v", "op": "TopK", "agreement": pytest.approx(shared, abs=1e-3)}
    ]


def test_a_ruined_vocoder_fails_the_budget(job):
    work = job(SPEECH.model(), SPEECH.draw)
    ruin = [*PLAIN, "--keep-fp32", "encoder,duration", "--min-range", 1000]
    assert "far off" in work.quantize(*ruin, verify=True).stderr
    assert "--min-sqnr 25" in work.fail(*ruin, "--min-sqnr", 25, code=3)


def test_a_model_with_noise_quantizes_to_the_same_bytes_each_time(job):
    work = job(SPEECH.model(), SPEECH.draw)
    first = work.quantize("--threads", 1).path.read_bytes()
    assert work.quantize("--threads", 3).path.read_bytes() == first
    assert len(nodes(work.quantize().model, "RandomNormalLike")) == 1


def weights_of(model):
    """The layers and tables whose weight is a float constant of their own, with that weight."""
    stored = initializers(model)
    found = {}
    for node in nodes(model, "Conv", "ConvTranspose", "Gemm", "MatMul", "Gather", "LSTM", "GRU"):
        name = node.input[0 if node.op_type == "Gather" else 1]
        if name in stored and stored[name].dtype.kind == "f" and stored[name].ndim > 1:
            found[name] = node.name
    return found


@pytest.mark.parametrize("name", [*CASES, *CHOOSING])
def test_damage_to_any_layer_lowers_the_verdict_or_is_called_unchecked(job, name):
    case = (CASES | CHOOSING)[name]
    work = job(case.model(), case.draw, count=6, **case.save)
    overrides = work.folder / "overrides.json"
    sound = checked(work.quantize("--weights-only", verify=True))
    for weight, layer in weights_of(case.model()).items():
        # With so large a step, every value rounds to zero.
        overrides.write_text(json.dumps({"version": 1, "tensors": {weight: {"scale": 1e20}}}))
        result = work.quantize("--weights-only", "--overrides", overrides, verify=True)
        damaged = checked(result)
        if "had no effect" in result.stderr or layer in damaged["unchecked_layers"]:
            continue
        if (
            name in CHOOSING
            or min(result.sqnr(result.verified_samples).values()) < sound["worst_sqnr_db"] - 3
        ):
            assert damaged["worst_sqnr_db"] < sound["worst_sqnr_db"] - 3, layer


BRANCHES = """(float[4,16] x, bool go) => (float[4,16] y) {
    y = If(go)<then_branch = yes () => (float[4,16] a) { a = MatMul(x, w[16,16]) },
               else_branch = no () => (float[4,16] b) { b = MatMul(x, v[16,16]) }>
}"""


@pytest.mark.parametrize(
    ("model", "draw", "layers"),
    [
        (parse(BRANCHES), lambda *_: {"go": np.array(True)}, ["MatMul_b"]),
        (
            parse(TWO_STAGES.text, **TWO_STAGES.constants | {"half": [1.0]}),
            None,
            ["MatMul_features", "MatMul_y"],
        ),
    ],
    ids=["a branch never taken", "a second stage with nothing found"],
)
def test_layers_that_the_samples_miss_are_named_and_stay_safe_under_a_budget(
    job, model, draw, layers
):
    work = job(model, draw)
    result = work.quantize(verify=True)
    assert checked(result)["unchecked_layers"] == layers
    assert checked(result)["verdict"]["level"] == "unknown"
    assert all(layer in result.stdout and layer in result.stderr for layer in layers)
    budgeted = work.quantize("--min-sqnr", 10, verify=True).report["layers"]
    assert not any(layer["integer"] for layer in budgeted if layer["name"] in layers)
    work.quantize("--min-sqnr", 10, "--exclude-nodes", ",".join(layers))


def test_nothing_compared_is_never_called_verified(job):
    text = "(float[4,16] x) => (y) { h = MatMul(x, w[16,16])  a = Abs(h)  n = Neg(a)  y = Relu(n) }"
    work = job(parse(text))
    for result in (work.quantize(verify=True), work.quantize(verify=True, calibrate=False)):
        assert "verified" not in result.stdout.lower()


def test_maps_and_text_are_compared(job):
    text = """(float[8,16] x) => (string[8] label, seq(map(int64, float)) probabilities) {
        scaled = ai.onnx.ml.Scaler<offset=[0.1], scale=[3.0]>(x)
        h = MatMul(scaled, w[16,3])  p = Softmax(h)
        probabilities = ai.onnx.ml.ZipMap<classlabels_int64s=[0,1,2]>(p)
        best = ArgMax<axis=1, keepdims=0>(p)
        label = ai.onnx.ml.LabelEncoder<classes_strings=["a", "b", "c"]>(best)
    }"""
    result = job(parse(text, domains={"ai.onnx.ml": 1})).quantize(*PLAIN, verify=True)
    expected, actual = (judge.infer(path, result.samples) for path in (result.source, result.path))
    label, probabilities = checked(result)["outputs"]
    assert label["exact_agreement"] == np.mean(np.equal(expected["label"], actual["label"]))
    sqnr = judge.sqnr(expected["probabilities"], actual["probabilities"])
    assert probabilities["sqnr_db"] == pytest.approx(sqnr, abs=0.1)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("real", [0, 1])
@pytest.mark.parametrize("name", ["padding_mask", "src_mask"])
def test_the_samples_tell_a_masks_polarity(job, name, real, side):
    model = parse(f"(float[1,9,16] x, int32[1,9] {name}) => (y) {{ y = MatMul(x, w[16,16]) }}")

    def padded_with(filler):
        def draw(rng, index):
            is_real = (np.arange(9) < 2 + index % 6)[None, :: 1 if side == "right" else -1]
            x = np.where(is_real[..., None], uniform(rng, 1, 9, 16), np.float32(filler))
            return {"x": x, name: (is_real == real).astype(np.int32)}

        return draw

    work = job(model, padded_with(0))
    samples = draw_samples(model, 8, padded_with(100))
    result = work.quantize("--eval", save_samples(work.folder / "eval", samples), verify=True)
    assert result.sqnr(samples)["y"] < 5
    assert checked(result)["worst_sqnr_db"] > 30


def test_debug_compares_the_layers_after_a_choice(job):
    work = job(TWO_STAGES.model())
    path, report = work.quantize(*PLAIN).path, work.folder / "debug.json"
    models = ["--float-model", work.source, "--qdq-model", path]
    onnxq("debug", *models, "-c", work.calibration, "--sensitivity", "--json-report", report)
    found = json.loads(report.read_text())
    assert found["activation_sqnr_db"]["kept"]["xmodel_err"] > 30
    assert 30 < {row["layer"]: row["sqnr_db"] for row in found["sensitivity"]}["MatMul_y"] < 60
