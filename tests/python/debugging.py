"""A float model and its quantized form, by either tool, to give to `debug` and `inspect`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import onnx
import onnxruntime as ort
from command import Job, onnxq
from models import Sample, parse
from onnx import numpy_helper
from onnxruntime.quantization import (
    CalibrationDataReader,
    QuantType,
    qdq_loss_debug,
    quantize_static,
)


class _Reader(CalibrationDataReader):
    def __init__(self, samples: list[Sample]) -> None:
        self.samples = iter(samples)

    def get_next(self) -> Sample | None:
        return next(self.samples, None)


class Case:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.source = job.source
        self.quantized = job.output
        self.models = ["debug", "--float-model", self.source, "--qdq-model", self.quantized]
        self.stdout = ""

    def by_onnxq(self, *flags: object) -> Self:
        self.job.quantize(*flags)
        return self

    def by_ort(self, fold: bool = False, **options: Any) -> Self:
        """With `fold`, the runtime first folds BatchNorm, as its preprocessing does."""
        source = self.source
        if fold:
            source = self.job.folder / "folded.onnx"
            settings = ort.SessionOptions()
            settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
            settings.optimized_model_filepath = str(source)
            ort.InferenceSession(self.source, settings, providers=["CPUExecutionProvider"])
        options = {"activation_type": QuantType.QUInt8, **options}
        quantize_static(source, self.quantized, _Reader(self.job.samples), **options)
        return self

    def report(self, *args: object) -> dict[str, Any]:
        path = self.job.folder / "analysis.json"
        self.stdout = onnxq(*args, "--json-report", path).stdout
        return json.loads(path.read_bytes(), parse_constant=int)  # Which refuses NaN.

    def debug(self, *flags: object) -> dict[str, Any]:
        return self.report(*self.models, "--calib-data-dir", self.job.calibration, *flags)

    def inspect(self, *flags: object) -> dict[str, Any]:
        return self.report("inspect", self.quantized, *flags)

    def fail(self) -> str:
        """Expects `debug` to fail and to write nothing; gives its message."""
        before = self.job.files()
        flags = ["-c", self.job.calibration, "--html-report", self.job.folder / "page.html"]
        process = onnxq(*self.models, *flags, code=1)
        assert self.job.files() == before
        return process.stderr

    def activation_errors_by_ort(self) -> dict[str, dict[str, float]]:
        def collect(model: Path) -> Any:
            augmented = self.job.folder / "augmented.onnx"
            qdq_loss_debug.modify_model_output_intermediate_tensors(model, augmented)
            return qdq_loss_debug.collect_activations(str(augmented), _Reader(self.job.samples))

        both = collect(self.quantized), collect(self.source)
        return qdq_loss_debug.compute_activation_error(
            qdq_loss_debug.create_activation_matching(*both)
        )


def deep(layers: int) -> onnx.ModelProto:
    """Conv `Conv_cN` with weight `wN`, then a Relu that writes `rN`."""
    body = "\n".join(
        f"c{i} = Conv<pads=[1,1,1,1]>(r{i - 1}, w{i}[8,8,3,3])\n r{i} = Relu(c{i})"
        for i in range(1, layers + 1)
    )
    return parse(f"(float[1,8,6,6] r0) => (r{layers}) {{ {body} }}")


def edited(path: Path, edit: Callable[[onnx.ModelProto], object]) -> None:
    model = onnx.load(path)
    edit(model)
    onnx.save(model, path)


def scale_initializer(model: onnx.ModelProto, name: str, factor: float) -> None:
    (tensor,) = (tensor for tensor in model.graph.initializer if tensor.name == name)
    values = numpy_helper.to_array(tensor)
    tensor.CopyFrom(numpy_helper.from_array((values * factor).astype(values.dtype), name))


def rename_everything(model: onnx.ModelProto) -> None:
    """Leaves only the names of the inputs and outputs."""
    graph = model.graph
    names = {value.name: value.name for value in (*graph.input, *graph.output)}
    del graph.value_info[:]
    for tensor in graph.initializer:
        tensor.name = names.setdefault(tensor.name, f"v{len(names)}")
    for number, node in enumerate(graph.node):
        node.name = f"n{number}"
        for slots in (node.input, node.output):
            slots[:] = [names.setdefault(name, f"v{len(names)}") for name in slots]
