"""The summary and the JSON report say what an independent run of both models shows."""

import re

import judge
import numpy as np
import pytest
from awkward import CASES
from command import onnxq
from models import cnn, draw_samples, parse, save_samples, uniform

PLAIN = ("--effort", "plain")
CLASSIFIER = "(float[1,64] x) => (y) { h = Gemm(x, w[64,10], b[10])  y = Softmax(h) }"


def outputs(result):
    return {output["name"]: output for output in result.report["verification"]["outputs"]}


def accuracy_warnings(result):
    return [warning for warning in result.report["warnings"] if " dB" in warning]


def test_the_report_describes_the_run(job):
    result = job(cnn()).quantize(*PLAIN, "--threads", 1, verify=True)
    report, verification = result.report, result.report["verification"]
    assert report["report_version"] == 1
    assert report["onnxq_version"] in onnxq("--version").stdout
    assert report["effort"] == "plain"
    for key, path in ("input", result.source), ("output", result.path):
        assert (report[key]["path"], report[key]["bytes"]) == (str(path), path.stat().st_size)
    assert [(x["name"], x["op"], x["integer"], x["weight_bits"]) for x in report["layers"]] == [
        (f"Conv_{name}", "Conv", True, 8) for name in "aby"
    ]
    assert verification["kernels"] == {"weighted": 3, "integer": 3}
    speed = verification["speed"]
    assert speed["threads"] == 1
    assert speed["speedup"] == pytest.approx(speed["float_ms"] / speed["quantized_ms"], rel=0.05)
    warned = any("slower" in warning for warning in report["warnings"])
    assert speed["speedup"] < 1 if warned else speed["speedup"] > 0.9
    assert min(report["seconds"].values()) >= 0
    assert accuracy_warnings(result) == []
    assert f"{outputs(result)['y']['sqnr_db']:.1f} dB" in result.stdout
    assert "3 of 3" in result.stdout


@pytest.mark.parametrize("source", ["eval", "calibration"])
def test_the_error_is_measured_on_the_samples_that_the_summary_names(job, source):
    work = job(cnn())
    samples, flags = work.samples[2::5], []
    if source == "eval":
        samples = [{"x": 1.3 * sample["x"]} for sample in draw_samples(cnn(), 5, seed=1)]
        flags = ["--eval", save_samples(work.folder / "other", samples)]
    result = work.quantize(*flags, verify=True)
    verification = result.report["verification"]
    assert (verification["sample_source"], verification["samples"]) == (source, len(samples))
    assert re.search(rf"{len(samples)} (--|held-out )?{source}\w* samples", result.stdout)
    assert outputs(result)["y"]["sqnr_db"] == pytest.approx(result.sqnr(samples)["y"], abs=0.3)
    a, b = (judge.flatten(judge.infer(path, samples)["y"]) for path in (work.source, work.output))
    cosine = a @ b / np.linalg.norm(a) / np.linalg.norm(b)
    assert outputs(result)["y"]["cosine"] == pytest.approx(cosine, abs=1e-3)


def test_no_verify_claims_nothing(job):
    result = job(cnn()).quantize("--effort", "plain")
    assert result.report["verification"] is None
    assert " dB" not in result.stdout


def test_the_worst_sample_is_named(job):
    work = job(cnn())
    samples = draw_samples(cnn(), 12, seed=1)
    samples[7]["x"] *= 3
    result = work.quantize("--eval", save_samples(work.folder / "eval", samples), verify=True)
    output = outputs(result)["y"]
    assert "007.npz" in output["worst_sample"]
    assert output["worst_sample_sqnr_db"] == pytest.approx(result.sqnr([samples[7]])["y"], abs=0.3)


def test_the_summary_names_a_sample_that_is_far_worse_than_the_rest(job):
    work = job(cnn())
    work.samples[7]["x"] *= 3
    result = work.quantize("--eval", save_samples(work.folder / "eval", work.samples), verify=True)
    assert "007.npz" in result.stdout + result.stderr


def test_a_model_that_is_far_off_warns_with_something_to_try(job):
    work = job(cnn())
    loud = save_samples(work.folder / "eval", [{"x": 20 * s["x"]} for s in work.samples])
    result = work.quantize("--eval", loud, verify=True)
    assert result.report["verification"]["worst_sqnr_db"] < 10
    [warning] = accuracy_warnings(result)
    assert warning in result.stderr
    assert re.search(r"--\w+", warning)


