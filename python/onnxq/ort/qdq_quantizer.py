"""Quantizing with ranges that a calibrator gave."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from onnxq.ort._extra_options import CodeType, code_type
from onnxq.ort._quantizer import Quantizer
from onnxq.ort._run import plain_options
from onnxq.ort._tensors_data import TensorsData

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["QDQQuantizer"]


class QDQQuantizer(Quantizer):
    def __init__(
        self,
        model: "ModelProto",
        per_channel: bool,
        reduce_range: bool,
        weight_qType: CodeType,
        activation_qType: CodeType,
        tensors_range: TensorsData,
        nodes_to_quantize: Sequence[str] | None,
        nodes_to_exclude: Sequence[str] | None,
        op_types_to_quantize: Sequence[str] | None,
        extra_options: Mapping[str, Any] | None = None,
    ) -> None:
        options = plain_options(
            extra_options,
            format="qdq",
            op_types=op_types_to_quantize,
            per_tensor=not per_channel,
            reduce_range=bool(reduce_range),
            activation_type=code_type(activation_qType),
            weight_type=code_type(weight_qType),
            nodes=nodes_to_quantize,
            exclude_nodes=nodes_to_exclude,
        )
        super().__init__(model, tensors_range, options)
