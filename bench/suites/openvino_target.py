"""Accuracy, speed and integer kernels of --target openvino, in OpenVINO."""

import sys
from pathlib import Path
from typing import Any

from bench import inference, zoo
from bench.entry import Array, Entry, Feed, read_feed, sample_files
from bench.settings import Settings
from bench.table import Column, Table
from bench.tools import PEERS, Job, Onnxq, Tool, quantize

MODELS = ("ocr_det", "ocr_rec", "resnet18")
LAYERS = {"Convolution", "Deconvolution", "FullyConnected", "MatMul"}
TIMING_SECONDS = 5
COLUMNS = {
    "model": Column("Model"),
    "tool": Column("Tool"),
    "score": Column("Score", "{:.4f}"),
    "integer_layers": Column("Layers in integers"),
    "speed_over_float": Column("Speed over float", "{:.2f}x"),
}


class _Compiled:
    """A model in OpenVINO on one thread, with the `run` of ONNX Runtime's sessions."""

    def __init__(self, model: Path) -> None:
        # Its converter, which reports usage over the network, is not needed to read ONNX.
        sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
        import openvino

        settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
        self.model = openvino.Core().compile_model(model, "CPU", settings)

    def run(self, _: None, feed: Feed) -> list[Array]:
        return [self.model(feed)[0]]

    def integer_layers(self) -> str:
        kernels: list[Any] = [op.get_rt_info() for op in self.model.get_runtime_model().get_ops()]
        types = [
            k["runtimePrecision"].astype(str)
            for k in kernels
            if k["layerType"].astype(str) in LAYERS
        ]
        return f"{sum(name.lower() in ('u8', 'i8') for name in types)} of {len(types)}"


def _score(name: str, entry: Entry, models: dict[str, Path], table: Table) -> None:
    files = sample_files(entry.evaluation)
    compiled = {tool: _Compiled(path) for tool, path in {"float": entry.model, **models}.items()}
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
