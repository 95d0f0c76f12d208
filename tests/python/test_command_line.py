"""Help, progress, streams and the libraries that a user can bring."""

import contextlib
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import judge
import numpy as np
import onnxruntime
import pytest
from awkward import changed, rows
from command import BINARY, ROOT, onnxq
from models import cnn, nodes


def on_a_terminal(*args):
    """What the command writes to standard error when that is a terminal."""
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(
        [BINARY, *args], stdout=subprocess.DEVNULL, stderr=theirs, env=environment
    ) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # How Linux says that the other end has closed.
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0
    return shown.decode().replace("\r\n", "\n")


def test_help_lists_the_flags_and_an_example():
    assert "quantize" in onnxq("--help").stdout
    text = onnxq("quantize", "--help").stdout
    for flag in (
        *("--output", "--calibration", "--eval", "--max-samples", "--method", "--effort"),
        *("--keep-fp32", "--save-float", "--no-verify", "--json-report", "--threads", "--quiet"),
        *("--runtime", "--provider", "--custom-ops", "onnxq quantize model.onnx"),
    ):
        assert flag in text


def test_help_leads_with_three_examples_and_a_few_flags():
    text = onnxq("quantize", "--help").stdout
    sections = dict(re.findall(r"^([A-Z][A-Z/ ]+):\n((?:(?: .*)?\n)*)", text, re.MULTILINE))
    assert list(sections)[:3] == ["EXAMPLES", "POSITIONALS", "OPTIONS"]
    assert sections["EXAMPLES"].count("onnxq quantize") == 3
    flags = {
        name: re.findall(r"^ .{,10}(--[\w-]+)", s, re.MULTILINE) for name, s in sections.items()
    }
    assert {"--output", "--calibration", "--target"} < set(flags["OPTIONS"])
    assert len(flags["OPTIONS"]) <= 12
    assert "--mean" in flags["IMAGES"]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("qu", "quantize"),
        ("quantize model.onnx --eff", "--effort"),
        ("quantize --effort ''", "plain standard max"),
        ("inspect --target ten", "tensorrt"),
        ("quantize -c sam", ""),  # The shell then offers files.
    ],
)
def test_bash_completes(typed, offered):
    script = f"""{onnxq("completion").stdout}
COMP_WORDS=(onnxq {typed}); COMP_CWORD={len(typed.split())}; _onnxq; echo "${{COMPREPLY[*]}}"
"""
    assert subprocess.check_output(["bash", "-c", script], text=True).strip() == offered


@pytest.mark.parametrize("args", [[], ["quantise"]])
def test_a_missing_or_unknown_command_is_wrong_usage(args):
    assert "--help" in onnxq(*args, code=2).stderr


def test_runs_from_any_folder_with_no_environment(job):
    work = job(cnn())
    before = set(work.files())
    onnxq("quantize", "model.onnx", "-c", "samples/", "-o", "int8.onnx", cwd=work.folder, env={})
    assert set(work.files()) == before | {work.output}


def test_progress_is_a_bar_on_a_terminal_and_plain_lines_elsewhere(job):
    work = job(cnn())
    assert "\r" in on_a_terminal(*work.arguments, "--no-verify")
    piped = subprocess.run([BINARY, *work.arguments], capture_output=True, check=True)
    assert b"calibrat" in piped.stderr.lower()
    assert not set(piped.stderr + piped.stdout) & set(b"\r\x1b")


def test_quiet_shows_no_progress(job):
    work = job(cnn())
    assert on_a_terminal(*work.arguments, "--no-verify", "--quiet") == ""
    assert work.quantize("--quiet").stderr == ""


HOSTILE = 'x\x1b[2J\x07\r\n"\\{}%s\u202e\x9b'


