"""The arguments of `quantize_static` and `quantize_dynamic`, as objects for `quantize`."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any

from onnxq._inputs import Model, Reader
from onnxq.ort._extra_options import EVERY_OPERATOR, CodeType, Providers
from onnxq.ort._tensors_data import CalibrationMethod
from onnxq.ort.quant_utils import QuantFormat, QuantType

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto

TensorOverrides = Mapping[str, Sequence[Mapping[str, Any]]]
_EXTRA_OPTION_OF_CALIBRATE_ARG = {
    "symmetric": "CalibTensorRangeSymmetric",
    "moving_average": "CalibMovingAverage",
    "averaging_constant": "CalibMovingAverageConstant",
    "max_intermediate_outputs": "CalibMaxIntermediateOutputs",
    "percentile": "CalibPercentile",
}


class QuantConfig:
    def __init__(
        self,
        activation_type: CodeType = QuantType.QUInt8,
        weight_type: CodeType = QuantType.QInt8,
        op_types_to_quantize: Sequence[str] | None = None,
        nodes_to_quantize: Sequence[str] | None = None,
        nodes_to_exclude: Sequence[str] | None = None,
        per_channel: bool = False,
        reduce_range: bool = False,
        use_external_data_format: bool = False,
    ) -> None:
        self.activation_type, self.weight_type = activation_type, weight_type
        self.per_channel, self.reduce_range = per_channel, reduce_range
        self.use_external_data_format = use_external_data_format
        self.op_types_to_quantize = list(op_types_to_quantize or [])
        self.nodes_to_quantize = list(nodes_to_quantize or [])
        self.nodes_to_exclude = list(nodes_to_exclude or [])


class StaticQuantConfig(QuantConfig):
    def __init__(
        self,
        calibration_data_reader: Reader,
        calibrate_method: Enum = CalibrationMethod.MinMax,
        quant_format: Enum = QuantFormat.QDQ,
        activation_type: CodeType = QuantType.QInt8,
        weight_type: CodeType = QuantType.QInt8,
        op_types_to_quantize: Sequence[str] | None = None,
        nodes_to_quantize: Sequence[str] | None = None,
        nodes_to_exclude: Sequence[str] | None = None,
        per_channel: bool = False,
        reduce_range: bool = False,
        use_external_data_format: bool = False,
        calibration_providers: Providers | None = None,
        extra_options: Mapping[str, Any] | None = None,
    ) -> None:
        selection = op_types_to_quantize, nodes_to_quantize, nodes_to_exclude
        layout = per_channel, reduce_range, use_external_data_format
        super().__init__(activation_type, weight_type, *selection, *layout)
        self.calibration_data_reader = calibration_data_reader
        self.calibrate_method, self.calibration_providers = calibrate_method, calibration_providers
        self.quant_format = quant_format
        self.extra_options = dict(extra_options or {})


class DynamicQuantConfig(QuantConfig):
    def __init__(
        self,
        weight_type: CodeType = QuantType.QInt8,
        op_types_to_quantize: Sequence[str] | None = None,
        nodes_to_quantize: Sequence[str] | None = None,
        nodes_to_exclude: Sequence[str] | None = None,
        per_channel: bool = False,
        reduce_range: bool = False,
        use_external_data_format: bool = False,
        extra_options: Mapping[str, Any] | None = None,
    ) -> None:
        selection = op_types_to_quantize, nodes_to_quantize, nodes_to_exclude
        layout = per_channel, reduce_range, use_external_data_format
        super().__init__(QuantType.QUInt8, weight_type, *selection, *layout)
        self.extra_options = dict(extra_options or {})


def get_qdq_config(
    model_input: Model,
    calibration_data_reader: Reader,
    calibrate_method: Enum = CalibrationMethod.MinMax,
    calibrate_args: Mapping[str, Any] | None = None,
    activation_type: CodeType = QuantType.QUInt8,
    weight_type: CodeType = QuantType.QInt8,
    activation_symmetric: bool = False,
    weight_symmetric: bool | None = None,
    per_channel: bool = False,
    reduce_range: bool = False,
    keep_removable_activations: bool = False,
    min_real_range: float | None = None,
    tensor_quant_overrides: TensorOverrides | None = None,
    calibration_providers: Providers | None = None,
    op_types_to_quantize: Sequence[str] | None = None,
    nodes_to_exclude: "Sequence[str] | Callable[[ModelProto, NodeProto], bool] | None" = None,
    extra_options: Mapping[str, Any] | None = None,
) -> StaticQuantConfig:
    """The settings that put Q/DQ pairs around every operator, or around those named."""
    from onnxq.ort._messages import all_nodes, has_external_data, is_too_large, load_structure

    model = load_structure(model_input)
    if callable(nodes_to_exclude):
        nodes_to_exclude = [n.name for n in all_nodes(model.graph) if nodes_to_exclude(model, n)]
    extra: dict[str, Any] = {
        "ForceQuantizeNoInputCheck": True,
        "ActivationSymmetric": activation_symmetric,
        "WeightSymmetric": weight_symmetric,
        "MinimumRealRange": min_real_range,
        "QDQKeepRemovableActivations": keep_removable_activations,
        "TensorQuantOverrides": dict(tensor_quant_overrides or {}),
    }
    if not op_types_to_quantize:
        excluded = set(nodes_to_exclude or [])
        found = {node.op_type for node in all_nodes(model.graph) if node.name not in excluded}
        op_types_to_quantize = sorted(found - {"Cast", "DequantizeLinear", "QuantizeLinear"})
        extra[EVERY_OPERATOR] = tuple(op_types_to_quantize)
    for name, value in (calibrate_args or {}).items():
        if name in _EXTRA_OPTION_OF_CALIBRATE_ARG:
            extra[_EXTRA_OPTION_OF_CALIBRATE_ARG[name]] = value
    return StaticQuantConfig(
        calibration_data_reader,
        calibrate_method,
        QuantFormat.QDQ,
        activation_type,
        weight_type,
        op_types_to_quantize,
        nodes_to_exclude=nodes_to_exclude,
        per_channel=per_channel,
        reduce_range=reduce_range,
        use_external_data_format=has_external_data(model) or is_too_large(model),
        calibration_providers=calibration_providers,
        extra_options={**extra, **(extra_options or {})},
    )