def test_top1_agreement_is_counted_for_a_classifier_only(job):
    work = job(parse(CLASSIFIER), count=40)
    samples = [{"x": 4 * sample["x"] ** 5} for sample in work.samples]
    result = work.quantize("--eval", save_samples(work.folder / "eval", samples), verify=True)
    a, b = (np.argmax(judge.infer(p, samples)["y"], axis=-1) for p in (work.source, work.output))
    assert outputs(result)["y"]["top1_agreement"] == pytest.approx(np.mean(a == b), abs=0.03)
    assert np.mean(a == b) < 0.95
    assert "top-1" in result.stdout
    assert "top1_agreement" not in outputs(job(cnn()).quantize(verify=True))["y"]


def test_an_integer_output_is_compared_exactly(job):
    text = "(float[64,16] x) => (y) { h = MatMul(x, w[16,32])  y = ArgMax<axis=1>(h) }"
    result = job(parse(text)).quantize(verify=True)
    samples = result.verified_samples
    a, b = (np.array(judge.infer(path, samples)["y"]) for path in (result.source, result.path))
    assert outputs(result)["y"]["exact_agreement"] == pytest.approx(np.mean(a == b), abs=0.003)


def test_large_boxes_do_not_hide_ruined_scores(job):
    text = """(float[8,16] x, float[8,16] z) => (y) {
        offsets = MatMul(x, w[16,4])
        boxes = Add(offsets, centre)
        logits = MatMul(z, v[16,6])
        scores = Sigmoid(logits)
        y = Concat<axis=1>(boxes, scores)
    }"""
    work = job(parse(text, centre=640.0))
    samples = [{**sample, "z": 30 * sample["z"]} for sample in work.samples]
    result = work.quantize("--eval", save_samples(work.folder / "eval", samples), verify=True)
    assert result.sqnr(samples)["y"] > 60
    a, b = (np.array(judge.infer(p, samples)["y"]) for p in (work.source, work.output))
    expected = [judge.sqnr(a[..., part], b[..., part]) for part in (np.s_[:4], np.s_[4:])]
    parts = [part["sqnr_db"] for part in outputs(result)["y"]["parts"]]
    assert parts == pytest.approx(expected, abs=0.5)
    assert result.report["verification"]["worst_sqnr_db"] == pytest.approx(parts[1], abs=0.1)
    assert accuracy_warnings(result)


def test_padded_positions_are_left_out(job):
    text = """(float[2,t,16] x, int64[2,t] attention_mask) => (y) { y = MatMul(x, w[16,16]) }"""

    def padded_with(gain):
        def draw(rng, index):
            mask = np.arange(9) < np.array([[3 + index % 5], [8]])
            x = uniform(rng, 2, 9, 16) * np.where(mask, 1, gain)[..., None].astype(np.float32)
            return {"x": x, "attention_mask": mask.astype(np.int64)}

        return draw

    work = job(parse(text), padded_with(1))
    samples = draw_samples(parse(text), 8, padded_with(100))
    result = work.quantize("--eval", save_samples(work.folder / "eval", samples), verify=True)
    assert result.sqnr(samples)["y"] < 5
    assert outputs(result)["y"]["sqnr_db"] > 30


def test_outputs_after_suppression_are_judged_before_it_too(job, effort):
    text = """(float[1,32,16] x) => (float[found,4] y) {
        raw = MatMul(x, w[16,4])
        boxes = Mul(raw, side)
        logits = MatMul(x, v[16,1])
        column = Sigmoid(logits)
        scores = Transpose<perm=[0,2,1]>(column)
        picked = NonMaxSuppression(boxes, scores, most, half, half)
        at = Gather<axis=1>(picked, two)
        flat = Squeeze(boxes)
        y = Gather(flat, at)
    }"""
    model = parse(text, side=100.0, most=[32], half=[0.5], two=2)
    result = job(model).quantize("--effort", effort, verify=True)
    judged = outputs(result)
    assert {name: output.get("stands_for") for name, output in judged.items()} == {
        "y": None,
        "boxes": ["y"],
        "scores": ["y"],
    }
    assert result.report["verification"]["worst_sqnr_db"] > 30


def test_a_layer_that_runs_in_float_is_not_counted_as_integer(job):
    result = job(CASES["conv_transpose_batch_norm"].model()).quantize(*PLAIN, verify=True)
    layer = result.layers["ConvTranspose_t"]
    assert (layer["integer"], layer["weight_bits"]) == (False, 8)
    assert result.report["verification"]["kernels"] == {"weighted": 3, "integer": 2}


def test_a_nan_in_an_output_still_gives_a_valid_report(job):
    text = "(float[8,16] x) => (y) { h = MatMul(x, w[16,16])  y = Sqrt(h) }"
    result = job(parse(text)).quantize(verify=True)
    assert not re.search(r"\bnan\b", result.stdout)
    assert "y" in outputs(result)
