"""The functions that quantize a model, and their arguments as objects."""

from collections.abc import Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxq._api import calibrate
from onnxq._errors import UsageError
from onnxq._inputs import Model, Reader, StrPath
from onnxq.ort._configs import DynamicQuantConfig, QuantConfig, StaticQuantConfig, get_qdq_config
from onnxq.ort._extra_options import (
    CodeType,
    Options,
    Providers,
    code_type,
    method_name,
    provider_name,
)
from onnxq.ort._run import dynamic_op_types, plain_options, run, with_conversions
from onnxq.ort._tensors_data import (
    CalibrationMethod,
    TensorsData,
    holds_tensors_data,
    load_tensors_data,
    ranges_of,
    save_tensors_data,
)
from onnxq.ort.calibrate import CalibrationDataReader, MinMaxCalibrater
from onnxq.ort.quant_utils import QuantFormat, QuantizationMode, QuantType

if TYPE_CHECKING:
    from onnxq.ort.matmul_nbits_quantizer import WeightOnlyQuantConfig

__all__ = [
    "CalibrationDataReader",
    "CalibrationMethod",
    "DynamicQuantConfig",
    "QuantConfig",
    "QuantFormat",
    "QuantType",
    "QuantizationMode",
    "StaticQuantConfig",
    "get_qdq_config",
    "quantize",
    "quantize_dynamic",
    "quantize_static",
]


def quantize_static(
    model_input: Model,
    model_output: StrPath,
    calibration_data_reader: Reader | None = None,
    quant_format: Enum = QuantFormat.QDQ,
    op_types_to_quantize: Sequence[str] | None = None,
    per_channel: bool = False,
    reduce_range: bool = False,
    activation_type: CodeType = QuantType.QInt8,
    weight_type: CodeType = QuantType.QInt8,
    nodes_to_quantize: Sequence[str] | None = None,
    nodes_to_exclude: Sequence[str] | None = None,
    use_external_data_format: bool = False,
    calibrate_method: Enum = CalibrationMethod.MinMax,
    calibration_providers: Providers | None = None,
    extra_options: Mapping[str, Any] | None = None,
    calibration_cache_path: StrPath | None = None,
) -> None:
    """Calibrate on the reader's samples, and write a verified QDQ or QOperator model.

    The file at `calibration_cache_path` holds onnxq's statistics, and is written if it is missing.
    It may also be one that `save_tensors_data` or ONNX Runtime wrote.
    """
    extra, reader = extra_options or {}, calibration_data_reader
    provider = provider_name(calibration_providers)
    options = plain_options(
        extra,
        format="qdq" if quant_format.name == "QDQ" else "qlinear",
        op_types=op_types_to_quantize,
        per_tensor=not per_channel,
        reduce_range=bool(reduce_range),
        activation_type=code_type(activation_type),
        weight_type=code_type(weight_type),
        nodes=nodes_to_quantize,
        exclude_nodes=nodes_to_exclude,
        external_data=bool(use_external_data_format),
        method=method_name(calibrate_method),
        provider=provider,
    )
    cache = None if calibration_cache_path is None else Path(calibration_cache_path)
    ranges = None
    with with_conversions(model_input, options) as model:
        if cache and holds_tensors_data(cache):
            ranges = _cached_ranges(cache, calibrate_method)
        elif cache and cache.exists():
            options["stats"] = [cache]
        elif reader is None:
            raise UsageError(
                "give calibration_data_reader, or a calibration_cache_path that exists"
            )
        elif extra.get("CalibMovingAverage") and calibrate_method.name == "MinMax":
            ranges = _averaged_ranges(model, reader, provider, extra)
            if cache:
                save_tensors_data(ranges, cache)
        elif cache:
            observed: Options = {
                key: options.get(key) for key in ("provider", "target", "all_operators")
            }
            calibrate(model, cache, reader, **observed)
            options["stats"] = [cache]
        else:
            options["calibration"] = reader
        if ranges is not None:
            options |= {"method": None, "percentile": None}
        run(model, model_output, options, None if ranges is None else ranges_of(ranges))


def _cached_ranges(cache: Path, method: Enum) -> TensorsData:
    ranges = load_tensors_data(cache)
    if ranges.calibration_method.name != method.name:
        raise UsageError(
            f"`{cache}` holds the ranges of {ranges.calibration_method.name}, not of "
            f"{method.name}; delete it, or give that calibrate_method"
        )
    return ranges


def _averaged_ranges(
    model: Path, reader: Any, provider: str, extra: Mapping[str, Any]
) -> TensorsData:
    constant = extra.get("CalibMovingAverageConstant", 0.01)
    calibrator = MinMaxCalibrater(model, moving_average=True, averaging_constant=constant)
    calibrator.set_execution_providers([provider])
    if stride := extra.get("CalibStridedMinMax"):
        for start in range(0, len(reader), stride):
            reader.set_range(start_index=start, end_index=min(start + stride, len(reader)))
            calibrator.collect_data(reader)
    else:
        calibrator.collect_data(reader)
    return calibrator.compute_data()


def quantize_dynamic(
    model_input: Model,
    model_output: StrPath,
    op_types_to_quantize: Sequence[str] | None = None,
    per_channel: bool = False,
    reduce_range: bool = False,
    weight_type: CodeType = QuantType.QInt8,
    nodes_to_quantize: Sequence[str] | None = None,
    nodes_to_exclude: Sequence[str] | None = None,
    use_external_data_format: bool = False,
    extra_options: Mapping[str, Any] | None = None,
) -> None:
    """Write a model whose products measure their inputs' ranges at run time."""
    options = plain_options(
        extra_options,
        dynamic=True,
        op_types=dynamic_op_types(op_types_to_quantize),
        per_tensor=not per_channel,
        reduce_range=bool(reduce_range),
        weight_type=code_type(weight_type),
        nodes=nodes_to_quantize,
        exclude_nodes=nodes_to_exclude,
        external_data=bool(use_external_data_format),
    )
    run(model_input, model_output, options)


def quantize(
    model_input: Model, model_output: StrPath, quant_config: "QuantConfig | WeightOnlyQuantConfig"
) -> None:
    """Quantize statically, dynamically or only the weights, as the type of `quant_config` says."""
    if isinstance(quant_config, StaticQuantConfig):
        quantize_static(model_input, model_output, **vars(quant_config))
        return
    if isinstance(quant_config, DynamicQuantConfig):
        arguments = {k: v for k, v in vars(quant_config).items() if k != "activation_type"}
        quantize_dynamic(model_input, model_output, **arguments)
        return
    from onnxq.ort.matmul_nbits_quantizer import MatMulNBitsQuantizer, WeightOnlyQuantConfig

    if not isinstance(quant_config, WeightOnlyQuantConfig):
        raise TypeError(
            f"quant_config is {type(quant_config)}; give "
            "onnxq.ort's StaticQuantConfig, DynamicQuantConfig or WeightOnlyQuantConfig"
        )
    quantizer = MatMulNBitsQuantizer(model_input, algo_config=quant_config)
    quantizer.process()
    quantizer.model.save_model_to_file(model_output, use_external_data_format=True)
