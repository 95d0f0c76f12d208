"""The verdict is true: a ruined model is far off, and a measure that cannot fail decides nothing.

Most tests give `onnxq debug` a float model and a damaged twin, so that the damage is exact.
"""

import json

import judge
import numpy as np
import onnx
import pytest
from command import onnxq
from models import initializers, parse, uniform
from onnx import helper, numpy_helper

COARSE = ("--weights-only", "--weight-type", "int4", "--per-tensor", "--effort", "plain")


def changed(model, **changes):
    """A copy in which each named initializer went through its function."""
    copy = onnx.load_from_string(model.SerializeToString())
    values = initializers(copy)
    for tensor in copy.graph.initializer:
        if tensor.name in changes:
            new = np.asarray(changes[tensor.name](values[tensor.name]), values[tensor.name].dtype)
            tensor.CopyFrom(numpy_helper.from_array(new, tensor.name))
    return copy


def noise(share):
    return lambda w: w + share * w.std() * np.random.default_rng(1).normal(size=w.shape)


def with_a_pair(model):
    """`debug` refuses a float model, so `w` is multiplied by a 1 that is stored as a code."""
    copy = changed(model)
    [weight] = [tensor for tensor in copy.graph.initializer if tensor.name == "w"]
    weight.name = "exact"
    for name, value in ("code", np.int8([1])), ("step", np.float32(1)):
        copy.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    copy.graph.node.insert(0, helper.make_node("DequantizeLinear", ["code", "step"], ["unit"]))
    copy.graph.node.insert(1, helper.make_node("Mul", ["exact", "unit"], ["w"]))
    return copy


def compared(work, twin, *flags):
    """The report on `twin` as the quantized form of the job's model."""
    onnx.save(with_a_pair(twin), work.output)
    report = work.folder / "debug.json"
    models = ["--float-model", work.source, "--qdq-model", work.output]
    samples = ["-c", work.calibration, "--max-samples", len(work.samples)]
    onnxq("debug", *models, *samples, "--skip-weights", "--json-report", report, *flags)
    return json.loads(report.read_text())


def level(report):
    return report["verdict"]["level"]


def both_outputs(work, name="y"):
    return [np.array(judge.infer(p, work.samples)[name]) for p in (work.source, work.output)]


ONE_VALUE = "(float[1,16] x) => (y) { h = MatMul(x, w[16,1])  y = Add(h, offset) }"
# The offset gives each ruined model an SQNR that is high enough to leave the verdict to the task.
BY_TASK = {
    "classification": "(float[1,16] x) => (y) { h = MatMul(x, w[16,10])  y = Add(h, offset) }",
    "embedding": "(float[1,16] x) => (y) { y = MatMul(x, w[16,32]) }",
    "segmentation": "(float[1,8,6,5] x) => (y) { h = Conv(x, w[4,8,1,1])  y = Add(h, offset) }",
    "ctc": "(float[1,4,16] x) => (y) { h = MatMul(x, w[16,5])  y = Add(h, offset) }",
    "audio": "(float[1,8,1100] x) => (y) { y = Conv(x, w[1,8,3]) }",
    "language-model": """(float[1,4,16] x) => (y) {
        h = MatMul(x, w[16,50])  sharp = Mul(h, five)  y = Add(sharp, offset) }""",
    "ranking": ONE_VALUE,
    "regression": ONE_VALUE,
    "probability": "(float[1,16] x) => (y) { h = MatMul(x, w[16,1])  y = Sigmoid(h) }",
}


@pytest.mark.parametrize("task", BY_TASK)
def test_a_ruined_model_is_far_off_and_a_sound_one_close(job, task):
    model = parse(BY_TASK[task], offset=100.0, five=5.0)
    work = job(model, count=120)
    assert level(compared(work, changed(model, w=noise(1e-4)), "--task", task)) == "good"
    for ruin in noise(2), np.zeros_like, lambda w: w * np.nan:
        assert level(compared(work, changed(model, w=ruin), "--task", task)) == "poor"


def test_ranking_scores_the_gaps_between_all_pairs(job):
    model = parse(ONE_VALUE, offset=-8.0)
    work = job(model, count=50)
    task = compared(work, changed(model, w=noise(0.4)), "--task", "ranking")["task"]
    a, b = (y.ravel() for y in both_outputs(work))
    gaps, changes = abs(a[:, None] - a), abs((a - b)[:, None] - (a - b))
    assert task["score"] == pytest.approx(np.maximum(gaps - changes, 0).sum() / gaps.sum())
    assert task["worst_case"] == pytest.approx(abs(a - b).max())


