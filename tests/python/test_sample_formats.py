"""The same samples give the same model, however they were saved."""

import json
import os
import pickle
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import Job, onnxq
from models import Sample, cnn, parse
from onnx import numpy_helper

Writer = Callable[[Path, list[Sample]], object]


def two_inputs() -> onnx.ModelProto:
    return parse(
        """(float[1,6,16] x, int64[1,6] ids) => (y) {
            e = Gather(table[32,16], ids)
            s = Add(x, e)
            y = MatMul(s, w[16,16])
        }"""
    )


def halves(shape: tuple[int, ...]) -> Callable[[np.random.Generator, int], Sample]:
    """Values that float16 holds exactly, so that every type can store them."""
    return lambda rng, _: {"x": rng.normal(size=shape).astype(np.float16).astype(np.float32)}


def flat(array: np.ndarray) -> dict[str, object]:
    return {"shape": list(array.shape), "values": array.ravel().tolist()}


def jsonl(
    spell: Callable[[np.ndarray], object] = flat, encoding: str = "utf-8", newline: str = "\n"
) -> Writer:
    def write(folder: Path, samples: list[Sample]) -> Path:
        lines = ["# calibration", ""]
        lines += [json.dumps({"file": "é"} | {k: spell(v) for k, v in s.items()}) for s in samples]
        path = folder / "données=1,2.jsonl"
        path.write_bytes(newline.join(lines).encode(encoding))
        return path

    return write


def stack(samples: list[Sample], join: Callable[..., np.ndarray] = np.concatenate) -> Sample:
    return {name: join([sample[name] for sample in samples]) for name in samples[0]}


def stacked_npz(save: Callable[..., None], join: Callable[..., np.ndarray]) -> Writer:
    def write(folder: Path, samples: list[Sample]) -> Path:
        save(folder / "all.npz", notes=np.array([{}], object), **stack(samples, join))
        return folder / "all.npz"

    return write


