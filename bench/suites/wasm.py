"""--target wasm in onnxruntime-web, under Node."""

from pathlib import Path

import numpy as np

from bench import decoding, inference, metrics
from bench.consumers import web
from bench.entry import Feed, link_samples, read_feed, sample_files
from bench.models import language
from bench.settings import Settings
from bench.table import Column, Table
from bench.tools import Job, Onnxq, quantize

# The choice of forms needs few samples, and WebAssembly is slow.
CALIBRATION, HELD_OUT, TIMING_SECONDS = 16, 2, 2
COLUMNS = {
    "model": Column("Model"),
    "sqnr_db": Column("SQNR", "{:.1f} dB"),
    "speed_over_float": Column("Speed over float", "{:.2f}x"),
    "size_over_float": Column("Size", "{:.2f}"),
}


def _add_row(name: str, job: Job, feeds: list[Feed], settings: Settings, table: Table) -> None:
    if not quantize(Onnxq(settings.onnxq, ("--target", "wasm", "--no-verify")), job):
        table.failures.append(name)
        return
    session = inference.open_session(job.model, inference.core_count())
    # A fresh process for each model, since WebAssembly's memory never shrinks.
    with web.start() as runtime:
        wanted, got = [], []
        for feed, flat in zip(feeds, runtime.run(job.output, feeds), strict=True):
            exact = session.run(None, feed)[0]
            wanted.append(inference.without_padding(feed, exact))
            got.append(inference.without_padding(feed, flat.reshape(exact.shape)))
        before, after = runtime.least_nanoseconds([job.model, job.output], feeds[0], TIMING_SECONDS)
    size = job.output.stat().st_size / job.model.stat().st_size
    table.add(
        model=name,
        sqnr_db=metrics.sqnr_db(wanted, got),
        speed_over_float=before / after,
        size_over_float=size,
    )


def run(settings: Settings, scratch: Path) -> Table:
    table = Table("In onnxruntime-web's WebAssembly backend, on one thread", COLUMNS)
    output = scratch / "quantized.onnx"
    for name in settings.available(settings.models, table):
        entry = settings.fetch(name)
        job = Job(entry.model, link_samples(entry.calibration, CALIBRATION, scratch / name), output)
        _add_row(
            name,
            job,
            list(map(read_feed, sample_files(entry.evaluation)[:HELD_OUT])),
            settings,
            table,
        )
    text = scratch / "text.txt"
    text.write_text("\n".join(language.passages(5)))
    for name, folder in settings.exported(("smollm2", "gpt2"), table):
        model = folder / "model.onnx"
        feed = decoding.first_inputs(inference.open_session(model, 1), np.array([[504]]), {})
        _add_row(f"{name}, one token", Job(model, text, output), [feed], settings, table)
    return table