def test_a_reranker_that_only_keeps_the_clear_cases_apart_is_far_off(job):
    """One passage in four is relevant, and scores 20 above the others."""
    text = "(float[1,16] x, float[1,1] lead) => (y) { h = MatMul(x, w[16,1])  y = Add(h, lead) }"
    model = parse(text)
    work = job(model, lambda _, i: {"lead": np.float32([[-11 if i % 4 else 9]])}, count=100)
    assert level(compared(work, changed(model, w=noise(14)), "--task", "ranking")) == "poor"
    assert judge.sqnr(*both_outputs(work)) > 6
    assert level(compared(work, changed(model, w=noise(0.2)), "--task", "ranking")) == "good"


def test_regression_counts_each_target_alike(job):
    text = "(float[2,16] x) => (y) { h = MatMul(x, w[16,3])  u = Mul(h, units)  y = Add(u, mean) }"
    model = parse(text, units=[1000.0, 1.0, 0.01], mean=[0.0, 500.0, 1.0])
    work = job(model, count=40)
    task = compared(work, changed(model, w=noise(0.3)), "--task", "regression")["task"]
    a, b = (y.reshape(-1, 3).astype(float) for y in both_outputs(work))
    assert task["score"] == pytest.approx(np.mean(1 - ((a - b) ** 2).mean(0) / a.var(0)))


@pytest.mark.parametrize("sign", [1, -1], ids=["mostly yes", "mostly no"])
def test_a_probability_is_scored_on_its_rarer_answer(job, sign):
    text = "(float[8,16] x) => (y) { h = MatMul(x, w[16,1])  z = Add(h, lean)  y = Sigmoid(z) }"
    model = parse(text, lean=0.8 * sign)
    work = job(model, count=100)
    report = compared(work, changed(model, w=lambda w: 0.7 * w))
    a, b = (sign * (y.ravel() - 0.5) < 0 for y in both_outputs(work))
    assert np.mean(a == b) > 0.9
    assert (report["task"]["name"], report["task"]["cases"]) == ("probability", a.sum())
    assert report["task"]["score"] == pytest.approx(2 * (a & b).sum() / (a.sum() + b.sum()))
    assert level(report) == "poor"


@pytest.mark.parametrize(
    ("width", "config", "name"),
    [
        (1, {"id2label": {"0": "LABEL_0"}}, "ranking"),
        (1, {}, "ranking"),
        (1, {"problem_type": "regression"}, "regression"),
        (4, {"problem_type": "multi_label_classification"}, "probability"),
        (4, {"problem_type": None}, "classification"),
        (1, None, "regression"),
    ],
    ids=str,
)
def test_a_head_with_one_logit_is_no_classifier(job, width, config, name):
    work = job(parse(f"(float[1,16] x) => (logits) {{ logits = MatMul(x, w[16,{width}]) }}"))
    if config is not None:
        config = config | {"architectures": ["BertForSequenceClassification"]}
        (work.folder / "config.json").write_text(json.dumps(config))
    result = work.quantize(*COARSE, verify=True)
    assert result.report["verification"]["task"]["name"] == name


@pytest.mark.parametrize(
    ("text", "task"),
    [
        ("h = MatMul(x, w[16,1])  y = Sub(h, five)", "classification"),
        ("h = MatMul(x, w[16,3])  y = Add(h, favourite)", "classification"),
        ("h = MatMul(x, w[16,50])  y = Div(h, five)", "language-model"),
    ],
    ids=["one logit", "samples of one class", "flat logits"],
)
def test_a_score_that_cannot_fail_does_not_decide(job, text, task):
    model = parse(f"(float[1,16] x) => (y) {{ {text} }}", five=5.0, favourite=[8.0, 0.0, 0.0])
    work = job(model, count=100)
    report = compared(work, changed(model, w=noise(0.4 if "50" in text else 2)), "--task", task)
    assert 6 < judge.sqnr(*both_outputs(work)) < 20
    assert report["task"]["score"] == pytest.approx(0 if "50" in text else 1, abs=0.02)
    assert not report["task"]["decisive"]
    assert level(report) == "poor"
    assert "one answer for all" in report["verdict"]["text"]
    assert level(compared(work, changed(model, w=noise(1e-3)), "--task", task)) == "good"


