"""Accuracy, speed and integer kernels of --target openvino, in OpenVINO."""

from pathlib import Path

from bench import inference, zoo
from bench.consumers.openvino_cpu import Compiled
from bench.entry import Entry, read_feed, sample_files
from bench.settings import Settings
from bench.table import Column, Table
from bench.tools import PEERS, Job, Onnxq, Tool, quantize

MODELS = ("ocr_det", "ocr_rec", "resnet18")
TIMING_SECONDS = 5
COLUMNS = {
    "model": Column("Model"),
    "tool": Column("Tool"),
    "score": Column("Score", "{:.4f}"),
    "integer_layers": Column("Layers in integers"),
    "speed_over_float": Column("Speed over float", "{:.2f}x"),
}


def _score(name: str, entry: Entry, models: dict[str, Path], table: Table) -> None:
    files = sample_files(entry.evaluation)
    compiled = {tool: Compiled(path) for tool, path in {"float": entry.model, **models}.items()}
    outputs = {tool: inference.run_samples(model, files, 1) for tool, model in compiled.items()}
    times = inference.time_interleaved(compiled, [read_feed(files[0])], TIMING_SECONDS)
    for tool, model in compiled.items():
        table.add(
            model=name,
            tool=tool,
            score=zoo.MODELS[name].metric.compute(entry, outputs["float"], outputs[tool]),
            integer_layers=model.integer_layers(),
            speed_over_float=inference.speedup(times["float"], times[tool]),
        )


def run(settings: Settings, scratch: Path) -> Table:
    table = Table("In OpenVINO, on held-out samples and one thread", COLUMNS)
    tools: dict[str, Tool] = {
        "nncf": PEERS["nncf"],
        "onnxq": Onnxq(settings.onnxq, ("--target", "openvino")),
    }
    for name in filter(settings.models.__contains__, MODELS):
        entry = settings.fetch(name)
        models = {}
        for tool_name, tool in tools.items():
            output = scratch / f"{tool_name}.onnx"
            if quantize(tool, Job(entry.model, entry.calibration, output)):
                models[tool_name] = output
            else:
                table.failures.append(f"{tool_name} on {name}")
        _score(name, entry, models, table)
    return table
