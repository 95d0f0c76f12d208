"""Fitting 4-bit weights for a generated 5.6 GB decoder (Linux only; needs 15 GB of disk)."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import onnxruntime

from bench.models import random_decoder
from bench.settings import Settings
from bench.table import Column, Table

SAMPLES, TOKENS = 20, 256
OPTIONS = "--weights-only --weight-type int4"
COLUMNS = {
    "options": Column("Options"),
    "seconds": Column("Time", "{:.0f} s"),
    "time_over_inference": Column("Over float inference", "{:.1f}x"),
    "memory_over_model": Column("Private memory over the model's size", "{:.2f}x"),
    "disk_over_model": Column("Disk over the model's size", "{:.2f}x"),
}


def _peak_bytes(process: subprocess.Popen[bytes], scratch: Path) -> tuple[int, int]:
    """Of private memory and of disk.

    Resident memory would count the mapped weights, which the kernel can drop at any time. Scratch
    files may have no name, so they are counted by the free space that they take.
    """
    memory = disk = 0
    free = shutil.disk_usage(scratch).free
    while process.poll() is None:
        found = re.search(r"RssAnon:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
        memory = max(memory, 1024 * int(found[1]) if found else 0)
        disk = max(disk, free - shutil.disk_usage(scratch).free)
        time.sleep(0.02)
    return memory, disk


def _inference_seconds(model: Path) -> float:
    """On all cores, as onnxq runs, and without the time to load."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    session = onnxruntime.InferenceSession(model, options)
    start = time.perf_counter()
    for seed in range(SAMPLES):
        session.run(None, random_decoder.prompt(TOKENS, seed))
    return time.perf_counter() - start


def run(settings: Settings, scratch: Path) -> Table:
    model = scratch / "large.onnx"
    size = random_decoder.save(model)
    samples = scratch / "prompts"
    samples.mkdir()
    for seed in range(SAMPLES):
        np.savez(samples / f"{seed}.npz", allow_pickle=False, **random_decoder.prompt(TOKENS, seed))
    inference = _inference_seconds(model)
    table = Table(f"A {size / 1e9:.1f} GB decoder, {SAMPLES} samples of {TOKENS} tokens", COLUMNS)
    table.notes.append("The whole process, with verification. The disk includes the result.")
    command = [str(settings.onnxq), "quantize", str(model), "-c", str(samples), *OPTIONS.split()]
    start = time.perf_counter()
    process = subprocess.Popen(
        [*command, "-o", str(scratch / "small.onnx")],
        stdout=subprocess.DEVNULL,
        env={**os.environ, "TMPDIR": str(scratch)},
    )
    memory, disk = _peak_bytes(process, scratch)
    seconds = time.perf_counter() - start
    if process.returncode != 0:
        table.failures.append(OPTIONS)
        return table
    table.add(
        options=OPTIONS,
        seconds=seconds,
        time_over_inference=seconds / inference,
        memory_over_model=memory / size,
        disk_over_model=disk / size,
    )
    return table
