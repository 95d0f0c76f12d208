"""`onnxq calibrate`, and quantizing from what it saves."""

import json
import struct
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import Job, onnxq
from models import cnn, parse, save_samples
from onnxruntime.quantization.CalTableFlatBuffers.TrtTable import TrtTable


def rewritten_model() -> onnx.ModelProto:
    """Preparing it removes some tensors and makes others."""
    return parse(
        """(float[1,4,h,w] x) => (y) {
            a = Conv<pads=[1,1,1,1]>(x, wa[8,4,3,3])
            scaled = Mul(a, two)
            r = Relu(scaled)
            b = Conv(r, wb[8,8,1,1])
            c = Conv(r, wc[8,8,1,1])
            s = Sum(r, b, c)
            y = Conv(s, wy[4,8,1,1])
        }""",
        two=2.0,
    )


def calibrate(task: Job, name: str, part: slice = slice(None), *flags: object) -> Path:
    samples = save_samples(task.folder / name, task.samples[part])
    onnxq("calibrate", task.source, "-c", samples, "-o", samples.with_suffix(".stats"), *flags)
    return samples.with_suffix(".stats")


def from_stats(task: Job, stats: object, *flags: object, code: int = 0):
    flags = ("--stats", stats, "--effort", "plain", "-o", task.output, *flags)
    return onnxq("quantize", task.source, *flags, code=code)


@pytest.mark.parametrize("method", ["minmax", "percentile", "entropy", "mse"])
def test_merged_shards_give_the_bytes_of_one_pass(job, method):
    task = job(rewritten_model())
    expected = task.quantize("--effort", "plain", "--method", method).path.read_bytes()
    a, b, c = (calibrate(task, f"part{i}", slice(i, None, 3)) for i in range(3))
    task.output.unlink()
    process = from_stats(task, f"{c},{a}", "--stats", b, "--method", method)
    assert task.output.read_bytes() == expected
    assert "only checked to load" in process.stdout + process.stderr


def test_samples_beside_statistics_verify_the_result(job):
    task = job(cnn())
    report = task.folder / "report.json"
    stats = calibrate(task, "some", slice(5))
    from_stats(task, stats, "--eval", task.calibration, "--json-report", report)
    assert json.loads(report.read_text())["verification"]["samples"] == len(task.samples)


def test_the_file_holds_ranges_by_channel_under_the_users_names(job):
    task = job(rewritten_model())
    saved = json.loads(calibrate(task, "all").read_text())
    assert (saved["version"], saved["samples"]) == (1, 16)
    assert {"x", "r", "s"} <= saved["tensors"].keys()
    pixels = np.concatenate([sample["x"].reshape(4, -1) for sample in task.samples], axis=1)
    expected = np.stack([pixels.min(axis=1), pixels.max(axis=1)], axis=1)
    assert saved["tensors"]["x"]["channels"] == expected.tolist()


def test_a_tensor_that_the_file_lacks_is_named_and_stays_float(job):
    task = job(cnn())
    saved = json.loads((stats := calibrate(task, "all")).read_text())
    saved["tensors"]["gone in this version"] = saved["tensors"].pop("x")
    stats.write_text(json.dumps(saved))
    assert "lack `x`" in from_stats(task, stats).stderr
    quantized = {n.input[0] for n in onnx.load(task.output).graph.node if "Quantize" in n.op_type}
    assert quantized
    assert "x" not in quantized


@pytest.mark.parametrize("external", [False, True])
def test_statistics_of_other_weights_are_refused(job, external):
    save = {"save_as_external_data": True, "location": "w", "size_threshold": 0} if external else {}
    model = cnn()
    stats = calibrate(job(model, **save), "all")
    from_stats(job(model, **save), stats)
    weight = model.graph.initializer[0]
    weight.raw_data = bytes(4) + weight.raw_data[4:]
    assert "another model" in from_stats(job(model, **save), stats, code=1).stderr


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2"),
        (lambda text: text.replace('"runs":16', '"runs":-1'), "damaged"),
    ],
)
def test_a_bad_statistics_file_is_named(job, edit, complaint):
    task = job(cnn())
    stats = calibrate(task, "all")
    stats.write_text(edit(stats.read_text()))
    message = from_stats(task, stats, code=1).stderr
    assert "all.stats" in message
    assert complaint in message
    assert not task.output.exists()


def test_tensorrt_tables_cover_every_tensor_of_the_users_model(job):
    task = job(rewritten_model(), lambda rng, _: {"x": rng.uniform(-3, 1, (1, 4, 5, 5))})
    calibrate(task, "all", slice(None), "--tensorrt", tables := task.folder / "tables")
    lines = (tables / "calibration.cache").read_text().splitlines()
    text = dict(line.split() for line in lines)
    assert list(text) == ["a", "b", "c", "r", "s", "scaled", "x", "y"]
    lowest = np.float32(min(sample["x"].min() for sample in task.samples))
    assert np.float32(text["x"]) == -lowest
    assert float(text["scaled"]) == pytest.approx(2 * float(text["a"]))

    table = TrtTable.GetRootAs((tables / "calibration.flatbuffers").read_bytes())
    entries = [table.Dict(i) for i in range(table.DictLength())]
    assert [f"{e.Key().decode()} {e.Value().decode()}" for e in entries] == lines[::-1]

    data = json.loads((tables / "calibration.json").read_text())["data"]
    assert list(data) == list(text)
    assert np.float32(data["x"]["lowest"]["data"][0]) == lowest

    header, *native = (tables / "tensorrt.cache").read_text().splitlines()
    assert header.startswith("TRT-")
    for line, (name, half_width) in zip(native, text.items(), strict=True):
        scale = struct.pack(">f", np.float32(half_width) / np.float32(127))
        assert line == f"{name}: {scale.hex()}"