def npz_without_batch_axis(folder: Path, samples: list[Sample]) -> Path:
    for index, sample in enumerate(samples):
        np.savez_compressed(folder / f"{index:02}.npz", **{k: v[0] for k, v in sample.items()})
    (folder / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    (folder / "._00.npz").write_bytes(b"\0\5\x16\7")
    return folder


def onnx_test_data(folder: Path, samples: list[Sample]) -> Path:
    for index, sample in enumerate(samples):
        (directory := folder / f"test_data_set_{index}").mkdir()
        for position, array in enumerate(sample.values()):
            onnx.save_tensor(numpy_helper.from_array(array), directory / f"input_{position}.pb")
    return folder


def paired_streams(folder: Path, samples: list[Sample]) -> str:
    (folder / "x.jsonl").write_text("".join(json.dumps(flat(s["x"])) + "\n" for s in samples))
    np.save(folder / "ids.npy", stack(samples)["ids"].astype(np.uint8))
    return f"ids={folder / 'ids.npy'},x={folder / 'x.jsonl'}"


def through_a_pipe(folder: Path, samples: list[Sample]) -> Path:
    content = Path(str(jsonl()(folder, samples))).read_bytes()
    os.mkfifo(pipe := folder / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    return pipe


WRITERS: dict[str, Writer] = {
    "jsonl": jsonl(),
    "jsonl of nested lists": jsonl(np.ndarray.tolist),
    "jsonl from Notepad": jsonl(encoding="utf-8-sig", newline="\r\n"),
    "jsonl from PowerShell": jsonl(encoding="utf-16", newline="\r\n"),
    "jsonl through a pipe": through_a_pipe,
    "paired streams": paired_streams,
    "concatenated npz": stacked_npz(np.savez, np.concatenate),
    "stacked and compressed npz": stacked_npz(np.savez_compressed, np.stack),
    "npz without a batch axis": npz_without_batch_axis,
    "ONNX test data": onnx_test_data,
}


def quantize_from(task: Job, samples: object, *args: object, code: int = 0) -> str:
    flags = ["-c", samples, "-o", task.output, "--no-verify", "--method", "mse", *args]
    return onnxq("quantize", task.source, *flags, code=code).stderr


def model_from(task: Job, samples: object) -> bytes:
    quantize_from(task, samples)
    return task.output.read_bytes()


@pytest.mark.parametrize("form", WRITERS)
def test_every_format_gives_the_same_bytes(job, tmp_path, form):
    task = job(two_inputs(), halves((1, 6, 16)), 12)
    (folder := tmp_path / "my samples").mkdir()
    saved = WRITERS[form](folder, task.samples)
    assert model_from(task, saved) == model_from(task, task.calibration)


@pytest.mark.parametrize("stacked", [False, True])
@pytest.mark.parametrize(
    ("dtype", "order", "version"), [("<f2", "C", 1), (">f4", "F", 2), ("<f8", "F", 3)]
)
def test_every_kind_of_npy_gives_the_same_bytes(job, tmp_path, stacked, dtype, order, version):
    task = job(cnn(), halves((1, 4, 8, 8)))
    (folder := tmp_path / "npy").mkdir()
    for index, sample in enumerate([stack(task.samples)] if stacked else task.samples):
        with open(folder / f"{index:02}.npy", "wb") as file:
            np.lib.format.write_array(file, sample["x"].astype(dtype, order), (version, 0))
    saved = folder / "00.npy" if stacked else folder
    assert model_from(task, saved) == model_from(task, task.calibration)


def test_single_samples_are_grouped_for_a_fixed_batch(job, tmp_path):
    task = job(cnn(shape="4,4,8,8"), count=5)
    np.save(tmp_path / "rows.npy", stack(task.samples)["x"])
    assert model_from(task, tmp_path / "rows.npy") == model_from(task, task.calibration)


def test_pickles_are_refused_by_name(job, tmp_path):
    task = job(cnn())
    np.save(tmp_path / "objects.npy", np.array(task.samples, object))
    (tmp_path / "samples.pkl").write_bytes(pickle.dumps(task.samples))
    for name in ("objects.npy", "samples.pkl"):
        message = quantize_from(task, tmp_path / name, code=1)
        assert name in message
        assert "pickle" in message


def test_a_bad_line_is_named_and_leaves_no_model(job, tmp_path):
    task = job(cnn())
    lines = [{"x": flat(sample["x"])} for sample in task.samples]
    lines[9]["x"]["values"] = [1, 2, 3]
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, lines)))
    message = quantize_from(task, path, code=1)
    assert "a.jsonl, line 10`: tensor `x`: shape [1,4,8,8] expects 256 values, got 3" in message
    assert not task.output.exists()


def test_samples_command_writes_what_the_model_is_fed(job, tmp_path):
    task = job(two_inputs(), count=11)
    out = tmp_path / "out"
    onnxq("samples", paired_streams(tmp_path, task.samples), "--model", task.source, "-o", out)
    for path, expected in zip(sorted(out.iterdir()), task.samples, strict=True):
        with np.load(path) as written:
            assert list(written) == ["x", "ids"]
            for name, array in expected.items():
                np.testing.assert_array_equal(written[name], array, strict=True)


def test_samples_command_never_mixes_sets_or_leaves_half_of_one(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"x": [1.5]}\n{"x": [2.5]}\n{"x": [3.5')
    out = tmp_path / "out"
    assert "line 3" in onnxq("samples", path, "-o", out, code=1).stderr
    assert list(tmp_path.iterdir()) == [path]
    onnxq("samples", path, "-o", out, "--skip-bad")
    assert [np.load(file).tolist() for file in sorted(out.iterdir())] == [[1.5], [2.5]]
    assert "not empty" in onnxq("samples", path, "-o", out, "--max-samples", 1, code=1).stderr
