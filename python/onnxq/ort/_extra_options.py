"""ONNX Runtime's enums and `extra_options`, as onnxq's options."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any, NoReturn

import numpy as np

from onnxq._errors import UsageError

Options = dict[str, Any]
Providers = Sequence[str | tuple[str, object]]
CodeType = Enum | int
# The number in `onnx.TensorProto` of each `QuantType`.
TENSOR_TYPES = {
    "QInt8": 3,
    "QUInt8": 2,
    "QFLOAT8E4M3FN": 17,
    "QInt16": 5,
    "QUInt16": 4,
    "QInt4": 22,
    "QUInt4": 21,
}


def refuse(what: str) -> NoReturn:
    raise UsageError(f"onnxq does not support {what}; remove it")


def type_name(quant_type: CodeType) -> str:
    """The name in `QuantType`."""
    if isinstance(quant_type, Enum):
        return quant_type.name
    for name, number in TENSOR_TYPES.items():
        if number == quant_type:
            return name
    raise UsageError(
        f"{quant_type!r} is no type of codes; give a QuantType, or its number in onnx.TensorProto"
    )


def code_type(quant_type: CodeType) -> str:
    name = type_name(quant_type)
    if name not in TENSOR_TYPES:
        refuse(f"QuantType.{name}")
    return "float8" if name == "QFLOAT8E4M3FN" else name.removeprefix("Q").lower()


def method_name(method: Enum) -> str:
    """Distribution is for float8, whose error is relative, so clipping would gain nothing."""
    return "minmax" if method.name == "Distribution" else method.name.lower()


def provider_name(providers: Providers | None) -> str:
    provider = providers[0] if providers else "cpu"
    if not isinstance(provider, str):
        raise UsageError("calibration_providers has provider options; give only the name")
    return provider


def _symmetry(is_symmetric: object) -> str:
    return "symmetric" if is_symmetric else "asymmetric"


def _tensor_override(name: str, channels: Sequence[Mapping[str, Any]]) -> Options:
    """One dict is for the whole tensor, unless it has an axis; several are one a channel."""
    first = channels[0] if channels else {}
    known = {"quant_type", "scale", "zero_point", "symmetric", "reduce_range", "axis"}
    known |= {"convert"} if len(channels) == 1 else set()
    known |= {"rmin", "rmax"} if len(channels) == 1 and {"rmin", "rmax"} <= first.keys() else set()
    for key in {key for channel in channels for key in channel} - known:
        refuse(f"this use of {key!r} in the TensorQuantOverrides of {name!r}")
    entry: Options = {
        key: bool(first[key]) for key in ("symmetric", "reduce_range") if key in first
    }
    entry["axis"] = int(first["axis"]) if "axis" in first else None
    if "quant_type" in first:
        entry["type"] = code_type(first["quant_type"])
    if "rmin" in first:
        entry["range"] = [np.asarray(first[key]).item() for key in ("rmin", "rmax")]
    for key in first.keys() & {"scale", "zero_point"}:
        entry[key] = [np.asarray(channel[key]).item() for channel in channels]
    if "convert" in first:
        second = dict(first["convert"])
        receivers = second.pop("recv_nodes", None)
        if "quant_type" not in second or "convert" in second:
            refuse(f"a 'convert' of {name!r} without a 'quant_type', or inside another")
        entry["convert"] = _tensor_override(name, [second]) | {"recv_nodes": receivers}
    return entry


_TRANSLATED: dict[str, Callable[[Any], Options]] = {
    "ActivationSymmetric": lambda on: {"activation_symmetry": "symmetric"} if on else {},
    "CalibTensorRangeSymmetric": lambda on: {"activation_symmetry": "symmetric"} if on else {},
    "WeightSymmetric": lambda on: {} if on is None else {"weight_symmetry": _symmetry(on)},
    "ForceQuantizeNoInputCheck": lambda on: {"all_operators": bool(on)},
    "AddQDQPairToWeight": lambda on: {"weight_pairs": bool(on)},
    "QuantizeBias": lambda on: {"float_bias": not on},
    "OpTypesToExcludeOutputQuantization": lambda ops: {"float_outputs": ops},
    "OpTypesToExcludeOutputQuantizatioin": lambda ops: {"float_outputs": ops},
    "DedicatedQDQPair": lambda on: {"dedicated_pairs": bool(on)},
    "QDQOpTypePerChannelSupportToAxis": lambda axes: {
        "channel_axis": [f"{op}={axis}" for op, axis in axes.items()]
    },
    "QDQKeepRemovableActivations": lambda on: {"keep_clamps": bool(on)},
    "UseQDQContribOps": lambda on: {"contrib_ops": bool(on)},
    "MinimumRealRange": lambda width: {"min_range": width},
    "TensorQuantOverrides": lambda tensors: {
        "overrides": {name: _tensor_override(name, entry) for name, entry in tensors.items()}
    },
    "CalibPercentile": lambda percentile: {"percentile": percentile},
    "SmoothQuant": lambda on: {"effort": "standard"} if on else {},
    # This one is onnxq's own. get_qnn_qdq_config sets it.
    "OnnxqTarget": lambda name: {"target": name},
}
# Under this key of onnxq's own, get_qdq_config notes that it listed all of the model's operators.
EVERY_OPERATOR = "OnnxqEveryOperator"
# onnxq always enters subgraphs, infers types and streams its samples. quantize_static itself reads
# those of the moving average.
_NEEDLESS = {
    "CalibMaxIntermediateOutputs",
    "CalibMovingAverage",
    "CalibMovingAverageConstant",
    "CalibStridedMinMax",
    "DefaultTensorType",
    "EnableSubgraph",
    "ForceSymmetric",  # optimum passes it, and ONNX Runtime does not read it either.
    EVERY_OPERATOR,
}
# Each is supported with this value alone.
_FIXED = {
    "ActivationRestrictedAsymmetric": False,
    "BlockSize": 0,
    "QDQDisableWeightAdjustForInt32Bias": False,
    "SmoothQuantAlpha": 0.5,
    "SmoothQuantFolding": True,
    "extra.Sigmoid.nnapi": False,
}
_ONLY_FOR_QDQ = ("weight_pairs", "float_bias", "float_outputs", "dedicated_pairs", "keep_clamps")


def translate_extra_options(extra: Mapping[str, Any], given: Options) -> Options:
    """`given` are the options from the other arguments, which decide where some of these apply."""
    is_qdq = given.get("format") == "qdq"
    fixed = _FIXED | {"MatMulConstBOnly": "dynamic" in given}
    names_all = EVERY_OPERATOR in extra and set(given["op_types"] or []) == {*extra[EVERY_OPERATOR]}
    options: Options = {"op_types": None} if names_all else {}
    for name, value in extra.items():
        if name in _TRANSLATED:
            options |= _TRANSLATED[name](value)
        elif name in fixed:
            if value != fixed[name] and not (is_qdq and name == "MatMulConstBOnly"):
                refuse(f"extra_options[{name!r}] = {value!r}")
        elif name not in _NEEDLESS:
            refuse(f"extra_options[{name!r}]")
    # What ONNX Runtime ignores in a combination is dropped here too.
    idle = [] if is_qdq else [*_ONLY_FOR_QDQ, "channel_axis", "contrib_ops"]
    idle += ["channel_axis"] if given["per_tensor"] else []
    idle += ["weight_symmetry"] if not given["per_tensor"] and "format" in given else []
    idle += ["all_operators"] if not is_qdq or (given["op_types"] and not names_all) else []
    return {name: value for name, value in options.items() if name not in idle}
