"""Each task's score is what an independent computation on both models' outputs gives."""

import json
import re

import judge
import numpy as np
import pytest
from models import parse, uniform
from onnx import helper

# Coarse weights, so that the scores are clearly short of perfect.
COARSE = ("--weights-only", "--weight-type", "int4", "--per-tensor", "--effort", "plain")


def scored(work, *flags):
    """The task's entry in the report, and both models' outputs by name."""
    result = work.quantize(*COARSE, "--eval", work.calibration, *flags, verify=True)
    runs = (judge.infer(path, work.samples) for path in (work.source, result.path))
    return result.report["verification"]["task"], *runs


def sequence_model(width, tail="y = Identity(h)", output="y"):
    text = f"""(float[1,8,16] x, int64[1,8] attention_mask) => ({output}) {{
        a = MatMul(x, w[16,32])  r = Relu(a)  h = MatMul(r, v[32,{width}])  {tail}
    }}"""
    return parse(text)


def masked(rng, index):
    return {
        "x": 3 * uniform(rng, 1, 8, 16),
        "attention_mask": np.int64([np.arange(8) < 3 + index % 6]),
    }


def real_rows(work, outputs):
    return [y[0][s["attention_mask"][0] == 1] for y, s in zip(outputs, work.samples, strict=True)]


def test_classification_is_inferred_from_a_last_softmax(job):
    work = job(parse("(float[1,64] x) => (y) { h = Gemm(x, w[64,10])  y = Softmax(h) }"), count=200)
    task, expected, actual = scored(work)
    same = np.argmax(expected["y"], -1) == np.argmax(actual["y"], -1)
    assert (task["name"], task["metric"], task["inferred"]) == (
        "classification",
        "top1_agreement",
        True,
    )
    assert task["score"] == pytest.approx(same.mean())
    assert task["uncertainty"] == pytest.approx(same.std(ddof=1) / 200**0.5)
    assert scored(work, "--task", "none")[0] is None


def test_embedding(job):
    work = job(sequence_model(24), masked)
    task, expected, actual = scored(work, "--task", "embedding")
    a, b = (
        np.array([rows.mean(0) for rows in real_rows(work, run["y"])]) for run in (expected, actual)
    )
    cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    assert task["score"] == pytest.approx(cosines.mean(), abs=1e-5)
    assert task["score"] < 0.999


def test_a_language_model_is_scored_without_its_cache(job):
    work = job(
        sequence_model(50, "logits = Identity(h)  present = Sin(a)", "logits, present"), masked
    )
    task, expected, actual = scored(work)
    a, b = (np.concatenate(real_rows(work, run["logits"])) for run in (expected, actual))
    a, b = (x - np.log(np.exp(x).sum(-1, keepdims=True)) for x in (a, b))
    assert task["name"] == "language-model"
    assert task["score"] == pytest.approx((np.exp(a) * (a - b)).sum(-1).mean(), rel=1e-3)
    assert task["top1_agreement"] == pytest.approx(np.mean(a.argmax(-1) == b.argmax(-1)))
    outputs = json.loads((work.folder / "report.json").read_text())["verification"]["outputs"]
    assert [output["name"] for output in outputs] == ["logits"]


def test_ctc(job):
    work = job(sequence_model(3), masked, count=60)
    task, expected, actual = scored(work, "--task", "ctc")

    def read(scores):
        return re.sub(r"(.)\1+", r"\1", "".join(map(str, scores[0].argmax(-1)))).replace("0", "")

    same = np.mean([read(a) == read(b) for a, b in zip(expected["y"], actual["y"], strict=True)])
    assert 0 < same < 1
    assert task["score"] == pytest.approx(same)


@pytest.mark.parametrize(
    ("channels", "tail", "classes_of"),
    [
        (1, "Sigmoid", lambda y: y > 0.5),
        (1, "Identity", lambda y: y > 0),
        (4, "Identity", lambda y: y.argmax(2)),
    ],
    ids=["probabilities", "logits", "classes"],
)
def test_segmentation(job, channels, tail, classes_of):
    work = job(
        parse(f"(float[1,8,12,10] x) => (y) {{ h = Conv(x, w[{channels},8,3,3])  y = {tail}(h) }}")
    )
    task, *runs = scored(work, "--task", "segmentation")
    a, b = (classes_of(np.array(run["y"])) for run in runs)
    common = sum(np.sum((a == c) & (b == c)) for c in range(1, 4))
    union = sum(np.sum((a == c) | (b == c)) for c in range(1, 4))
    assert task["score"] == pytest.approx(common / union)
    assert task["score"] < 0.99


