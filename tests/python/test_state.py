"""`--state`: outputs that are the next sample's inputs."""

import json
import resource

import judge
import numpy as np
import onnx
import onnxruntime
import pytest
from command import Job, onnxq
from models import Sample, parse, save_samples


def recurrent() -> onnx.ModelProto:
    """The state adds up every input so far, and so does its error."""
    return parse(
        """(float[n,32] x, float[n,32] h) => (y, next) {
            step = MatMul(x, w[32,32])
            next = Add(h, step)
            y = MatMul(next, v[32,32])
        }"""
    )


def frames(rng: np.random.Generator, _: int) -> Sample:
    return {"x": rng.uniform(0, 1, (1, 32)).astype(np.float32), "h": np.zeros((1, 32), np.float32)}


def carried(model: object, samples: list[Sample]) -> list[Sample]:
    session = onnxruntime.InferenceSession(str(model))
    state, result = samples[0]["h"], []
    for sample in samples:
        result.append({"x": sample["x"], "h": state})
        (state,) = session.run(["next"], result[-1])
    return result


def fed(task: Job, link: str, *names: str) -> list[Sample]:
    given = save_samples(task.folder / "given", [{n: s[n] for n in names} for s in task.samples])
    out = task.folder / "fed"
    onnxq("samples", given, "--model", task.source, "--state", link, "-o", out)
    return [dict(np.load(path)) for path in sorted(out.iterdir())]


def test_calibration_sees_the_real_state(job):
    task = job(recurrent(), frames)
    samples = fed(task, "next=h", "x")
    for actual, expected in zip(samples, carried(task.source, task.samples), strict=True):
        np.testing.assert_allclose(actual["h"], expected["h"], atol=1e-5)
    with_state = task.quantize("--state", "next=h", "--threads", 2).path.read_bytes()
    assert with_state != task.quantize().path.read_bytes()
    onnxq("quantize", task.source, "-c", task.folder / "fed", "-o", task.output, "--no-verify")
    assert with_state == task.output.read_bytes()


def test_verification_measures_the_drift(job):
    task = job(recurrent(), frames, 64)
    result = task.quantize("--state", "next=h", "--effort", "plain", verify=True)
    real = carried(task.source, task.samples)
    expected = judge.infer(task.source, real)["y"]
    drifting = judge.sqnr(expected, judge.infer(result.path, carried(result.path, real))["y"])
    assert drifting < result.sqnr(real)["y"] - 3
    reported = result.report["verification"]["outputs"][0]["sqnr_db"]
    assert reported == pytest.approx(drifting, abs=1), json.dumps(result.report["verification"])


def test_a_cache_starts_empty_and_grows(job):
    model = parse(
        """(float[n,1,16] x, float[n,length,16] past) => (y, present) {
            key = MatMul(x, w[16,16])
            present = Concat<axis=1>(past, key)
            y = ReduceMean<axes=[1]>(present)
        }"""
    )
    task = job(model, lambda rng, _: {"x": rng.normal(size=(1, 1, 16))}, 5)
    shapes = [sample["past"].shape for sample in fed(task, "present=past", "x")]
    assert shapes == [(1, length, 16) for length in range(5)]


@pytest.mark.parametrize(
    ("past", "update"),
    [
        ("1,2,length,64", "present = Concat<axis=2>(past, x)"),
        ("1,2,100,64", "kept = Slice(past, one, end, two) present = Concat<axis=2>(kept, x)"),
        ("1,2,100,64", "present = ScatterElements<axis=2>(past, place, x)"),
    ],
    ids=["growing", "sliding", "in-place"],
)
def test_a_cache_is_stored_once_and_comes_back_exactly(job, past, update):
    model = parse(
        f"""(float[1,2,1,64] x, int64[1,2,1,64] place, float[{past}] past) => (present) {{
            {update}
        }}""",
        one=[1],
        two=[2],
        end=[100],
    )
    task = job(model, lambda _, step: {"place": np.full((1, 2, 1, 64), step)}, 100)
    names = ["x", "place"]
    given = save_samples(task.folder / "given", [{n: s[n] for n in names} for s in task.samples])
    # The whole cache at every step would take 2.5 MB or more.
    onnxq(
        *[
            "samples",
            given,
            "-m",
            task.source,
            "--state",
            "present=past",
            "-o",
            task.folder / "fed",
        ],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (250_000, 250_000)),
    )
    samples = [dict(np.load(path)) for path in sorted((task.folder / "fed").iterdir())]
    assert len(samples) == 100
    presents = judge.infer(task.source, samples[:-1])["present"]
    for sample, present in zip(samples[1:], presents, strict=True):
        np.testing.assert_array_equal(sample["past"], present)


@pytest.mark.parametrize(
    ("link", "complaint"),
    [
        ("next", "not OUTPUT=INPUT"),
        ("h=next", "`h` is not an output"),
        ("next=h,y=h", "twice"),
        ("next=h,y=x", "no input"),
    ],
)
def test_wrong_pairs_are_wrong_usage(job, link, complaint):
    assert complaint in job(recurrent(), frames).fail("--state", link, code=2)
