"""Preparing a float model for QNN."""

from collections.abc import Sequence

import onnx

from onnxq._api import prepare
from onnxq._errors import UsageError
from onnxq._inputs import Model, StrPath
from onnxq.ort._messages import all_nodes, copy_of, load, load_with_shapes, save, tensors_around
from onnxq.ort._run import as_file, temporary_output

__all__ = ["qnn_preprocess_model"]


def qnn_preprocess_model(
    model_input: Model,
    model_output: StrPath,
    exclude_initializer_from_input: bool = False,
    fuse_layernorm: bool = False,
    save_as_external_data: bool = False,
    all_tensors_to_one_file: bool = False,
    external_data_location: str | None = None,
    external_data_size_threshold: int = 1024,
    external_data_convert_attribute: bool = False,
    inputs_to_make_channel_last: Sequence[str] | None = None,
    outputs_to_make_channel_last: Sequence[str] | None = None,
    dynamic_input_shapes: Sequence[tuple[str, str]] | None = None,
) -> bool:
    """Write the float model with GELU, LayerNorm and L2 normalization as one operator each.

    Weights always cease to be inputs. The file is always written, so this returns True.
    """
    if dynamic_input_shapes:
        model_input = copy_of(load(model_input))
        for name, sizes in dynamic_input_shapes:
            _fix_shape(_find(model_input.graph.input, name, "input"), sizes)
    with as_file(model_input) as source, temporary_output() as prepared:
        prepare(source, prepared, for_every_operator=True)
        model = load_with_shapes(prepared)
    for name in inputs_to_make_channel_last or []:
        _make_channel_last(model, _find(model.graph.input, name, "input"), is_input=True)
    for name in outputs_to_make_channel_last or []:
        _make_channel_last(model, _find(model.graph.output, name, "output"), is_input=False)
    external = save_as_external_data, external_data_location, external_data_size_threshold
    save(model, model_output, *external)
    return True


def _find(ports: Sequence[onnx.ValueInfoProto], name: str, kind: str) -> onnx.ValueInfoProto:
    for port in ports:
        if port.name == name:
            return port
    names = ", ".join(f"`{port.name}`" for port in ports)
    raise UsageError(f"the model has no {kind} `{name}`; use {names}")


def _fix_shape(port: onnx.ValueInfoProto, sizes: str) -> None:
    axes = port.type.tensor_type.shape.dim
    wanted = [int(size) if size.strip().isdecimal() else 0 for size in sizes.split(",")]
    if len(wanted) != len(axes) or any(
        size == 0 or 0 < axis.dim_value != size for axis, size in zip(axes, wanted, strict=True)
    ):
        shape = ",".join(str(axis.dim_value) if axis.dim_value > 0 else "?" for axis in axes)
        raise UsageError(
            f"dynamic_input_shapes gives `{port.name}` the shape {sizes}; write {shape} with a "
            "positive size for each ?"
        )
    for axis, size in zip(axes, wanted, strict=True):
        axis.dim_value = size


def _make_channel_last(model: onnx.ModelProto, port: onnx.ValueInfoProto, is_input: bool) -> None:
    """The port keeps its name, and a Transpose joins it to the graph."""
    axes = port.type.tensor_type.shape.dim
    if len(axes) < 3:
        raise UsageError(f"`{port.name}` needs 3 or more known axes to have its channels last")
    inner, taken = f"{port.name}_channel_first", tensors_around(model, None)
    while inner in taken:
        inner += "_"
    for node in all_nodes(model.graph):
        for names in (node.input, node.output):
            names[:] = [inner if name == port.name else name for name in names]
    for value in model.graph.value_info:
        value.name = inner if value.name == port.name else value.name
    to_last = [0, *range(2, len(axes)), 1]
    to_first = [to_last.index(axis) for axis in range(len(axes))]
    ends = ([port.name], [inner]) if is_input else ([inner], [port.name])
    transpose = onnx.helper.make_node(
        "Transpose", *ends, name=f"Transpose_{inner}", perm=to_first if is_input else to_last
    )
    model.graph.node.insert(0 if is_input else len(model.graph.node), transpose)
    axes.append(axes.pop(1))