def test_an_sqnr_that_cannot_fail_is_never_close(job):
    model = parse(BY_TASK["classification"].replace("[1,16]", "[1,2,16]"), offset=100.0)
    work = job(model)
    report = compared(work, changed(model, w=np.zeros_like))
    assert judge.sqnr(*both_outputs(work)) > 40
    assert level(report) == "fair"
    assert "one answer for all" in report["verdict"]["text"]
    assert level(compared(work, changed(model, w=noise(0.01)))) == "good"


@pytest.mark.parametrize("task", ["none", "language-model"])
def test_close_is_not_said_beside_a_low_top1_agreement(job, task):
    """Two classes nearly tie in every row, so the least noise swaps them."""
    weights = 3 * np.random.default_rng(0).normal(size=(16, 10))
    twins = np.concatenate([weights, weights + 0.03 * weights[::-1]], axis=1)
    model = parse("(float[1,8,16] x) => (logits) { logits = MatMul(x, w) }", w=twins)
    work = job(model, count=40)
    report = compared(work, changed(model, w=noise(0.01)), "--task", task)
    a, b = both_outputs(work, "logits")
    assert judge.sqnr(a, b) > 35
    assert 0.7 < np.mean(a.argmax(-1) == b.argmax(-1)) < 0.94
    assert level(report) == "fair"


def test_the_worst_cosine_stands_beside_the_mean(job):
    model = parse("(float[1,16] x) => (y) { h = MatMul(x, w[16,32])  y = Add(h, b[32]) }")
    model = changed(model, b=lambda b: b / 10)
    work = job(model, lambda rng, i: {"x": uniform(rng, 1, 16) * np.float32(i != 7)}, count=400)
    report = compared(work, changed(model, b=noise(1)), "--task", "embedding")
    a, b = (y[:, 0] / np.linalg.norm(y[:, 0], axis=1, keepdims=True) for y in both_outputs(work))
    cosines = (a * b).sum(1)
    assert cosines.mean() > 0.995
    assert report["task"]["worst_case"] == pytest.approx(cosines.min(), abs=1e-5)
    assert f"(worst {cosines.min():.4f}"[:11] in report["verdict"]["text"]
    assert level(report) == "fair"


def test_an_output_that_the_task_does_not_read_still_counts(job):
    text = "(float[1,16] x) => (y, z) { y = MatMul(x, w[16,10])  z = MatMul(x, v[16,10]) }"
    model = parse(text)
    report = compared(job(model, count=60), changed(model, v=noise(0.3)), "--task", "embedding")
    assert report["task"]["score"] == pytest.approx(1)
    assert level(report) == "fair"
    assert "`z`" in report["verdict"]["text"]


def test_strings_that_are_empty_in_both_models_are_no_evidence(job):
    text = "(float[1,4,16] x) => (y) { h = MatMul(x, w[16,5])  y = Add(h, blank) }"
    model = parse(text, blank=[0.5, 0.0, 0.0, 0.0, 0.0])
    work = job(model, lambda rng, i: {"x": uniform(rng, 1, 4, 16) * np.float32(3 * (i < 5))}, 80)
    task = compared(work, model, "--task", "ctc")["task"]
    assert (task["cases"], task["decisive"]) == (5, False)


@pytest.mark.parametrize("opset", [11, 17])
def test_a_recognizer_is_known_by_its_softmax_over_a_sequence(job, opset):
    text = """(float[1,3,8,8] x) => (float[n,steps,12] y) {
        c = Conv(x, w[12,3,8,1])  flat = Reshape(c, shape)
        by_step = Transpose<perm=[0,2,1]>(flat)  y = Softmax<axis=2>(by_step) }"""
    model = parse(text, shape=np.array([1, 12, 8]))
    model.opset_import[0].version = opset
    assert compared(job(model), model)["task"]["name"] == "ctc"


@pytest.mark.parametrize("alphabet", ["a\nb\nc", "a\nb\nc\n", "a\nb\nc\nd"])
def test_an_alphabet_in_the_metadata_names_the_task(job, alphabet):
    model = parse(BY_TASK["ctc"], offset=0.0)
    helper.set_model_props(model, {"character": alphabet})
    assert compared(job(model), model)["task"]["name"] == "ctc"


@pytest.mark.parametrize(
    ("text", "task"),
    [
        ("(float[1,4,16] x) => (y) { y = MatMul(x, w[16,4]) }", None),
        ("(float[1,4,16] x) => (y, z) { y = MatMul(x, w[16,5])  z = MatMul(x, v[16,8]) }", None),
        ("(float[1,16] x) => (y) { h = MatMul(x, w[16,4])  y = Softmax(h) }", "classification"),
    ],
)
def test_class_names_under_the_same_key_are_no_alphabet(job, text, task):
    model = parse(text)
    helper.set_model_props(model, {"character": "text\ntitle\nfigure\ntable"})
    assert (compared(job(model), model).get("task") or {}).get("name") == task


