"""`onnxruntime.quantization`'s two functions, with its signatures and defaults, done by onnxq.

Its own enums and readers are accepted too. Those defaults (int8 activations, one scale a tensor, no
refining) are rarely the best: `onnxq.quantize` has better ones.
"""

import json
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Any, Self

from numpy.typing import ArrayLike

from onnxq._api import calibrate, quantize
from onnxq._errors import UsageError
from onnxq._extra_options import code_type, translate_extra_options
from onnxq._inputs import Model, Reader, StrPath

__all__ = [
    "CalibrationDataReader",
    "CalibrationMethod",
    "QuantFormat",
    "QuantType",
    "quantize_dynamic",
    "quantize_static",
]


class QuantType(Enum):
    QInt8 = 0
    QUInt8 = 1
    QFLOAT8E4M3FN = 2
    QInt16 = 3
    QUInt16 = 4
    QInt4 = 5
    QUInt4 = 6

    @classmethod
    def from_string(cls, name: str) -> Self:
        return cls[name]

    def __str__(self) -> str:
        return self.name


class QuantFormat(Enum):
    QOperator = 0
    QDQ = 1

    @classmethod
    def from_string(cls, name: str) -> Self:
        return cls[name]

    def __str__(self) -> str:
        return self.name


class CalibrationMethod(Enum):
    MinMax = 0
    Entropy = 1
    Percentile = 2
    Distribution = 3


class CalibrationDataReader(ABC):
    @abstractmethod
    def get_next(self) -> Mapping[str, ArrayLike] | None:
        """Return the next sample's inputs by name, or None after the last."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Mapping[str, ArrayLike]:
        sample = self.get_next()
        if sample is None:
            raise StopIteration
        return sample


def quantize_static(
    model_input: Model,
    model_output: StrPath,
    calibration_data_reader: Reader | None = None,
    quant_format: Enum = QuantFormat.QDQ,
    op_types_to_quantize: Sequence[str] | None = None,
    per_channel: bool = False,
    reduce_range: bool = False,
    activation_type: Enum = QuantType.QInt8,
    weight_type: Enum = QuantType.QInt8,
    nodes_to_quantize: Sequence[str] | None = None,
    nodes_to_exclude: Sequence[str] | None = None,
    use_external_data_format: bool = False,
    calibrate_method: Enum = CalibrationMethod.MinMax,
    calibration_providers: Sequence[str | tuple[str, object]] | None = None,
    extra_options: Mapping[str, Any] | None = None,
    calibration_cache_path: StrPath | None = None,
) -> None:
    """Calibrate on the reader's samples, and write a verified QDQ or QOperator model.

    The file at `calibration_cache_path` holds onnxq's statistics, and is written if it is missing.
    """
    if calibrate_method.name == "Distribution":
        raise UsageError("CalibrationMethod.Distribution is for float8, which onnxq lacks")
    provider = calibration_providers[0] if calibration_providers else "cpu"
    if not isinstance(provider, str):
        raise UsageError("calibration_providers has provider options; give only the name")
    cache = None if calibration_cache_path is None else Path(calibration_cache_path)
    if calibration_data_reader is None and not (cache and cache.exists()):
        raise UsageError("give calibration_data_reader, or a calibration_cache_path that exists")
    if cache and not cache.exists():
        calibrate(model_input, cache, calibration_data_reader, provider=provider)
    _run(
        model_input,
        model_output,
        extra_options,
        calibration=None if cache else calibration_data_reader,
        stats=[cache] if cache else None,
        format="qdq" if quant_format.name == "QDQ" else "qlinear",
        op_types=op_types_to_quantize,
        per_tensor=not per_channel,
        reduce_range=bool(reduce_range),
        activation_type=code_type(activation_type),
        weight_type=code_type(weight_type),
        nodes=nodes_to_quantize,
        exclude_nodes=nodes_to_exclude,
        external_data=bool(use_external_data_format),
        method=calibrate_method.name.lower(),
        provider=provider,
    )


def quantize_dynamic(
    model_input: Model,
    model_output: StrPath,
    op_types_to_quantize: Sequence[str] | None = None,
    per_channel: bool = False,
    reduce_range: bool = False,
    weight_type: Enum = QuantType.QInt8,
    nodes_to_quantize: Sequence[str] | None = None,
    nodes_to_exclude: Sequence[str] | None = None,
    use_external_data_format: bool = False,
    extra_options: Mapping[str, Any] | None = None,
) -> None:
    """Write a model whose products measure their inputs' ranges at run time."""
    op_types = list(op_types_to_quantize or [])
    _run(
        model_input,
        model_output,
        extra_options,
        dynamic=True,
        # ONNX Runtime turns Gemm into MatMul first.
        op_types=[*op_types, "Gemm"] if "MatMul" in op_types else op_types,
        per_tensor=not per_channel,
        reduce_range=bool(reduce_range),
        weight_type=code_type(weight_type),
        nodes=nodes_to_quantize,
        exclude_nodes=nodes_to_exclude,
        external_data=bool(use_external_data_format),
    )


def _run(model: Model, output: StrPath, extra: Mapping[str, Any] | None, **options: Any) -> None:
    options |= {"effort": "plain", "full_range": not options["reduce_range"]}
    options |= translate_extra_options(extra or {}, options)
    with tempfile.TemporaryDirectory(prefix="onnxq-") as folder:
        if tensors := options.pop("overrides", None):
            options["overrides"] = Path(folder, "TensorQuantOverrides.json")
            options["overrides"].write_text(json.dumps({"version": 1, "tensors": tensors}))
        quantize(model, output, **options)
