"""Bad input ends in a clear message; `Job.fail` also checks that no file changed or appeared."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import BINARY, onnxq
from models import cnn, parse, save_samples

EXTERNAL = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda data: b"", id="empty"),
        pytest.param(lambda data: data[: len(data) // 2], id="half"),
        pytest.param(lambda data: data[:-1], id="last byte missing"),
        pytest.param(lambda data: b"<!DOCTYPE html><title>Not found</title>", id="web page"),
    ],
)
def test_a_damaged_model(job, damage):
    work = job(cnn())
    work.source.write_bytes(damage(work.source.read_bytes()))
    assert "model.onnx" in work.fail()


def test_a_conv_weight_of_the_wrong_rank(job):
    model = cnn()
    model.graph.node[0].input[1] = "by"
    assert "Conv_a" in job(model).fail()


def test_a_missing_model(job):
    work = job(cnn())
    work.source.unlink()
    assert "model.onnx" in work.fail()


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("y = Relu(nowhere)", "nowhere"),
        ("a = Add(x, y)  y = Relu(a)", "cycle"),
        ("y = Frobnicate(x)", "Frobnicate"),
        ("y = MatMul(x, w[15,16])", "MatMul_y"),
        ("y = Conv(x, w[16])", "Conv_y"),
        ("y = Relu(x, x)", "Relu_y"),
    ],
)
def test_an_invalid_graph(job, body, named):
    model = parse(f"(float[8,16] x) => (float[8,16] y) {{ {body} }}")
    assert named in job(model).fail()


@pytest.mark.parametrize(
    ("sample", "words"),
    [
        ({"a": np.zeros((1, 4, 8, 8)), "b": np.zeros(1)}, ["`x`", "`a`"]),
        ({"x": np.zeros((1, 8, 8, 4))}, ["[1,8,8,4]", "[1,4,8,8]"]),
        ({"x": np.full((1, 4, 8, 8), "text")}, []),
    ],
    ids=["name", "shape", "type"],
)
@pytest.mark.parametrize("role", ["calibration", "eval"])
def test_a_sample_that_does_not_fit(job, sample, words, role):
    work = job(cnn())
    evaluation = save_samples(work.folder / "eval", work.samples)
    np.savez((evaluation if role == "eval" else work.calibration) / "011.npz", **sample)
    message = work.fail("--eval", evaluation)
    for word in ["011.npz", *words]:
        assert word in message


def test_an_empty_or_missing_sample_folder(job):
    work = job(cnn(), count=0)
    assert str(work.calibration) in work.fail()
    work.calibration.rmdir()
    assert str(work.calibration) in work.fail()


@pytest.mark.parametrize("threads", [1, 2])
def test_the_first_sample_on_which_inference_fails_is_named(job, threads):
    text = "(int64[1] id) => (y) { e = Gather(table[32,16], id)  y = MatMul(e, w[16,16]) }"
    work = job(parse(text), lambda _, i: {"id": np.array([99 if i >= 9 else i])})
    message = work.fail("--threads", threads, "--effort", "plain")
    assert "009.npz" in message
    assert "Gather_e" in message


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 100)])
def test_missing_or_short_external_data(job, damage):
    work = job(cnn(), **EXTERNAL)
    damage(work.folder / "weights.bin")
    assert "weights.bin" in work.fail()


@pytest.mark.parametrize("route", ["relative", "absolute", "link"])
def test_external_data_outside_the_models_folder(job, route):
    work = job(cnn(), **EXTERNAL)
    outside = (work.folder / "weights.bin").rename(work.folder.parent / "weights.bin")
    (work.folder / "link.bin").symlink_to(outside)
    location = {"relative": "../weights.bin", "absolute": str(outside), "link": "link.bin"}[route]
    model = onnx.load(work.source, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location
    work.source.write_bytes(model.SerializeToString())
    assert "outside" in work.fail()


def test_a_disk_that_fills_up(job):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert "int8.onnx" in job(cnn()).fail("--no-verify", preexec_fn=limit)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_summary_that_cannot_be_written_is_a_failure(job):
    with open("/dev/full", "w") as full:
        command = [BINARY, *job(cnn()).arguments, "--no-verify"]
        assert subprocess.run(command, stdout=full, stderr=subprocess.DEVNULL).returncode == 1


@pytest.mark.parametrize("flag", ["--json-report", "--save-float"])
def test_a_side_file_that_cannot_be_written(job, flag):
    work = job(cnn())
    assert "nowhere" in work.fail(flag, work.source / "nowhere")


@pytest.mark.parametrize("flag", ["--json-report", "--save-float"])
@pytest.mark.parametrize("victim", ["source", "output"])
def test_a_side_file_may_not_replace_a_model(job, flag, victim):
    work = job(cnn())
    assert flag in work.fail(flag, getattr(work, victim), code=2)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_every_file_as_it_was(job, number):
    endless = """(float[8,16] x, int64 turns) => (float[8,16] y) {
        h = MatMul(x, w[16,16])
        y = Loop(turns, , h)<body = step (int64 i, bool go, float[8,16] s)
                => (bool more, float[8,16] next) { more = Identity(go)  next = Sin(s) }>
    }"""
    work = job(parse(endless), lambda *_: {"turns": np.array(1 << 60)})
    work.output.write_bytes(b"an earlier output")
    before = work.files()
    command = [BINARY, *work.arguments, "--save-float", work.folder / "prepared.onnx"]
    with subprocess.Popen(
        command,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            while len(work.files()) < len(before) + 2:  # Until both unfinished models exist.
                assert process.poll() is None
                time.sleep(0.01)
            process.send_signal(number)
            assert process.wait(timeout=60) == 128 + number
        finally:
            process.kill()
    assert work.files() == before


@pytest.mark.parametrize(
    "flags",
    [
        ["--method", "best"],
        ["--effort", "heroic"],
        ["--threads", "-1"],
        ["--threads", "many"],
        ["--max-samples", "0"],
        ["--keep-fp32"],
        ["--frobnicate"],
    ],
    ids=" ".join,
)
def test_wrong_usage_names_the_flag(job, flags):
    assert flags[0] in job(cnn()).fail(*flags, code=2)


def test_missing_arguments_are_wrong_usage(job):
    work = job(cnn())
    assert "--output" in onnxq("quantize", work.source, "-c", work.calibration, code=2).stderr
    assert "-c" in onnxq("quantize", work.source, "-o", work.output, "--tune", code=2).stderr
    assert not work.output.exists()


def test_a_model_that_the_runtime_refuses_is_blamed(job):
    broken = parse("(float[8,16] x) => (float[8,16] y) { y = MatMul(x, w[15,16]) }")
    message = job(broken).fail()
    assert "mend the model" in message
    assert "internal error" not in message


@pytest.mark.parametrize("flag", ["--weight-type", "--activation-type"])
def test_a_type_that_the_target_lacks_is_blamed_on_the_flag_that_gave_it(job, flag):
    assert f"{flag} is float8" in job(cnn()).fail(flag, "float8", code=2)
