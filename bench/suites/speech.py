"""Whisper and wav2vec2 from a folder of clips, which Piper synthesizes."""

import re
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np

from bench import decoding, inference
from bench.entry import Array, Feed
from bench.models import prose, voice
from bench.process import measure
from bench.settings import Settings
from bench.table import Column, Table

MODELS = ("whisper-tiny", "wav2vec2-base")
CALIBRATION, HELD_OUT, RATE = 10, 20, 16000
COLUMNS = {
    "model": Column("Model"),
    "tool": Column("Tool"),
    "word_error": Column("Word error", "{:.1%}"),
    "words_changed": Column("Words changed", "{:.1%}"),
    "encoder_over_float": Column("Encoder over float", "{:.2f}x"),
    "decoding_over_float": Column("Decoding over float", "{:.2f}x"),
    "whole_over_float": Column("Whole run over float", "{:.2f}x"),
    "megabytes": Column("Size", "{:.0f} MB"),
    "tool_seconds": Column("Tool time", "{:.0f} s"),
}


def _speak(speaker: voice.Voice, sentence: str, path: Path) -> Array:
    from scipy import io, signal

    path.parent.mkdir(exist_ok=True)
    wave = voice.speak(speaker, sentence)
    io.wavfile.write(path, speaker.rate, wave)
    return np.asarray(signal.resample_poly(wave, RATE, speaker.rate), np.float32)


def _word_error(wanted: list[str], got: list[str]) -> float:
    errors = total = 0
    for texts in zip(wanted, got, strict=True):
        reference, words = (re.findall(r"[a-z']+", text.lower()) for text in texts)
        row = list(range(len(words) + 1))  # Of Levenshtein's table.
        for expected in reference:
            above, row = row, [row[0] + 1]
            for j, word in enumerate(words):
                row.append(min(above[j] + (word != expected), above[j + 1] + 1, row[j] + 1))
        errors, total = errors + row[-1], total + len(reference)
    return errors / total


def _transcribe(folder: Path, clips: list[Any]) -> tuple[list[str], float]:
    """The texts, and the seconds that they took on one thread."""
    import onnxruntime
    import transformers
    from optimum import onnxruntime as optimum

    processor = transformers.AutoProcessor.from_pretrained(folder)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    is_ctc = (folder / "model.onnx").exists()
    kind = optimum.ORTModelForCTC if is_ctc else optimum.ORTModelForSpeechSeq2Seq
    model = kind.from_pretrained(folder, session_options=options)
    start = time.thread_time()
    tokens = [
        model(**clip).logits[0].argmax(-1)
        if is_ctc
        else model.generate(**clip, language="en", max_new_tokens=48)[0]
        for clip in clips
    ]
    seconds = time.thread_time() - start
    return [processor.decode(ids, skip_special_tokens=not is_ctc) for ids in tokens], seconds


def _speedups(source: Path, output: Path, feed: Feed) -> dict[str, float]:
    encoder = "model.onnx" if (source / "model.onnx").exists() else "encoder_model.onnx"
    sessions = {
        str(folder): inference.open_session(folder / encoder, 1) for folder in (source, output)
    }
    times = inference.time_interleaved(sessions, [feed], decoding.TIMING_SECONDS)
    speedups = {"encoder_over_float": inference.speedup(*times.values())}
    if (decoder := source / "decoder_model_merged.onnx").exists():
        context = {"encoder_hidden_states": sessions[str(source)].run(None, feed)[0]}
        speedups["decoding_over_float"] = decoding.step_speedup(
            decoder, output / decoder.name, np.arange(16)[None], context
        )
    return speedups


def run(settings: Settings, scratch: Path) -> Table:
    import transformers

    table = Table("Speech models, loaded by optimum, on held-out synthetic speech", COLUMNS)
    if not shutil.which("espeak-ng"):
        table.notes.append("Skipped: it needs espeak-ng.")
        return table
    speaker = voice.load()
    sentences = [sentence for sentence in prose.sentences() if 50 < len(sentence) < 110]
    for index, sentence in enumerate(sentences[-CALIBRATION:]):
        _speak(speaker, sentence, scratch / f"clips/{index}.wav")
    spoken = sentences[:HELD_OUT]
    waves = [_speak(speaker, sentence, scratch / "held-out.wav") for sentence in spoken]
    for name, source in settings.exported(MODELS, table):
        output = scratch / name
        extract = transformers.AutoFeatureExtractor.from_pretrained(source)
        clips = [extract(wave, sampling_rate=RATE, return_tensors="pt") for wave in waves]
        wanted, float_seconds = _transcribe(source, clips)
        table.add(
            model=name,
            tool="float",
            word_error=_word_error(spoken, wanted),
            megabytes=decoding.megabytes(source),
        )
        if not (
            cost := measure(
                [settings.onnxq, "quantize", source, "-c", scratch / "clips", "-o", output]
            )
        ):
            table.failures.append(f"onnxq on {name}")
            continue
        got, seconds = _transcribe(output, clips)
        table.add(
            model=name,
            tool="onnxq",
            word_error=_word_error(spoken, got),
            words_changed=_word_error(wanted, got),
            megabytes=decoding.megabytes(output),
            whole_over_float=float_seconds / seconds,
            tool_seconds=cost.seconds,
            **_speedups(source, output, {key: value.numpy() for key, value in clips[0].items()}),
        )
    return table
