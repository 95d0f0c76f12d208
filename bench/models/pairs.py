"""Q/DQ pairs around every operator, as an NPU needs them, written without onnxq."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from bench.entry import Array, Feed

NORMS = {f"{kind}Normalization" for kind in ("Group", "Instance", "Layer", "RMS")}
WEIGHTED = NORMS | {"Conv", "ConvTranspose", "Gemm", "MatMul", "PRelu"}
# Their further inputs are settings.
ONE_OPERAND = {"Clip", "Dropout", "Pad", "Resize"}
# They write their input's codes.
_MOVERS = """DepthToSpace Expand Flatten Gather GatherElements MaxPool ReduceMax Reshape Resize
    ScatterElements Slice Split Squeeze Tile Transpose Unsqueeze"""
MOVERS = set(_MOVERS.split())
# The scales and zero points that the HTP dictates in 16 bits.
FIXED = {"Sigmoid": (2.0**-16, 0), "Tanh": (2.0**-15, 32768)}

Encoding = tuple[float, int, type[np.integer]]


def _all_values(model: onnx.ModelProto, feeds: list[Feed]) -> dict[str, Array]:
    exposed = onnx.ModelProto.FromString(model.SerializeToString())
    names = [name for node in model.graph.node for name in node.output]
    del exposed.graph.output[:]
    exposed.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session = onnxruntime.InferenceSession(exposed.SerializeToString())
    runs = [feed | dict(zip(names, session.run(None, feed), strict=True)) for feed in feeds]
    return {name: np.stack([run[name] for run in runs]) for name in runs[0]}


def _spread(values: Array, codes: type[np.integer]) -> Encoding:
    lowest, highest = min(float(values.min()), 0), max(float(values.max()), 0)
    scale = max(highest - lowest, 1e-4) / np.iinfo(codes).max
    return scale, round(-lowest / scale), codes


class _Writer:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, values: Array) -> str:
        self.constants.append(numpy_helper.from_array(values, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def step(self, op: str, source: str, encoding: Encoding, output: str = "") -> str:
        scale, zero_point, codes = encoding
        parameters = [np.array(scale, np.float32), np.array(zero_point, codes)]
        output = output or f"step{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, [source, *map(self.constant, parameters)], [output]))
        return output

    def pair(self, source: str, encoding: Encoding, output: str = "") -> str:
        codes = self.step("QuantizeLinear", source, encoding)
        return self.step("DequantizeLinear", codes, encoding, output)

    def stored(self, values: Array, encoding: Encoding) -> str:
        scale, zero_point, codes = encoding
        limits = np.iinfo(codes)
        rounded = np.clip(np.round(values / scale) + zero_point, limits.min, limits.max)
        return self.step("DequantizeLinear", self.constant(np.array(rounded, codes)), encoding)


def with_pairs(model: onnx.ModelProto, feeds: list[Feed], bits: int) -> onnx.ModelProto:
    """Weights have 8 bits, and each tensor has one scale, from its range on `feeds`."""
    codes: type[np.integer] = np.uint8 if bits == 8 else np.uint16
    values = _all_values(model, feeds)
    constants = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    writer = _Writer()
    encodings = {port.name: _spread(values[port.name], codes) for port in model.graph.input}
    real = {name: writer.pair(name, encoding) for name, encoding in encodings.items()}
    for node in model.graph.node:
        op, inputs = node.op_type, []
        for slot, name in enumerate(node.input):
            if name not in constants:
                inputs.append(real.get(name, name))
                continue
            constant = constants[name]
            is_statistic = op == "BatchNormalization" and slot > 2
            if constant.dtype != np.float32 or op in ONE_OPERAND or is_statistic:
                inputs.append(writer.constant(constant))
                continue
            encodings[name] = _spread(constant, np.uint8 if op in WEIGHTED else codes)
            if op == "ScatterElements":
                encodings[name] = encodings[node.input[0]]
            if op in NORMS and slot == 2:
                scale = encodings[node.input[0]][0] * encodings[node.input[1]][0]
                encodings[name] = (scale, 0, np.int32)
            inputs.append(writer.stored(constant, encodings[name]))
        floats = [name for name in node.output if values[name].dtype == np.float32]
        outputs = [f"{name}_exact" if name in floats else name for name in node.output]
        writer.nodes.append(helper.make_node(op, inputs, outputs))
        writer.nodes[-1].attribute.extend(node.attribute)
        for name in floats:
            encodings[name] = (
                encodings[node.input[0]]
                if op in MOVERS
                else (*FIXED[op], codes)
                if op in FIXED and bits == 16
                else _spread(values[name], codes)
            )
            real[name] = writer.pair(f"{name}_exact", encodings[name], name)
    graph = helper.make_graph(
        writer.nodes, "pairs", model.graph.input, model.graph.output, writer.constants
    )
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
