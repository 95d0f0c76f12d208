"""Loading, walking and saving ONNX's messages. Importing this needs the `onnx` package."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from onnxq._errors import Error, UsageError
from onnxq._inputs import Model, StrPath

_MOST_INLINE_BYTES = 2_000_000_000


def load(model: Model, with_weights: bool = True) -> onnx.ModelProto:
    """A message is returned as it is, not copied."""
    if isinstance(model, onnx.ModelProto):
        return model
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"a model is a path or an onnx.ModelProto, not {type(model).__name__}")
    try:
        return onnx.load(model, format="protobuf", load_external_data=with_weights)
    except DecodeError:
        raise Error(f"`{model}` is not an ONNX model; give an .onnx file") from None


def load_structure(model: Model) -> onnx.ModelProto:
    return load(model, with_weights=False)


def load_with_shapes(path: StrPath) -> onnx.ModelProto:
    # External weights are added afterwards, because inference takes at most 2 GB.
    model = onnx.shape_inference.infer_shapes(load_structure(path))
    onnx.load_external_data_for_model(model, str(Path(path).parent))
    return model


def copy_of(model: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    return copy


def all_graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            for subgraph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                yield from all_graphs(subgraph)


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    return (node for inner in all_graphs(graph) for node in inner.node)


def opset_of(model: onnx.ModelProto) -> int:
    for opset in model.opset_import:
        if opset.domain in ("", "ai.onnx"):
            return int(opset.version)
    raise Error("the model imports no opset of ONNX's own operators; export it again")


def tensors_around(model: onnx.ModelProto, op_types: Sequence[str] | None) -> set[str]:
    """The inputs and outputs of these operators, or of all."""
    nodes = (node for node in all_nodes(model.graph) if not op_types or node.op_type in op_types)
    return {name for node in nodes for name in [*node.input, *node.output]}


def has_external_data(model: onnx.ModelProto) -> bool:
    return any(map(onnx.external_data_helper.uses_external_data, model.graph.initializer))


def is_too_large(model: onnx.ModelProto) -> bool:
    """Whether it exceeds what protobuf can serialize."""
    return sum(len(tensor.raw_data) for tensor in model.graph.initializer) > _MOST_INLINE_BYTES


def save(
    model: onnx.ModelProto,
    path: StrPath,
    external: bool = False,
    location: str | None = None,
    size_threshold: int = 1024,
) -> None:
    """The files appear only once they are whole. External weights always go to one file."""
    path = Path(path)
    location = location or f"{path.name}.data"
    if Path(location).name != location or location == path.name:
        raise UsageError(
            f"external_data_location is {location!r}; it must be a file name with no folder, "
            "other than the model's"
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".onnxq-") as folder:
        if external or is_too_large(model):
            model = _with_weights_in(Path(folder, location), model, size_threshold)
        Path(folder, path.name).write_bytes(model.SerializeToString())
        for name in (location, path.name):
            if Path(folder, name).exists():
                Path(folder, name).replace(path.parent / name)


def _with_weights_in(file: Path, model: onnx.ModelProto, least_bytes: int) -> onnx.ModelProto:
    # onnx.save would empty the caller's message, and refuses a name that the current folder has.
    model = copy_of(model)
    for tensor in model.graph.initializer:
        if len(tensor.raw_data) >= max(least_bytes, 1):
            onnx.external_data_helper.set_external_data(tensor, file.name)
    return onnx.external_data_helper.write_external_data_tensors(model, str(file.parent))
