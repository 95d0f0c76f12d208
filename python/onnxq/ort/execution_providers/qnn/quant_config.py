"""The settings for QNN."""

from collections.abc import Sequence
from enum import Enum

from onnxq._inputs import Model, Reader
from onnxq.ort._configs import StaticQuantConfig, TensorOverrides, get_qdq_config
from onnxq.ort._extra_options import CodeType, Providers, type_name
from onnxq.ort._tensors_data import CalibrationMethod
from onnxq.ort.quant_utils import QuantType

__all__ = ["get_qnn_qdq_config"]


def get_qnn_qdq_config(
    model_input: Model,
    calibration_data_reader: Reader,
    calibrate_method: Enum = CalibrationMethod.MinMax,
    activation_type: CodeType = QuantType.QUInt8,
    weight_type: CodeType = QuantType.QUInt8,
    per_channel: bool = False,
    init_overrides: TensorOverrides | None = None,
    add_qtype_converts: bool = True,
    activation_symmetric: bool = False,
    weight_symmetric: bool | None = None,
    keep_removable_activations: bool = False,
    stride: int | None = None,
    calibration_providers: Providers | None = None,
    op_types_to_quantize: Sequence[str] | None = None,
    nodes_to_exclude: Sequence[str] | None = None,
) -> StaticQuantConfig:
    """The settings for `quantize` that stand for `--target qnn`.

    That target meets QNN's rules as it plans, so no overrides are added here.
    """
    if per_channel:
        # QNN's weights with a scale for each channel are signed.
        weight_type = QuantType[type_name(weight_type).replace("QUInt", "QInt")]
    if weight_symmetric is None:
        weight_symmetric = type_name(weight_type).startswith("QInt")
    return get_qdq_config(
        model_input,
        calibration_data_reader,
        calibrate_method,
        activation_type=activation_type,
        weight_type=weight_type,
        activation_symmetric=activation_symmetric,
        weight_symmetric=weight_symmetric,
        per_channel=per_channel,
        keep_removable_activations=keep_removable_activations,
        min_real_range=1e-4,
        tensor_quant_overrides=init_overrides,
        calibration_providers=calibration_providers,
        op_types_to_quantize=op_types_to_quantize,
        nodes_to_exclude=nodes_to_exclude,
        extra_options={
            "OnnxqTarget": "qnn",
            "CalibStridedMinMax": stride,
            "DedicatedQDQPair": False,
        },
    )
