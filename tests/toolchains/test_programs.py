"""`capture`, `quantize` and `try` on programs that use other projects' packages."""

import json
import shutil
import sys
from pathlib import Path

import jiwer
import onnx
import pytest
from command import ROOT
from made_up import sentences, write_clips
from PIL import Image, ImageDraw, ImageFont
from programs import dense, manifest, numbers
from scripts import PREFIX, run
from test_sherpa_onnx import TRANSCRIBE
from tiny_transducer import save_transducer
from tiny_transformers import export, save_whisper

PROGRAMS = ROOT / "bench/programs"


def three_commands(*command, recording=(), flags=()):
    """Gives the recording's models, and the program's output before and after."""
    before = run("onnxq", "capture", "-o", "seen", *recording, "--", *command)
    run("onnxq", "quantize", "seen", "-o", "out", *flags)
    after = run("onnxq", "try", "out", "--json-report", "try.json", "--", *command)
    models = manifest(Path("seen"))
    tried = json.loads(Path("try.json").read_text())["models"]
    assert {model["name"]: model["replaced"] for model in tried} == dict.fromkeys(models, True)
    return models, before, after


def test_rapidocr(here):
    lines = [" ".join(text.split()[:2]) for text in sentences(60)[::30]]
    (here / "pages").mkdir()
    for index, line in enumerate(lines):
        page = Image.new("RGB", (300, 300), "white")
        ImageDraw.Draw(page).text((10, 40 * index + 20), line, "black", ImageFont.load_default(22))
        page.save(f"pages/{index}.png")
    command = [sys.executable, PROGRAMS / "read_pages.py", "pages"]
    # Its models are of full size, so the least effort has to do.
    models, before, after = three_commands(
        *command, flags=["--effort", "plain", "--weights-only", "--no-verify"]
    )
    assert [model["samples"] for model in models.values()] == [2, 2, 2]
    assert before.splitlines() == after.splitlines() == lines


def test_a_whisper_pipeline_in_optimum(here):
    task = "automatic-speech-recognition-with-past"
    export(save_whisper(here / "source"), here / "whisper", task)
    write_clips(here / "clips", 4)
    command = [sys.executable, PROGRAMS / "transcribe.py", "clips", "whisper"]
    models, before, after = three_commands(*command, recording=["--max-samples", 30])
    assert models["encoder_model"]["streams"] == models["decoder_model_merged"]["streams"] == 4
    assert models["decoder_model_merged"]["samples"] > 20
    assert jiwer.cer(before, after) < 0.5


def test_silero_vads_package(here):
    write_clips(here / "clips", 5)
    script = """import pathlib, silero_vad, soundfile, torch
model = silero_vad.load_silero_vad(onnx=True)
for clip in sorted(pathlib.Path("clips").iterdir()):
    wave = torch.from_numpy(soundfile.read(clip, dtype="float32")[0])
    print(*model.audio_forward(wave, 16000)[0].tolist())"""
    models, *outputs = three_commands(sys.executable, "-c", script)
    before, after = ([float(word) for word in output.split()] for output in outputs)
    [model] = models.values()
    assert (model["runs"], model["samples"], model["streams"]) == (len(before), 100, 5)
    assert after != before
    assert after == pytest.approx(before, abs=0.1)


def test_sherpa_onnx_which_links_a_runtime_of_its_own(here):
    save_transducer(here / "model", streams=True)
    clips = write_clips(here / "clips")
    command = [sys.executable, "-c", TRANSCRIBE, "OnlineRecognizer", ".onnx", *clips]
    models, before, after = three_commands(*command)
    assert len(models) == 3
    [encoder] = [m for m in models.values() if Path(m["file"]).stem.startswith("encoder")]
    assert encoder["streams"] == len(clips) < encoder["samples"]
    assert jiwer.cer(before, after) < 0.1


def test_onnxruntime_node(here):
    onnx.save(dense(), "dense.onnx")
    [package] = list((PREFIX / "node_modules").rglob("onnxruntime-node"))[:1]
    script = f"""const ort = require({json.dumps(str(package))});
ort.InferenceSession.create("dense.onnx").then(async (session) => {{
  for (let n = 0; n < 10; n++) {{
    const x = Float32Array.from({{ length: 8 }}, (_, i) => (i ? Math.sin(n * i) : n / 1024));
    console.log((await session.run({{ x: new ort.Tensor(x, [1, 8]) }})).y.data[0]);
  }}
}});"""
    _, *outputs = three_commands(shutil.which("node"), "-e", script)
    before, after = ([float(word) for word in output.split()] for output in outputs)
    assert numbers(here / "seen") == list(range(10))
    assert after != before
    assert after == pytest.approx(before, abs=0.05)
