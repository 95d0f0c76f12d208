"""Comparing a QDQ model with its float model, on arrays that the caller holds.

Tensors are matched by ONNX Runtime's names, which `onnxq.ort` keeps. `onnxq.debug` matches any
model, and streams its samples.
"""

import math
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from onnxq._errors import Error, QuantizationWarning
from onnxq._inputs import Reader, StrPath, read_all
from onnxq.ort._messages import load, load_with_shapes, save, tensors_around

__all__ = [
    "collect_activations",
    "compute_activation_error",
    "compute_signal_to_quantization_noice_ratio",
    "compute_weight_error",
    "create_activation_matching",
    "create_weight_matching",
    "modify_model_output_intermediate_tensors",
]

Array: TypeAlias = NDArray[Any]
Activations: TypeAlias = Mapping[str, Sequence[Array]]
_SAVED = "_ReshapedSavedOutput"
_PAIR_NAME = re.compile(
    r"(?P<tensor>.+)_(?:(?P<is_input>QuantizeLinear_Input)|DequantizeLinear_Output(?:_1)?)"
)


def modify_model_output_intermediate_tensors(
    input_model_path: StrPath,
    output_model_path: StrPath,
    op_types_for_saving: Sequence[str] | None = None,
    save_as_external_data: bool = False,
) -> None:
    """Write a copy that also outputs the float tensors around these operators, or around all."""
    model = load_with_shapes(input_model_path)
    graph = model.graph
    wanted = tensors_around(model, op_types_for_saving) - {t.name for t in graph.initializer}
    types = {
        value.name: value.type.tensor_type.elem_type
        for value in [*graph.input, *graph.value_info, *graph.output]
    }
    for name, element in types.items():
        if name in wanted and element in (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16):
            graph.node.append(onnx.helper.make_node("Identity", [name], [name + _SAVED]))
            graph.output.append(onnx.helper.make_tensor_value_info(name + _SAVED, element, None))
    save(model, output_model_path, save_as_external_data)


def collect_activations(
    augmented_model: StrPath,
    input_reader: Reader,
    session_options: object = None,
    execution_providers: Sequence[str] | None = None,
) -> dict[str, list[Array]]:
    """Each saved tensor's flattened values, for each sample."""
    if session_options is None:
        options = session_options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    providers = execution_providers or ["CPUExecutionProvider"]
    session = onnxruntime.InferenceSession(augmented_model, session_options, providers)
    names = [output.name for output in session.get_outputs() if output.name.endswith(_SAVED)]
    if not names:
        raise Error(
            f"`{augmented_model}` saves no tensors; give a model that "
            "modify_model_output_intermediate_tensors wrote"
        )
    samples = read_all(input_reader) if isinstance(input_reader, Reader) else input_reader
    runs = [session.run(names, sample) for sample in samples]
    if not runs:
        raise Error("no samples were given: the reader is empty, or was read before; rewind it")
    return {
        name.removesuffix(_SAVED): [run[i].ravel() for run in runs] for i, name in enumerate(names)
    }


def create_activation_matching(
    qdq_activations: Activations, float_activations: Activations | None = None
) -> dict[str, dict[str, Sequence[Array]]]:
    """For each quantized tensor, its values `pre_qdq`, `post_qdq` and in the `float` model."""
    matches = {}
    for name in qdq_activations:
        parts = _PAIR_NAME.fullmatch(name)
        if not parts or (tensor := parts["tensor"]) not in qdq_activations:
            continue
        # A graph's output keeps its name after the pair; any other tensor keeps it before.
        before, after = (name, tensor) if parts["is_input"] else (tensor, name)
        matches[tensor] = {"pre_qdq": qdq_activations[before], "post_qdq": qdq_activations[after]}
        if float_activations and tensor in float_activations:
            matches[tensor]["float"] = float_activations[tensor]
    return matches


def _dequantize(node: onnx.NodeProto, stored: Mapping[str, onnx.TensorProto]) -> Array:
    codes, scale, *zero_point = (onnx.numpy_helper.to_array(stored[n]) for n in node.input if n)
    settings = {attribute.name: attribute.i for attribute in node.attribute}
    axis, block = settings.get("axis", 1), settings.get("block_size", 0)

    def spread(values: Array) -> Array:
        if block:
            return values.repeat(block, axis).take(range(codes.shape[axis]), axis)
        if values.size == 1:
            return values.reshape(())
        return np.expand_dims(values, [i for i in range(codes.ndim) if i != axis % codes.ndim])

    offset = spread(zero_point[0].astype(np.int64)) if zero_point else 0
    return np.asarray((codes.astype(np.int64) - offset) * spread(scale), scale.dtype)


def create_weight_matching(
    float_model_path: StrPath, qdq_model_path: StrPath
) -> dict[str, dict[str, Array]]:
    """For each quantized weight, its `float` and its `dequantized` values."""
    original = {tensor.name: tensor for tensor in load(float_model_path).graph.initializer}
    graph = load(qdq_model_path).graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    matches, missing = {}, []
    for node in graph.node:
        if node.op_type != "DequantizeLinear" or node.input[0] not in stored:
            continue
        name = node.input[0].removesuffix("_quantized")
        if name in original and original[name].dims == stored[node.input[0]].dims:
            values = onnx.numpy_helper.to_array(original[name])
            matches[name] = {"float": values, "dequantized": _dequantize(node, stored)}
        else:
            missing.append(name)
    if missing:
        warnings.warn(
            f"`{float_model_path}` lacks {len(missing)} of the weights, such as `{missing[0]}`; "
            "quantize the output of quant_pre_process and compare with that, or use onnxq.debug",
            QuantizationWarning,
            stacklevel=2,
        )
    return matches


def compute_signal_to_quantization_noice_ratio(
    x: Sequence[Array] | Array, y: Sequence[Array] | Array
) -> float:
    """The SQNR of `y` against `x` in dB. ONNX Runtime spells the name so."""
    signal, copy = (
        np.concatenate([np.ravel(part) for part in values], dtype=np.float64)
        for values in ([v] if isinstance(v, np.ndarray) else v for v in (x, y))
    )
    if signal.size != copy.size:
        raise Error(f"{signal.size} values cannot be compared with {copy.size}; give as many")
    least = float(np.finfo(np.float64).eps)
    level, noise = (max(float(np.linalg.norm(part)), least) for part in (signal, signal - copy))
    return 20 * math.log10(level / noise)


def compute_weight_error(
    weights_match: Mapping[str, Mapping[str, Array]],
    err_func: Callable[[Array, Array], float] = compute_signal_to_quantization_noice_ratio,
) -> dict[str, float]:
    return {
        name: err_func(match["float"], match["dequantized"])
        for name, match in weights_match.items()
    }


def compute_activation_error(
    activations_match: Mapping[str, Activations],
    err_func: Callable[
        [Sequence[Array], Sequence[Array]], float
    ] = compute_signal_to_quantization_noice_ratio,
) -> dict[str, dict[str, float]]:
    """`qdq_err` is the error of a tensor's own pair; `xmodel_err` includes all that came before."""
    references = {"qdq_err": "pre_qdq", "xmodel_err": "float"}
    return {
        name: {
            kind: err_func(match[key], match["post_qdq"])
            for kind, key in references.items()
            if key in match
        }
        for name, match in activations_match.items()
    }
