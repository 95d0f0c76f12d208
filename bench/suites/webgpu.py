"""--target webgpu on a software adapter, and where --target cuda's nodes are placed."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench import decoding, inference, metrics
from bench.consumers import browser, idle_cuda, lavapipe, providers
from bench.entry import Array, Feed, link_samples, read_feed, sample_files
from bench.models import language
from bench.settings import Settings
from bench.table import Column, Table
from bench.tools import Job, Onnxq, quantize

MODELS = ("example", "ocr_cls", "resnet18", "yolox", "minilm", "vit")
# A software adapter is slow.
CALIBRATION, CANDIDATES, PASSAGES, TOKENS = 8, 50, 4, 12
# Without subgroups it is slower still, so only the smaller encoder runs that way too.
WITHOUT_SUBGROUPS = "minilm"
COLUMNS = {
    "model": Column("Model"),
    "size_over_float": Column("Size", "{:.2f}"),
    "import": Column("Import"),
    "cpu_sqnr_db": Column("CPU", "{:.1f} dB"),
    "plugin_sqnr_db": Column("Plugin", "{:.1f} dB"),
    "no_subgroups_sqnr_db": Column("Plugin, no subgroups", "{:.1f} dB"),
    "web_sqnr_db": Column("onnxruntime-web", "{:.1f} dB"),
    "webgpu_fallbacks": Column("Not on WebGPU"),
    "cuda_fallbacks": Column("Not on CUDA"),
}


def _listed(operators: Counter[str]) -> str:
    return ", ".join(f"{count} {op}" for op, count in sorted(operators.items())) or "Nothing"


def _cases(settings: Settings, scratch: Path, table: Table) -> Iterator[tuple[str, Job, Feed]]:
    output = scratch / "quantized.onnx"
    for name in settings.available(MODELS, table):
        entry = settings.fetch(name)
        samples = link_samples(entry.calibration, CALIBRATION, scratch / name)
        # Attention takes another shader for a long sequence.
        feeds = map(read_feed, sample_files(entry.evaluation)[:CANDIDATES])
        largest = max(feeds, key=lambda feed: sum(array.size for array in feed.values()))
        yield name, Job(entry.model, samples, output), largest
    import transformers

    *passages, unseen = language.passages(PASSAGES + 1)
    text = scratch / "text.txt"
    text.write_text("\n".join(passages))
    for name, folder in settings.exported(("smollm2", "gpt2"), table):
        model = folder / "model.onnx"
        tokens = transformers.AutoTokenizer.from_pretrained(folder)(unseen).input_ids
        session = inference.open_session(model, 1)
        feed = decoding.first_inputs(session, np.array([tokens[:TOKENS]]), {})
        yield name, Job(model, text, output), feed


def _add_row(
    name: str, job: Job, feed: Feed, settings: Settings, cuda: providers.Provider, table: Table
) -> None:
    report = job.output.with_suffix(".json")

    def make(target: str) -> bool:
        flags = ("--target", target, "--no-verify", "--json-report", str(report))
        return quantize(Onnxq(settings.onnxq, flags), job) is not None

    if not make("cuda"):
        table.failures.append(f"{name} for cuda")
        return
    off_cuda = cuda.run(job.output, []).on_cpu
    if not make("webgpu"):
        table.failures.append(name)
        return
    exact = inference.open_session(job.model, 1).run(None, feed)[0]

    def sqnr_db(output: Array) -> float:
        pair = [inference.without_padding(feed, x.reshape(exact.shape)) for x in (exact, output)]
        # Adding one number to all of a token's logits changes nothing.
        if job.samples.is_file():
            pair = [logits - logits.mean(-1, keepdims=True) for logits in pair]
        return metrics.sqnr_db(pair[:1], pair[1:])

    def on_plugin(has_subgroups: bool) -> providers.Outcome:
        with providers.start("webgpu", lavapipe.environment(has_subgroups)) as plugin:
            return plugin.run(job.output, [feed])

    outcome = on_plugin(has_subgroups=True)
    module = json.loads(report.read_text())["output"]["web_import"]
    with browser.start("node") as page:
        [on_web] = page.run(module, job.output, [feed])
    plain = on_plugin(has_subgroups=False) if name == WITHOUT_SUBGROUPS else None
    table.add(
        model=name,
        size_over_float=job.output.stat().st_size / job.model.stat().st_size,
        cpu_sqnr_db=sqnr_db(inference.open_session(job.output, 1).run(None, feed)[0]),
        plugin_sqnr_db=sqnr_db(outcome.outputs[0]),
        no_subgroups_sqnr_db=sqnr_db(plain.outputs[0]) if plain else None,
        web_sqnr_db=sqnr_db(on_web),
        webgpu_fallbacks=_listed(outcome.on_cpu),
        cuda_fallbacks=_listed(off_cuda),
        **{"import": module},
    )


def run(settings: Settings, scratch: Path) -> Table:
    table = Table("WebGPU on lavapipe, and the CUDA provider without a GPU", COLUMNS)
    with providers.start("cuda", idle_cuda.environment(scratch)) as cuda:
        for name, job, feed in _cases(settings, scratch, table):
            _add_row(name, job, feed, settings, cuda, table)
    return table
