"""`capture`, `quantize` and `try` on whole programs: RapidOCR, Whisper, Silero VAD, sherpa-onnx."""

import json
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.models import ocr, prose, voice
from bench.process import Command
from bench.settings import Settings
from bench.table import Column, Table

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "bench/programs"
# The packages that the programs use are those that `./dev toolchains` installs.
PYTHON = ROOT / ".deps/toolchains/bin/python"
PAGES, CLIPS, ROUNDS, RATE = 30, 12, 3, 16000
COLUMNS = {
    "program": Column("Program"),
    "capture_cost": Column("Capturing adds", "{:.1%}"),
    "share_in_models": Column("Time in models", "{:.0%}"),
    "expected": Column("Expected", "{:.2f}x"),
    "whole": Column("Whole program", "{:.2f}x"),
    "in_models": Column("In its models", "{:.2f}x"),
    "changed": Column("Characters changed", "{:.2%}"),
}


@dataclass(frozen=True)
class Program:
    name: str
    script: str
    inputs: Path
    """Has `seen/` to record on, and `unseen/` to try on."""
    more: tuple[Path, ...] = ()

    def command(self, part: str) -> Command:
        return [PYTHON, PROGRAMS / self.script, self.inputs / part, *self.more]


def write_pages(settings: Settings, folder: Path) -> Path:
    for index in range(2 * PAGES):
        path = folder / ("seen" if index < PAGES else "unseen") / f"{index:03}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        ocr.render_page(index, settings.images).save(path)
    return folder


def write_clips(folder: Path) -> Path:
    from scipy import io, signal

    speaker = voice.load()
    sentences = [sentence for sentence in prose.sentences() if 50 < len(sentence) < 110]
    for part, texts in {"seen": sentences[-CLIPS:], "unseen": sentences[:CLIPS]}.items():
        (folder / part).mkdir(parents=True)
        for index, text in enumerate(texts):
            wave = signal.resample_poly(voice.speak(speaker, text), RATE, speaker.rate)
            padded = np.pad(wave, RATE // 2).astype(np.float32)
            io.wavfile.write(folder / part / f"{index:02}.wav", RATE, padded)
    return folder


def list_programs(settings: Settings, scratch: Path, table: Table) -> Iterator[Program]:
    yield Program("RapidOCR", "read_pages.py", write_pages(settings, scratch / "pages"))
    if not shutil.which("espeak-ng"):
        table.notes.append("Skipped the speech programs: they need espeak-ng.")
        return
    clips = write_clips(scratch / "clips")
    for _, folder in settings.exported(["whisper-tiny"], table):
        yield Program("Whisper in optimum", "transcribe.py", clips, (folder,))
    yield Program("Silero VAD", "find_speech.py", clips)
    yield Program("sherpa-onnx's VAD", "find_speech_natively.py", clips)


def seconds_of(command: Command) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def measure_program(onnxq: Path, program: Program, folder: Path) -> dict[str, float]:
    seen, out, report = folder / "seen", folder / "out", folder / "report.json"
    costs = []
    for _ in range(ROUNDS):
        shutil.rmtree(seen, ignore_errors=True)
        recorded = seconds_of([onnxq, "capture", "-o", seen, "--", *program.command("seen")])
        costs.append(recorded / seconds_of(program.command("seen")) - 1)
    seconds_of([onnxq, "quantize", seen, "-o", out, "--json-report", report])
    expected = json.loads(report.read_text())["program"]["expected_speedup"]
    trials = []
    for _ in range(ROUNDS):
        flags: Command = ["--compare", "--json-report", report]
        seconds_of([onnxq, "try", out, *flags, "--", *program.command("unseen")])
        trial = json.loads(report.read_text())
        before, after = (
            sum(m[key] for m in trial["models"]) for key in ("float_seconds", "seconds")
        )
        trials.append(
            {
                "share_in_models": before / trial["float_seconds"],
                "whole": trial["speedup"],
                "in_models": before / after,
                "changed": trial["output"]["changed_characters"] / trial["output"]["characters"],
            }
        )
    medians = {key: statistics.median(trial[key] for trial in trials) for key in trials[0]}
    return {"capture_cost": statistics.median(costs), "expected": expected, **medians}


def run(settings: Settings, scratch: Path) -> Table:
    table = Table("Whole programs, recorded on some inputs and tried on others", COLUMNS)
    if not PYTHON.exists():
        table.notes.append("Skipped: run ./dev toolchains first, which installs the programs.")
        return table
    for program in list_programs(settings, scratch, table):
        try:
            figures = measure_program(settings.onnxq, program, scratch / program.script)
        except subprocess.CalledProcessError as error:
            table.failures.append(f"{program.name}: {error.stderr.decode().splitlines()[-1:]}")
        else:
            table.add(program=program.name, **figures)
    table.notes.append(f"Each figure is the median of {ROUNDS} pairs of runs, start-up included.")
    return table