def test_hostile_names_stay_text(job):
    model = cnn()
    model.graph.node[0].name = HOSTILE
    model.graph.node[-1].output[0] = model.graph.output[0].name = HOSTILE
    work = job(model)
    for path in work.calibration.iterdir():
        path.rename(path.with_stem(path.stem + HOSTILE))
    result = work.quantize("--keep-fp32", f"no {HOSTILE}", verify=True)
    assert HOSTILE in result.layers
    assert result.report["verification"]["outputs"][0]["name"] == HOSTILE
    assert result.model.graph.output[0].name == HOSTILE
    # Give the node too many channels, so that the runtime's complaint quotes its name.
    model.graph.node[0].input[1] = "wb"
    for text in result.stdout, result.stderr, job(model).fail():
        assert text.replace("\n", "").isprintable()


def test_a_name_that_is_not_utf8_still_gives_valid_json(job):
    work = job(cnn())
    work.source.write_bytes(work.source.read_bytes().replace(b"Conv_b", b"Conv\xff\xfe"))
    assert len(work.quantize(verify=True).layers) == 3


def test_runtime_loads_the_library_of_the_python_package(job):
    [library] = (Path(onnxruntime.__file__).parent / "capi").glob("libonnxruntime.*")
    result = job(cnn()).quantize("--runtime", library, verify=True)
    assert onnxruntime.__version__ == result.report["verification"]["runtime_version"]
    [output] = result.report["verification"]["outputs"]
    assert output["sqnr_db"] == pytest.approx(result.sqnr(result.verified_samples)["y"], abs=0.06)


@pytest.mark.parametrize(("flag", "code"), [("--runtime", 1), ("--custom-ops", 2)])
def test_a_file_that_is_no_library_is_named(job, flag, code):
    work = job(cnn())
    assert "000.npz" in work.fail(flag, work.calibration / "000.npz", code=code)


def test_an_unknown_provider_is_named(job):
    process = onnxq(*job(cnn()).arguments, "--provider", "abacus", code=None)
    assert process.returncode in (1, 2)
    assert "abacus" in process.stderr


@pytest.fixture(scope="module")
def custom_ops(tmp_path_factory):
    library = tmp_path_factory.mktemp("custom_ops") / "libtriple.so"
    prefix = Path(sys.prefix)
    compiler = os.environ.get("CXX", prefix / "bin/c++")
    headers = prefix / "include/onnxruntime/core/session"
    source = Path(__file__).with_name("triple_op.cpp")
    subprocess.run([compiler, "-shared", "-fPIC", "-I", headers, source, "-o", library], check=True)
    return library


def test_custom_operators_pass_through_and_run(job, effort, custom_ops):
    model = changed(rows("m = example.Triple(h)"), domains={"example": 1}).model()
    work = job(model)
    message = work.fail()
    assert "Triple" in message
    assert "--custom-ops" in message

    result = work.quantize("--effort", effort, "--custom-ops", custom_ops, verify=True)
    assert [node.domain for node in nodes(result.model, "Triple")] == ["example"]
    a, b = (judge.infer(p, work.samples, custom_ops)["y"] for p in (work.source, work.output))
    assert judge.sqnr(a, b) > 30
    if effort == "plain":
        assert result.report["verification"]["kernels"] == {"weighted": 2, "integer": 2}


def test_the_example_classifier_keeps_its_answers(tmp_path, effort):
    example, output = ROOT / "examples/fashion", tmp_path / "int8.onnx"
    data = ["-c", example / "calibration", "--eval", example / "eval"]
    process = onnxq("quantize", example / "model.onnx", *data, "-o", output, "--effort", effort)
    assert "top-1" in process.stdout
    assert output.stat().st_size < 0.5 * (example / "model.onnx").stat().st_size
    samples = [
        {"pixels": np.load(path).astype(np.float32)} for path in (example / "eval").iterdir()
    ]
    a, b = (judge.infer(path, samples)["logits"] for path in (example / "model.onnx", output))
    assert judge.sqnr(a, b) > 20
    assert np.mean(np.argmax(a, axis=-1) == np.argmax(b, axis=-1)) >= 0.95