def test_audio(job):
    work = job(parse("(float[1,8,2050] x) => (y) { y = Conv(x, w[1,8,3]) }"), count=4)
    task, *runs = scored(work, "--task", "audio")
    distances = []
    for pair in zip(*(run["y"] for run in runs), strict=True):
        frames = (np.lib.stride_tricks.sliding_window_view(y.ravel(), 1024)[::256] for y in pair)
        a, b = (abs(np.fft.rfft(f * np.hanning(1024))) ** 2 for f in frames)
        floor = 1e-7 * a.max()
        distances += [*np.sqrt(np.mean((10 * np.log10((a + floor) / (b + floor))) ** 2, axis=1))]
    assert task["lower_is_better"]
    assert task["score"] == pytest.approx(np.mean(distances), rel=0.02)


# Every format shows the same 84 candidates, one for each cell of a 64 x 64 image.
CELLS = np.array(
    [(x, y, s) for s in (8, 16, 32) for y in range(64 // s) for x in range(64 // s)], float
)
HEAD = """flat = Reshape(x, rows)  t = MatMul(flat, w[192,7])  raw = Concat<axis=1>(t, t)
    all = Slice(raw, zero, count, one)  offsets, sizes, unscaled = Split<axis=2>(all, parts)
    shifted = Mul(unscaled, steep)  logits = Sub(shifted, low)  p = Sigmoid(logits)
    moved = Add(offsets, cells)  centre = Mul(moved, strides)
    grown = Sigmoid(sizes)  size = Mul(grown, strides)  half = Mul(size, half_of)
    start = Sub(centre, half)  end = Add(centre, half)  box = Concat<axis=2>(centre, size)
    corners = Concat<axis=2>(start, end)  best = ReduceMax<axes=[2]>(p)
    labels = ArgMax<axis=2>(p)  kind = Cast<to=1>(labels)"""
FORMATS = {
    "yolov5": ("y", "y = Concat<axis=2>(box, ones, p)"),
    "yolov8": ("y", "z = Concat<axis=2>(box, p)  y = Transpose<perm=[0,2,1]>(z)"),
    "yolox": (
        "y",
        "minus = Softplus(sizes)  log = Sub(sizes, minus) "
        "y = Concat<axis=2>(offsets, log, ones, p)",
    ),
    "end to end": ("y", "y = Concat<axis=2>(corners, best, kind)"),
    "detr": ("logits, pred_boxes", "pred_boxes = Div(box, side)"),
    "scores by class": ("corners, p", ""),
    "scores and labels": ("labels, best, corners", ""),
}


def detector(outputs, tail):
    return parse(
        f"(float[1,3,64,64] x) => ({outputs}) {{ {HEAD}  {tail} }}",
        rows=[1, 64, 192],
        zero=[0],
        one=[1],
        count=[84],
        parts=[2, 2, 3],
        steep=3.0,
        low=3.0,
        half_of=0.5,
        side=64.0,
        cells=CELLS[:, :2],
        strides=CELLS[:, 2:],
        ones=np.ones((1, 84, 1)),
    )


def overlap(a, b):
    common = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return common / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - common)


def detections(corners, scores):
    kept = []
    for row in np.argsort(-scores.max(1)):
        box, kind = corners[row], scores[row].argmax()
        if scores[row, kind] > 0.3 and all(k != kind or overlap(box, b) < 0.45 for k, b in kept):
            kept.append((kind, box))
    return kept


@pytest.mark.parametrize("name", FORMATS)
def test_detection_in_every_format(job, name):
    model, plain = detector(*FORMATS[name]), detector("corners, p", "")
    plain.graph.ClearField("initializer")
    plain.graph.initializer.extend(model.graph.initializer)
    _, *runs = scored(job(plain, count=8), "--task", "none")
    found = [
        [detections(c[0], p[0]) for c, p in zip(r["corners"], r["p"], strict=True)] for r in runs
    ]
    matched = sum(
        any(k == j and overlap(a, b) > 0.5 for j, b in got)
        for wanted, got in zip(*found, strict=True)
        for k, a in wanted
    )
    f1 = 2 * matched / sum(len(each) for run in found for each in run)
    assert 0.5 < f1 < 0.95
    assert scored(job(model, count=8), "--task", "detection")[0]["score"] == pytest.approx(
        f1, abs=0.005
    )


def test_a_vocoder_names_its_task(job):
    text = """(float[1,8,1024] x) => (y) {
        h = ConvTranspose<strides=[2]>(x, w[8,8,2])  wave = Conv(h, v[1,8,3])  y = Tanh(wave)
    }"""
    task = scored(job(parse(text), count=4))[0]
    assert (task["name"], task["inferred"]) == ("audio", True)


def test_ultralytics_metadata_names_the_task(job):
    model = detector(*FORMATS["yolov8"])
    helper.set_model_props(model, {"task": "detect", "stride": "32"})
    result = job(model, count=8).quantize("--weights-only", "--effort", "plain", verify=True)
    assert "detection, inferred from Ultralytics' metadata" in result.stdout
    assert re.search(r"quality .*F1 \d\.\d+ ± 0\.\d+ on 8 samples", result.stdout)


@pytest.mark.parametrize(
    ("file", "content", "output", "name"),
    [
        ("config.json", {"architectures": ["Wav2Vec2ForCTC"]}, "logits", "ctc"),
        ("config.json", {"architectures": ["BertModel"]}, "last_hidden_state", "embedding"),
        (
            "config.json",
            {"architectures": ["BertForTokenClassification"]},
            "logits",
            "classification",
        ),
        ("config.json", {"architectures": ["LlamaForCausalLM"]}, "logits", "language-model"),
        ("config.json", {"architectures": ["LlamaForCausalLM"]}, "y", None),
        ("config.json", ["something else"], "logits", None),
        ("inference.yml", {"PostProcess": {"name": "CTCLabelDecode"}}, "y", "ctc"),
        (
            "inference.yml",
            {"PostProcess": {"name": "DBPostProcess", "thresh": 0.3}},
            "y",
            "segmentation",
        ),
    ],
    ids=str,
)
def test_a_file_beside_the_model_names_the_task(job, file, content, output, name):
    work = job(sequence_model(8, f"{output} = Identity(h)", output), masked)
    work.source = work.source.rename(work.folder / "inference.onnx")
    (work.folder / file).write_text(json.dumps(content))
    task = scored(work)[0]
    assert (task and task["name"]) == name


def test_a_task_that_does_not_fit_is_refused(job):
    work = job(parse("(float[4,16] x) => (y) { y = MatMul(x, w[16,3]) }"))
    assert "`y[4,3]`" in work.fail("--task", "detection", code=2)
    assert "--task" in work.fail("--min-score", 0.9, code=2)
    assert "language" in work.fail("--task", "classification", "--max-kl", 0.1, code=2)


def test_few_samples_are_said_to_be_too_few(job):
    model = parse("(float[1,64] x) => (y) { h = Gemm(x, w[64,2])  y = Softmax(h) }")
    assert "too few to tell" in job(model, count=10).quantize(verify=True).stdout
    assert "too few" not in job(model, count=400).quantize("--min-score", 0.9, verify=True).stdout


def test_a_low_sqnr_is_no_alarm_where_the_task_holds(job):
    """The losing classes' logits are noisy, but the winner is always clear."""
    model = parse("(float[1,8] x) => (y) { y = MatMul(x, w) }", w=np.eye(8) + 0.06)
    work = job(
        model, lambda rng, _: {"x": np.eye(8, dtype=np.float32)[rng.integers(8)][None]}, count=64
    )
    flags = [*COARSE, "--eval", work.calibration]
    assert "far off" in work.quantize(*flags, verify=True).stderr
    result = work.quantize(*flags, "--task", "classification", verify=True)
    assert result.report["verification"]["verdict"]["level"] == "good"
    assert "far off" not in result.stderr


@pytest.mark.parametrize(
    ("flags", "holds"),
    [
        (["--task", "ctc", "--min-score", 0.9], lambda score: score >= 0.9),
        (["--task", "language-model", "--max-kl", 0.002], lambda score: score <= 0.002),
    ],
    ids=["min-score", "max-kl"],
)
def test_a_budget_on_the_score_returns_layers_to_float(job, flags, holds):
    text = """(float[1,8,16] x) => (y) {
        a = MatMul(x, w[16,32])  h = MatMul(a, v[32,4])  side = MatMul(x, faint)  y = Add(h, side)
    }"""
    work = job(
        parse(text, faint=np.full((16, 4), 1e-3)),
        lambda rng, _: {"x": 3 * uniform(rng, 1, 8, 16)},
        count=60,
    )
    assert not holds(scored(work, *flags[:2])[0]["score"])
    assert holds(scored(work, *flags)[0]["score"])


def test_the_summary_leads_with_quality_speed_and_size(job):
    lines = job(sequence_model(8), masked).quantize(verify=True).stdout.splitlines()
    assert [line.split()[0] for line in lines[:4]] == ["Wrote", "quality", "speed", "size"]
