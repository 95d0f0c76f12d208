"""No command destroys a file that it reads, or spoils one that it writes."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time

import judge
import numpy as np
import onnx
import pytest
from command import BINARY, ROOT, onnxq
from models import cnn, parse


def with_external_data(job):
    """As after saving `int8.onnx` and renaming it: the data file keeps the old name."""
    return job(cnn(), save_as_external_data=True, location="int8.onnx.data", size_threshold=0)


def test_external_data_of_a_renamed_model_is_not_overwritten(job):
    work = with_external_data(job)
    assert "int8.onnx.data" in work.fail("--external-data", code=2)
    assert min(work.quantize().sqnr().values()) > 25


@pytest.mark.parametrize("victim", ["model", "data", "sample", "stacked", "link", "hard link"])
@pytest.mark.parametrize(
    "command",
    [
        "quantize {model} -c {samples} -o {victim}",
        "quantize {model} -c {samples} -o out.onnx --save-overrides {victim}",
        "quantize {model} --eval {samples} -o out.onnx --html-report {victim}",
        "calibrate {model} -c {samples} -o {victim}",
        "inspect {model} -c {samples} --json-report {victim}",
        "debug --float-model {model} --qdq-model {model} -c {samples} --html-report {victim}",
        "nnapi {model} {victim} --image_dir {samples}",
    ],
    ids=lambda command: " ".join(word for word in command.split() if "{" not in word),
)
def test_no_command_writes_over_what_it_reads(job, command, victim):
    work = with_external_data(job)
    stacked = work.folder / "stacked.npy"
    np.save(stacked, np.concatenate([sample["x"] for sample in work.samples]))
    (work.folder / "link").symlink_to(work.source)
    os.link(work.source, work.folder / "hard")
    names = {
        "model": work.source,
        "samples": f"x={stacked}" if victim == "stacked" else work.calibration,
        "victim": {
            "model": "./samples/../model.onnx",
            "data": "int8.onnx.data",
            "sample": "samples/003.npz",
            "stacked": "stacked.npy",
            "link": "link",
            "hard link": "hard",
        }[victim],
    }
    before = work.files()
    process = onnxq(*command.format(**names).split(), cwd=work.folder, code=2)
    assert "would overwrite" in process.stderr
    assert work.files() == before


@pytest.mark.parametrize("read", ["--stats", "--overrides", "--paddle-config", "--custom-ops"])
def test_a_report_may_not_replace_another_input(job, read):
    work = job(cnn())
    path = work.folder / "input"
    path.write_text("precious")
    assert read in work.fail(read, path, "--json-report", path, code=2)


def test_a_list_of_statistics_is_held_too(job):
    work = job(cnn())
    for name in "ab":
        onnxq("calibrate", work.source, "-c", work.calibration, "-o", work.folder / name)
    assert "--stats" in work.fail("--stats", "a,b", "--json-report", "b", code=2, cwd=work.folder)


def test_a_side_file_may_not_be_the_outputs_data(job):
    work = job(cnn())
    flags = ["--external-data", "--json-report", f"{work.output}.data"]
    assert "--json-report" in work.fail(*flags, code=2)


def test_an_output_may_lie_among_the_samples(job):
    work = job(cnn())
    for _ in range(2):
        onnxq("quantize", work.source, "-c", work.calibration, "-o", work.calibration / "q.onnx")
    assert judge.integer_layers(work.calibration / "q.onnx") == 3


@pytest.mark.parametrize("closed", [[2], [1], [0, 1, 2]], ids=str)
def test_closed_descriptors_leave_the_model_clean(job, closed):
    work = job(cnn())
    expected = work.quantize().path.read_bytes()
    work.output.unlink()
    subprocess.run(
        [BINARY, *work.arguments], preexec_fn=lambda: [*map(os.close, closed)], check=True
    )
    assert work.output.read_bytes() == expected


@pytest.mark.parametrize("errors", [subprocess.PIPE, subprocess.STDOUT], ids=["apart", "merged"])
def test_standard_output_gets_only_the_file(job, errors):
    work = job(cnn())
    expected = work.quantize().path.read_bytes()

    def printed(*flags):
        command = [BINARY, *work.arguments, *flags]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=errors, check=True).stdout

    assert printed("-o", "/dev/stdout") == expected
    assert json.loads(printed("--json-report", "/dev/stdout"))["form"] == "qdq"


def test_standard_output_that_appends_to_a_file(job):
    work, log = job(cnn()), "an earlier line\n"
    path = work.folder / "log"
    path.write_text(log)
    with path.open("a") as stream:
        command = [BINARY, "inspect", work.source, "--json-report", "/dev/stdout"]
        subprocess.run(command, stdout=stream, stderr=subprocess.DEVNULL, check=True)
    assert path.read_text().startswith(log)
    assert json.loads(path.read_text().removeprefix(log))["model"]["nodes"] == 5


@pytest.mark.parametrize("flags", [["--external-data"], ["--json-report", "/dev/stdout"]], ids=str)
def test_standard_output_takes_one_file(job, flags):
    assert "/dev/stdout" in job(cnn()).fail("-o", "/dev/stdout", *flags, code=2)


@pytest.mark.parametrize("exists", [True, False])
def test_the_data_of_a_link_lies_beside_its_target(job, exists):
    work = job(parse("(float[2,64] x) => (y) { y = MatMul(x, w[64,64]) }"))
    target = work.folder / "elsewhere/real.onnx"
    target.parent.mkdir()
    if exists:
        target.touch()
    work.output.symlink_to("elsewhere/real.onnx")
    onnxq(*work.arguments, "--external-data")
    assert work.output.is_symlink()
    assert sorted(path.name for path in target.parent.iterdir()) == ["real.onnx", "real.onnx.data"]
    assert judge.sqnr(*(judge.infer(p, work.samples)["y"] for p in (work.source, target))) > 25


def test_a_read_only_output_stays(job):
    work = job(cnn())
    report = work.folder / "report.json"
    report.write_text("protected")
    report.chmod(0o444)
    assert "read-only" in work.fail("--json-report", report)


def test_an_interrupt_while_samples_are_written_leaves_nothing(tmp_path):
    np.save(tmp_path / "many.npy", np.arange(400_000, dtype=np.float32).reshape(-1, 2))
    command = [BINARY, "samples", "many.npy", "-o", "out", "--threads", "4"]
    with subprocess.Popen(
        command, cwd=tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        while len(list(tmp_path.glob(".*/*.npy"))) < 500:
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == 128 + signal.SIGINT
    assert [path.name for path in tmp_path.iterdir()] == ["many.npy"]


@pytest.mark.parametrize("megabytes", [200, 300, 400, 600, 900])
def test_little_address_space_ends_in_a_model_or_a_message(tmp_path, megabytes):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (megabytes * 10**6,) * 2)

    example = shutil.copytree(ROOT / "examples/fashion", tmp_path / "example")
    arguments = ["quantize", "model.onnx", "-c", "calibration", "-o", "int8.onnx"]
    process = onnxq(*arguments, cwd=example, preexec_fn=limit, code=None)
    if process.returncode == 0:
        onnx.checker.check_model(example / "int8.onnx")
    else:
        assert process.returncode == 1
        assert "memory" in process.stderr
        assert not list(example.glob("*int8*")) + list(example.glob(".onnxq*"))
