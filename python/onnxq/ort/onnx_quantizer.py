"""The class that writes integer operators: dynamic ones, or QLinear ones from a calibrator."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any

from onnxq._errors import UsageError
from onnxq.ort._extra_options import CodeType, code_type, refuse
from onnxq.ort._quantizer import Quantizer
from onnxq.ort._run import dynamic_op_types, plain_options
from onnxq.ort._tensors_data import TensorsData

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["ONNXQuantizer"]


class ONNXQuantizer(Quantizer):
    def __init__(
        self,
        model: "ModelProto",
        per_channel: bool,
        reduce_range: bool,
        mode: Enum,
        static: bool,
        weight_qType: CodeType,
        activation_qType: CodeType,
        tensors_range: TensorsData | None,
        nodes_to_quantize: Sequence[str] | None,
        nodes_to_exclude: Sequence[str] | None,
        op_types_to_quantize: Sequence[str] | None,
        extra_options: Mapping[str, Any] | None = None,
    ) -> None:
        if bool(static) != (mode.name == "QLinearOps"):
            refuse(f"static={static} with QuantizationMode.{mode.name}")
        if static and tensors_range is None:
            raise UsageError("static=True needs tensors_range; give a calibrator's compute_data()")
        form = (
            {"format": "qlinear", "activation_type": code_type(activation_qType)}
            if static
            else {"dynamic": True}
        )
        options = plain_options(
            extra_options,
            **form,
            op_types=op_types_to_quantize if static else dynamic_op_types(op_types_to_quantize),
            weight_type=code_type(weight_qType),
            per_tensor=not per_channel,
            reduce_range=bool(reduce_range),
            nodes=nodes_to_quantize,
            exclude_nodes=nodes_to_exclude,
        )
        super().__init__(model, tensors_range if static else None, options)