INVERSE_STFT = """({inputs}) => ({output}) {{
    {start}  frames = Conv(e, w[8,16,1])  long = ConvTranspose<strides=[4]>(frames, basis[8,1,8])
    scaled = Mul(long, sign)  {output} = Flatten(scaled)
}}"""
FROM_TOKENS = "rows = Gather(table[32,16], ids)  e = Transpose<perm=[0,2,1]>(rows)"


@pytest.mark.parametrize(
    ("inputs", "start", "task"),
    [
        ("int64[1,300] ids", FROM_TOKENS, "audio"),
        ("float[1,16,300] mel", "e = Identity(mel)", "audio"),
        ("float[1,1,1204] noisy", "e = Conv<strides=[4]>(noisy, analysis[16,1,8])", None),
    ],
    ids=["from tokens", "from a spectrogram", "a denoiser"],
)
def test_only_synthesized_speech_may_change_its_phase(job, inputs, start, task):
    model = parse(INVERSE_STFT.format(inputs=inputs, start=start, output="y"), sign=1.0)
    report = compared(job(model, count=6), changed(model, sign=np.negative))
    assert (report["task"] and report["task"]["name"]) == task
    assert level(report) == ("good" if task else "poor")


def test_candidates_for_speech_are_compared_by_their_spectra(job):
    model = parse(
        INVERSE_STFT.format(inputs="int64[1,300] ids", start=FROM_TOKENS, output="y"), sign=1.0
    )
    work = job(model, count=10)
    by_spectrum, by_wave = (
        work.quantize("--task", task).report["steps"][0]["sqnr_db"] for task in ("audio", "none")
    )
    # Half of an error's power moves the phase, and half the magnitude.
    assert by_spectrum == pytest.approx(by_wave + 3, abs=1)


JOINED = """{0}h = MatMul(x, {0}w[16,8])  {0}c = MatMul(x, {0}v[16,8])  {0}big = Mul({0}c, large)
    {0}state = Concat<axis=0>({0}h, {0}big)"""
BEHIND = {
    "If": f"""y = If(go)<then_branch = yes () => (float[2,8] astate) {{ {JOINED.format("a")} }},
                         else_branch = no () => (float[2,8] bstate) {{ {JOINED.format("b")} }}>""",
    "one branch": f"""y = If(go)<
        then_branch = yes () => (float[2,8] astate) {{ {JOINED.format("a")} }},
        else_branch = no () => (float[2,8] zeros) {{ zeros = ConstantOfShape(size) }}>""",
    "Loop": f"""y = Loop(twice, go)<
        body = each (int64 i, bool on) => (bool again, float[2,8] astate) {{
            again = Identity(on)  {JOINED.format("a")} }}>""",
}


@pytest.mark.parametrize("name", BEHIND)
def test_an_output_is_judged_by_parts_behind_control_flow(job, name):
    shape = "2,2,8" if name == "Loop" else "2,8"
    text = f"(float[1,16] x, bool go) => (float[{shape}] y) {{ {BEHIND[name]} }}"
    work = job(parse(text, large=100.0, twice=2, size=[2, 8]), lambda *_: {"go": np.array(True)})
    flags = ("--weights-only", "--effort", "plain", "--eval", work.calibration)
    result = work.quantize(*flags, verify=True)
    a, b = both_outputs(work)
    parts = [part["sqnr_db"] for part in result.report["verification"]["outputs"][0]["parts"]]
    expected = [judge.sqnr(a[..., row, :], b[..., row, :]) for row in (0, 1)]
    assert parts == pytest.approx(expected, abs=0.1)


def test_voice_activity_is_recognized_behind_an_if(job):
    branch = """() => (float[1,1] {0}p, float[1,8] {0}s) {{
        {0}h = MatMul(x, {0}w[16,8])  {0}s = Add({0}h, state)  {0}z = MatMul({0}s, {0}v[8,1])
        {0}q = Sigmoid({0}z)  {0}p = ReduceMean<axes=[1]>({0}q) }}"""
    text = f"""(float[1,16] x, float[1,8] state, bool go) => (float[1,1] y, float[1,8] next) {{
        y, next = If(go)<then_branch = a {branch.format("a")}, else_branch = b {branch.format("b")}>
    }}"""
    result = job(parse(text)).quantize(*COARSE, verify=True)
    assert result.report["verification"]["task"]["name"] == "probability"
