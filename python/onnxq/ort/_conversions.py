"""The `convert` of TensorQuantOverrides: a tensor that some readers get in a second type.

onnxq gives each tensor one encoding. So a node that changes no value is put in, whose input and
output get one encoding each, and it is taken out of the result. This needs the `onnx` package.
"""

from typing import Any

import onnx

from onnxq._errors import UsageError
from onnxq.ort._messages import all_graphs, all_nodes, tensors_around

# Max(x, x) is x, yet no rewrite removes it, and nothing ties its encodings together.
_SPLITTER = "Max"
_SPLITTER_PREFIX = "onnxq_convert_"


def split_tensors(model: onnx.ModelProto, overrides: dict[str, Any]) -> dict[str, str]:
    """Makes two tensors and two plain overrides of each. Returns the new names, with the old."""
    origins = {}
    for name in [name for name, entry in overrides.items() if "convert" in entry]:
        first = dict(overrides[name])
        second = dict(first.pop("convert"))
        before, after = _split(model, name, second.pop("recv_nodes", None))
        overrides[before], overrides[after] = first, second
        origins[before if after == name else after] = name
    return origins


def _split(model: onnx.ModelProto, name: str, receivers: set[str] | None) -> tuple[str, str]:
    """Returns the names of the tensor in its first type and in its second."""
    graph = model.graph
    place = next((i + 1 for i, node in enumerate(graph.node) if name in node.output), 0)
    is_input = any(port.name == name for port in graph.input)
    if (not place and not is_input) or any(weight.name == name for weight in graph.initializer):
        raise UsageError(
            f"the TensorQuantOverrides of {name!r} have 'convert', which is for an activation of "
            "the main graph; remove it"
        )
    readers = [node for node in all_nodes(graph) if name in node.input]
    if strangers := set(receivers or ()) - {node.name for node in readers}:
        raise UsageError(f"the recv_nodes {sorted(strangers)} do not read {name!r}; remove them")
    new, taken = f"{name}_convert", tensors_around(model, None)
    while new in taken:
        new += "_"
    if place and receivers is None and any(port.name == name for port in graph.output):
        # The model's output is converted too, and must keep its name.
        before, after = new, name
        outputs = graph.node[place - 1].output
        outputs[list(outputs).index(name)] = before
    else:
        before, after = name, new
        for node in readers:
            if receivers is None or node.name in receivers:
                node.input[:] = [after if read == name else read for read in node.input]
    splitter = onnx.helper.make_node(_SPLITTER, [before, before], [after], _SPLITTER_PREFIX + new)
    graph.node.insert(place, splitter)
    return before, after


def join_tensors(model: onnx.ModelProto) -> None:
    """Removes the nodes that `split_tensors` added, so that the second pair reads the first."""
    outputs = {port.name for graph in all_graphs(model.graph) for port in graph.output}
    for node in list(model.graph.node):
        if node.op_type != _SPLITTER or not node.name.startswith(_SPLITTER_PREFIX):
            continue
        if node.output[0] in outputs:
            node.op_type = "Identity"
            del node.input[1:]
            continue
        for reader in all_nodes(model.graph):
            reader.input[:] = [node.input[0] if x == node.output[0] else x for x in reader.input]
        model.graph.node.remove(node)
