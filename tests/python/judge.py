"""An independent opinion of a model, from ONNX Runtime's Python package."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from models import Sample, initializers, nodes

INTEGER_LAYERS = {
    "QLinearConv",
    "QLinearMatMul",
    "QGemm",
    "MatMulIntegerToFloat",
    "MatMulInteger",
    "DynamicQuantizeMatMul",
}


def _session(
    path: Path, options: ort.SessionOptions, custom_ops: Path | None = None
) -> ort.InferenceSession:
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if custom_ops:
        options.register_custom_ops_library(str(custom_ops))
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def infer(path: Path, samples: list[Sample], custom_ops: Path | None = None) -> dict[str, list]:
    """Each output's value on each sample, with the runtime's default optimizations."""
    session = _session(path, ort.SessionOptions(), custom_ops)
    results = [session.run(None, sample) for sample in samples]
    return {out.name: [row[i] for row in results] for i, out in enumerate(session.get_outputs())}


def simulate(path: Path, samples: list[Sample]) -> list:
    """The outputs with every node run as written, as a stand-in for another runtime."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = _session(path, options)
    return [session.run(None, sample) for sample in samples]


def kernels(path: Path) -> Counter[str]:
    """The operators that the runtime executes once it has fused what it can."""
    with tempfile.TemporaryDirectory() as folder:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = f"{folder}/optimized.onnx"
        _session(path, options)
        return Counter(node.op_type for node in nodes(onnx.load(options.optimized_model_filepath)))


def integer_layers(path: Path) -> int:
    return sum(count for op, count in kernels(path).items() if op in INTEGER_LAYERS)


def flatten(value: object) -> np.ndarray:
    """The numbers in a tensor, or in nested sequences and maps of them."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return np.concatenate([flatten(item) for item in value] or [np.empty(0)])
    return np.ravel(value)


def sqnr(expected: object, actual: object) -> float:
    """Signal to noise in dB over all the values; infinite if they are equal."""
    signal = flatten(expected).astype(np.float64)
    noise = np.sum((signal - flatten(actual)) ** 2)
    return float(10 * np.log10(np.sum(signal**2) / noise)) if noise != 0 else np.inf


def _dequantizer(model: onnx.ModelProto, node: str, index: int) -> onnx.NodeProto:
    [reader] = [n for n in nodes(model) if n.name == node]
    [source] = [n for n in nodes(model) if reader.input[index] in n.output]
    assert source.op_type == "DequantizeLinear"
    return source


class Operand:
    """How input `index` of the node called `node` is encoded."""

    def __init__(self, model: onnx.ModelProto, node: str, index: int) -> None:
        source, stored = _dequantizer(model, node, index), initializers(model)
        self.codes = stored.get(source.input[0])
        self.scale = stored[source.input[1]]
        self.zero_point = stored[source.input[2]] if len(source.input) > 2 else np.int8(0)
        self.axis = next((a.i for a in source.attribute if a.name == "axis"), 1)

    @property
    def range(self) -> tuple[float, float]:
        """The lowest and highest value of a uint8 activation."""
        return tuple(float(self.scale) * (code - int(self.zero_point)) for code in (0, 255))
