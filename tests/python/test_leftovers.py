"""A run that fails or is stopped leaves nothing behind, and a full TMPDIR loses no model."""

import json
import os
import resource
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest
from command import BINARY, onnxq
from language import decoder, save_folder, write_text
from models import cnn, parse


@pytest.fixture
def text_run(tmp_path):
    save_folder(tmp_path / "model", {"model": decoder()})
    write_text(tmp_path / "text.txt")
    return ["quantize", "model", "-c", "text.txt", "-o", "new/out"]


@pytest.mark.parametrize(
    "command",
    [
        "quantize model.onnx -c bad -o a/b/out.onnx --json-report c/d/report.json",
        "calibrate model.onnx -c bad -o a/b/stats.json",
        "samples bad --model model.onnx -o a/b/out",
    ],
    ids=lambda command: command.split()[0],
)
def test_a_late_error_leaves_no_new_folder(job, command):
    work = job(cnn())
    work.calibration.rename(work.folder / "bad")
    (work.folder / "bad/zzz.npz").write_text("damaged")
    before = sorted(work.folder.rglob("*"))
    assert "zzz.npz" in onnxq(*command.split(), cwd=work.folder, code=1).stderr
    assert sorted(work.folder.rglob("*")) == before
    (work.folder / "bad/zzz.npz").unlink()
    onnxq(*command.split(), cwd=work.folder)
    assert any((work.folder / "a/b").iterdir())


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_ends_the_tokenizer_too(text_run, tmp_path, stop):
    (python := tmp_path / "python").write_text("#!/bin/sh\necho $$ >id; mv id pid; exec sleep 60\n")
    python.chmod(0o755)
    (scratch := tmp_path / "scratch").mkdir()
    before = {*tmp_path.rglob("*"), tmp_path / "pid"}
    with subprocess.Popen(
        [BINARY, *text_run, "--python", python],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),
    ) as process:
        while not (tmp_path / "pid").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(stop)
        assert process.wait(timeout=30) == 128 + stop
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)
    assert set(tmp_path.rglob("*")) == before


def test_an_empty_tmpdir_counts_as_unset_and_a_missing_one_is_named(text_run, tmp_path):
    missing = {**os.environ, "TMPDIR": "nowhere"}
    assert "`nowhere`" in onnxq(*text_run, cwd=tmp_path, env=missing, code=1).stderr
    onnxq(*text_run, cwd=tmp_path, env={**os.environ, "TMPDIR": "", "TMP": ""})
    onnx.checker.check_model(tmp_path / "new/out/model.onnx")


def with_files_of_at_most(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_report_goes_without_kernels_if_there_is_no_room_for_them(tmp_path):
    model = parse("(float[b,4096] x) => (y) { y = MatMul(x, w[4096,64]) }")
    onnx.save(model, tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(8, 4096)).astype("f4"))
    limits = {"cwd": tmp_path, "preexec_fn": with_files_of_at_most(400_000)}
    flags = ["-o", "out.onnx", "--html-report", "page.html", "--json-report", "report.json"]
    assert "set TMPDIR" in onnxq("quantize", "model.onnx", "-c", "x.npy", *flags, **limits).stderr
    onnx.checker.check_model(tmp_path / "out.onnx")
    assert json.loads((tmp_path / "report.json").read_text())["verification"]["outputs"]
    assert "set TMPDIR" in onnxq("inspect", "model.onnx", **limits).stderr


@pytest.mark.parametrize("size", [1000, 20_000], ids=["scripts", "tokens"])
def test_no_room_to_tokenize_names_tmpdir(text_run, tmp_path, size):
    write_text(tmp_path / "text.txt", 500)
    said = onnxq(*text_run, cwd=tmp_path, preexec_fn=with_files_of_at_most(size), code=1).stderr
    assert "set TMPDIR" in said


def test_the_data_of_a_renamed_result_is_not_replaced(job):
    work = job(parse("(float[2,64] x) => (y) { y = MatMul(x, w[64,64]) }"))
    onnxq(*work.arguments, "--external-data")
    work.output.rename(work.folder / "kept.onnx")
    assert "renamed" in work.fail("--external-data", code=2)
