"""Uses an installed wheel on any system, in a folder whose name no old code page can spell.

`./dev emulate` and the release workflow run this. It reaches each library that the wheel holds,
and each part of src/platform/.
"""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
import soundfile
from PIL import Image

import onnxq

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/python"))
from language import decoder, save_folder, write_text  # noqa: E402


def command(*words, code=0):
    line = [sys.executable, "-m", "onnxq", *map(str, words)]
    done = subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True)
    said = (done.stdout + done.stderr).decode()
    assert done.returncode == code, said
    return said


def arrays_in(folder):
    return [np.load(file).astype(np.float32) for file in sorted(folder.glob("*.npy"))]


def scores(model, samples, optimized):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(optimized)
    session = onnxruntime.InferenceSession(model, options)
    return np.concatenate([session.run(None, {"pixels": sample})[0] for sample in samples])


def check_classifier(example, model, way):
    samples, optimized = arrays_in(example / "eval"), example / "optimized.onnx"
    right = scores(example / "model.onnx", samples, optimized)
    got = scores(model, samples, optimized)
    sqnr = 10 * np.log10(np.sum(right**2) / np.sum((right - got) ** 2))
    integer_layers = sum(node.op_type == "QLinearConv" for node in onnx.load(optimized).graph.node)
    print(f"{way}: {sqnr:.1f} dB, with {integer_layers} QLinearConv", flush=True)
    assert sqnr > 30
    assert integer_layers > 0


def quantize_the_example(folder):
    example = folder / "example"
    # The usual copy function calls CopyFile2, which Wine 8 lacks.
    shutil.copytree(ROOT / "examples/fashion", example, copy_function=shutil.copyfile)
    model, output = example / "model.onnx", folder / "整数.onnx"
    output.write_text("an older file")
    assert output.name in command("quantize", model, "-c", example / "calibration", "-o", output)
    check_classifier(example, output, "the command")
    samples = iter(arrays_in(example / "calibration"))
    check_classifier(example, onnxq.quantize(model, calibration=samples).model, "the module")


def read_samples(source, *flags):
    output = source.with_name(source.name + " read")
    command("samples", source, "-o", output, *flags)
    return arrays_in(output)


def read_each_format(folder):
    (folder / "images").mkdir()
    ramp = np.add.outer(np.arange(16 * 16).reshape(16, 16) // 2, [0, 40, 80]).astype(np.uint8)
    files = [folder / f"images/画.{kind}" for kind in ("jpg", "png", "tiff", "webp")]
    for file in files:
        Image.fromarray(ramp).save(file)
    (folder / "images/破.png").write_bytes(files[1].read_bytes()[:60])
    images = read_samples(folder / "images", "--size=16x16", "--scale=1", "--skip-bad")
    for file, image in zip(files, images, strict=True):
        np.testing.assert_allclose(image[0].transpose(1, 2, 0), Image.open(file), atol=1)

    def tone(rate):
        return 0.5 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)

    soundfile.write(folder / "音.flac", tone(44100), 44100)
    config = {"feature_extractor_type": "Wav2Vec2FeatureExtractor", "do_normalize": False}
    (folder / "audio.json").write_text(json.dumps({**config, "sampling_rate": 16000}))
    [clip] = read_samples(folder / "音.flac", "--audio-config", folder / "audio.json")
    np.testing.assert_allclose(clip.ravel()[200:-200], tone(16000)[200:-200], atol=1e-3)

    np.savez_compressed(folder / "配列.npz", x=ramp)
    np.testing.assert_array_equal(np.concatenate(read_samples(folder / "配列.npz")), ramp)


def quantize_on_text(folder):
    model = save_folder(folder / "decoder", {"model": decoder()})
    result = onnxq.quantize(model, calibration=write_text(folder / "文.txt"), dynamic=True)
    assert result.sqnr_db > 20, result


def record_or_refuse(folder):
    example = folder / "example"
    words = ["capture", "-o", folder / "seen", "--", sys.executable, example / "classify.py"]
    if sys.platform == "linux":
        (folder / "one").mkdir()
        shutil.copy(example / "eval/00.npy", folder / "one")
        command(*words, folder / "one")
        assert list((folder / "seen").rglob("*.npz"))
    else:
        assert "only be followed on Linux" in command(*words, code=1)
        assert not (folder / "seen").exists()


with tempfile.TemporaryDirectory(prefix="é 木 ") as scratch:
    temporary = Path(tempfile.mkdtemp(suffix="" if sys.platform == "linux" else " 木"))
    os.environ.update(TMPDIR=str(temporary), TMP=str(temporary))
    for step in (quantize_the_example, read_each_format, quantize_on_text, record_or_refuse):
        step(Path(scratch))
    temporary.rmdir()  # Fails if onnxq left anything behind.
print(
    f"onnxq {onnxq.__version__} works on {platform.system()} {platform.machine()}, with Python "
    f"{platform.python_version()} and onnxruntime {onnxruntime.__version__}"
)
