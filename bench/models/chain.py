"""A generated network of any depth, with tensors so small that only the graph's size counts."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.entry import Entry, Sample

CHANNELS = 8
SHAPE = (1, CHANNELS, 4, 4)
NODES_PER_BLOCK = 5


def _block(
    source: str, name: str, generator: np.random.Generator
) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
    """A residual block. It halves its sum, so that values stay bounded at any depth."""
    norm = {
        f"{name}.{role}": generator.uniform(0.5, 1, CHANNELS)
        for role in ("scale", "shift", "mean", "variance")
    }
    constants = {
        f"{name}.weight": generator.normal(0, 0.1, (CHANNELS, CHANNELS, 1, 1)),
        f"{name}.half": np.array(0.5),
        **norm,
    }
    steps = [
        ("Conv", [source, f"{name}.weight"], f"{name}.conv"),
        ("BatchNormalization", [f"{name}.conv", *norm], f"{name}.norm"),
        ("Relu", [f"{name}.norm"], f"{name}.relu"),
        ("Sum", [source, f"{name}.relu"], f"{name}.sum"),
        ("Mul", [f"{name}.sum", f"{name}.half"], name),
    ]
    return (
        [helper.make_node(op, inputs, [output], f"{name}/{op}") for op, inputs, output in steps],
        [numpy_helper.from_array(v.astype(np.float32), key) for key, v in constants.items()],
    )


def build(entry: Entry, node_count: int) -> None:
    generator = np.random.default_rng(0)
    graph = onnx.GraphProto(name="chain")
    tensor = "x"
    graph.input.append(helper.make_tensor_value_info(tensor, onnx.TensorProto.FLOAT, SHAPE))
    for index in range(node_count // NODES_PER_BLOCK):
        nodes, constants = _block(tensor, f"block{index}", generator)
        graph.node.extend(nodes)
        graph.initializer.extend(constants)
        tensor = nodes[-1].output[0]
    graph.output.append(helper.make_tensor_value_info(tensor, onnx.TensorProto.FLOAT, SHAPE))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    onnx.save(model, entry.model)

    def sample(_: int) -> Sample:
        return Sample({"x": generator.standard_normal(SHAPE, np.float32)})

    entry.write_samples(sample, calibration=4, evaluation=0)
