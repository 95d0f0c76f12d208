"""`quantize` on a recording, and `try` on its result."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import judge
import numpy as np
import onnx
import onnxruntime
import pytest
from command import onnxq
from models import cnn, nodes, parse
from programs import capture, dense, manifest, numbers, program, recorded

TWO_MODELS = """
    main = ort.InferenceSession("main.onnx")
    side = ort.InferenceSession(open("side.onnx", "rb").read())
    plain = ort.InferenceSession("plain.onnx")
    for n in range(10):
        feed = {"x": numbered(n, 256).reshape(1, 4, 8, 8)}
        print(*(f"{s.run(None, feed)[0].flat[0]:.6f}" for s in (main, side, plain)))
    print(main._model_path, sys.stdin.read())
"""


def edit_manifest(file, change):
    content = json.loads(file.read_text())
    change(content)
    file.write_text(json.dumps(content))


@pytest.fixture(scope="module")
def recorded_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("program")
    plain = parse("(float[1,4,8,8] x) => (y) { y = Abs(x) }")
    command = program(folder, TWO_MODELS, main=cnn(), side=cnn(opset=16), plain=plain)
    capture(folder, [*command, "side.onnx"], input="")

    def set_times(content):
        content.update(seconds=10, working_seconds=8)
        for model, seconds in zip(content["models"], [6, 0.2, 0], strict=True):
            model["seconds"] = seconds

    edit_manifest(folder / "seen/capture.json", set_times)
    process = onnxq("quantize", "seen", "-o", "out", "--json-report", "report.json", cwd=folder)
    (folder / "printed").write_text(process.stdout + process.stderr)
    return folder


@pytest.fixture
def folder(recorded_folder, tmp_path):
    return shutil.copytree(recorded_folder, tmp_path / "copy")


def run_try(folder, *flags, command=(sys.executable, "app.py"), **popen):
    words = ["try", "out", "--json-report", "try.json", *flags, "--", *command]
    process = onnxq(*words, cwd=folder, **popen)
    return process, json.loads((folder / "try.json").read_text())


def test_each_models_share_decides_its_form_and_the_programs_gain(folder):
    report = json.loads((folder / "report.json").read_text())
    main, side = report["models"]
    assert main["program_share"] == {"of_whole": 0.6, "of_work": 0.75, "minor": False}
    assert side["program_share"] == {"of_whole": 0.02, "of_work": 0.025, "minor": True}
    assert nodes(onnx.load(folder / "out/main.onnx"), "QuantizeLinear")
    assert not nodes(onnx.load(folder / "out/side.onnx"), "QuantizeLinear")
    speeds = [model["verification"]["speed"]["speedup"] for model in (main, side)]
    expected = 1 / (0.38 + 0.6 / speeds[0] + 0.02 / speeds[1])
    assert report["program"]["expected_speedup"] == pytest.approx(expected)
    printed = (folder / "printed").read_text()
    assert f"The program should be {expected:.2f}x as fast" in printed
    assert "takes 2.5% of the program's work" in printed
    assert "left out `plain`: it has no weights" in printed


def test_a_form_that_is_asked_for_holds_for_a_minor_model_too(folder):
    shutil.rmtree(folder / "seen/main")
    onnxq("quantize", "seen", "-o", "out", "--prefer", "integers", cwd=folder)
    assert nodes(onnx.load(folder / "out/side.onnx"), "QuantizeLinear")


def test_the_samples_are_ordinary_ones(folder):
    flags = ["-c", "seen/main/samples", "-o", "alone.onnx"]
    onnxq("quantize", "seen/main/main.onnx", *flags, cwd=folder)
    assert (folder / "alone.onnx").read_bytes() == (folder / "out/main.onnx").read_bytes()


def test_the_program_runs_on_the_quantized_models_and_no_file_changes(folder):
    before = {file: file.read_bytes() for file in folder.glob("*.onnx")}
    process, report = run_try(folder, input="typed")
    *lines, last = process.stdout.splitlines()
    assert last == "main.onnx typed"
    samples = list(recorded(folder / "seen", "main").values())
    for column, file in enumerate(["out/main.onnx", "out/side.onnx", "plain.onnx"]):
        expected = [output.flat[0] for output in judge.infer(folder / file, samples)["y"]]
        assert [float(line.split()[column]) for line in lines] == pytest.approx(expected, abs=2e-6)
    assert before == {file: file.read_bytes() for file in folder.glob("*.onnx")}
    rows = [(m["name"], m["replaced"], m["runs"], m["float_seconds"]) for m in report["models"]]
    assert rows == [("main", True, 10, 6), ("side", True, 10, 0.2), ("plain", False, 10, 0)]
    assert "Tried 2 quantized models" in process.stderr


def test_both_runs_are_compared(folder):
    (folder / "input").write_text("typed")
    process, report = run_try(folder, "--compare", "--input", "input")
    alone = subprocess.check_output([sys.executable, "app.py"], cwd=folder, input=b"typed")
    assert report["output"]["characters"] == len(alone)
    assert (report["output"]["lines"], report["output"]["changed_lines"]) == (11, 10)
    assert f"  - {alone.decode().splitlines()[0]}\n" in process.stdout
    assert all(0 < model["float_seconds"] < 1 for model in report["models"])


def levenshtein(a, b):
    row = list(range(len(b) + 1))
    for x in a:
        above, row = row, [row[0] + 1]
        for j, y in enumerate(b):
            row.append(min(above[j] + (x != y), above[j + 1] + 1, row[j] + 1))
    return row[-1]


@pytest.mark.parametrize("seed", range(20))
def test_the_difference_is_the_edit_distance(folder, seed):
    rng = np.random.default_rng(seed)
    alphabet = list("ab\n\x1bé語😀")
    before = "".join(rng.choice(alphabet, rng.integers(0, 60) * (seed > 0)))
    after = "".join(
        "".join(rng.choice(alphabet, rng.integers(0, 3))) if rng.random() < seed / 20 else c
        for c in before + "a"
    )
    # The quantized run comes first.
    (folder / "now").write_text(after)
    (folder / "next").write_text(before)
    command = ["sh", "-c", "cat now; cp next now"]
    process, report = run_try(folder, "--compare", command=command)
    lines = [text.removesuffix("\n").split("\n") if text else [] for text in (before, after)]
    assert report["output"]["changed_characters"] == levenshtein(before, after)
    assert report["output"]["changed_lines"] == levenshtein(*lines)
    assert "\x1b" not in process.stdout


def test_a_model_that_cannot_be_replaced_runs_in_float_and_is_named(folder):
    (folder / "out/main.onnx").write_bytes(b"no model")
    onnx.save(cnn(opset=15), folder / "side.onnx")
    process, report = run_try(folder, input="")
    assert "`main` ran in float" in process.stderr
    assert "the program did not run `side`" in process.stderr
    assert not any(model["replaced"] for model in report["models"])


def test_the_exit_code_is_the_programs(folder):
    process, _ = run_try(folder, command=["sh", "-c", "exit 5"], code=5)
    assert "no model was tried" in process.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("try seen -- true", "give the folder that `onnxq quantize seen -o DIR` writes"),
        ("try out --json-report out/main.onnx -- true", "--json-report"),
        ("try out --input missing -- true", "which is not a file"),
        ("quantize seen -o q.onnx", "the output must be a folder"),
        ("quantize seen -o new -c seen/main/samples", "would replace the recorded samples"),
        ("quantize seen -o new --eval seen/main/samples", "--eval is for one model"),
        ("quantize seen -o .", "`./main.onnx`"),
    ],
)
def test_wrong_usage_is_named(folder, words, message):
    os.rename(folder / "side.onnx", folder / "main.onnx")
    assert message in onnxq(*words.split(), code=2, cwd=folder).stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(capture_version=2), "it has version 2"),
        (lambda m: m.update(models=[]), "from 1 to 64 models"),
        (lambda m: m["models"][0].pop("runs"), "'runs' not found"),
        (lambda m: m["models"][0].update(name="../main"), "not that of a folder"),
        (lambda m: m["models"][0].update(file="../main.onnx"), "not inside the folder"),
        (lambda m: m["models"][0].update(digest="xyz"), "hexadecimal"),
    ],
)
def test_a_damaged_manifest_is_refused(folder, change, message):
    edit_manifest(folder / "seen/capture.json", change)
    stderr = onnxq("quantize", "seen", "-o", "new", code=1, cwd=folder).stderr
    assert "seen/capture.json" in stderr
    assert message in stderr


def test_a_program_that_links_the_runtime_is_recorded_and_tried(tmp_path):
    [library] = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*")
    (tmp_path / "libonnxruntime.so.1").symlink_to(library)
    headers = Path(sys.prefix, "include/onnxruntime/core/session")
    source = Path(__file__).with_name("native_program.cpp")
    # The environment has a runtime of its own, so this folder must come first on the path.
    link = ["main.o", library, "-Wl,--disable-new-dtags,-rpath,$ORIGIN"]
    for words in (
        ["-c", "-fPIC", "-std=c++17", f"-I{headers}", source, "-o", "main.o"],
        [*link, "-o", "main"],
        [*link, "-shared", "-o", "plugin.so"],
    ):
        subprocess.run(["c++", *words], cwd=tmp_path, check=True)
    onnx.save(dense(), tmp_path / "dense.onnx")
    load = "import ctypes; exit(ctypes.CDLL('./plugin.so').run_program(b'dense.onnx'))"
    alone = subprocess.check_output(["./main", "dense.onnx"], cwd=tmp_path, text=True)
    for output, command in {
        "a": ["./main", "dense.onnx"],
        "b": [sys.executable, "-c", load],
    }.items():
        assert capture(tmp_path, command, output=output).stdout == alone
        assert numbers(tmp_path / output) == list(range(12))
        assert manifest(tmp_path / output)["dense"]["runs"] == 12

    onnxq("quantize", "a", "-o", "out", cwd=tmp_path)
    quantized = subprocess.check_output(["./main", "out/dense.onnx"], cwd=tmp_path, text=True)
    process, report = run_try(tmp_path, command=["./main", "dense.onnx"])
    assert process.stdout == quantized != alone
    assert report["models"][0]["runs"] == 12
    (tmp_path / "out/dense.onnx").write_bytes(b"no model")
    process, _ = run_try(tmp_path, command=["./main", "dense.onnx"])
    assert process.stdout == alone
    assert "`dense` ran in float" in process.stderr
