"""Private memory for a generated 6 GB float16 decoder (Linux only; needs 25 GB of disk)."""

import re
import subprocess
import time
from pathlib import Path

import numpy as np

from bench.models import language
from bench.settings import Settings
from bench.table import Column, Table

COLUMNS = {
    "options": Column("Options"),
    "seconds": Column("Time", "{:.1f} s"),
    "private_megabytes": Column("Peak private memory", "{:.0f} MB"),
    "memory_over_model": Column("Over the model's size", "{:.2f}x"),
}


def _peak_private_bytes(process: subprocess.Popen[bytes]) -> int:
    """Resident memory would count the mapped weights, which the kernel can drop at any time."""
    peak = 0
    while process.poll() is None:
        found = re.search(r"RssAnon:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
        peak = max(peak, 1024 * int(found[1]) if found else 0)
        time.sleep(0.005)
    return peak


def run(settings: Settings, scratch: Path) -> Table:
    model = scratch / "large.onnx"
    language.build_decoder(model, gigabytes=6)
    size = model.with_suffix(".weights").stat().st_size
    np.save(scratch / "tokens.npy", np.random.default_rng(0).integers(0, 8192, (5, 1, 8)))
    table = Table(f"A {size / 1e9:.1f} GB model with 5 short samples, whole process", COLUMNS)
    table.notes.append("Memory is sampled every 5 ms, and includes verification.")
    for options in ("--weights-only --weight-type int4 --effort plain",):
        start = time.perf_counter()
        command = [str(settings.onnxq), "quantize", str(model), "-o", str(scratch / "small.onnx")]
        command += ["-c", str(scratch / "tokens.npy")]
        process = subprocess.Popen([*command, *options.split()], stdout=subprocess.DEVNULL)
        peak = _peak_private_bytes(process)
        if process.returncode != 0:
            table.failures.append(options)
            continue
        table.add(
            options=options,
            seconds=time.perf_counter() - start,
            private_megabytes=peak / 1e6,
            memory_over_model=peak / size,
        )
    return table
