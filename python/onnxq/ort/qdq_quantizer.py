"""Quantizing with ranges that a calibrator gave."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any

from onnxq.ort._extra_options import code_type
from onnxq.ort._run import load_output, plain_options, run, temporary_output
from onnxq.ort._tensors_data import TensorsData, ranges_of

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["QDQQuantizer"]


class QDQQuantizer:
    """Call `quantize_model`, and then `model.save_model_to_file`."""

    def __init__(
        self,
        model: "ModelProto",
        per_channel: bool,
        reduce_range: bool,
        weight_qType: Enum,
        activation_qType: Enum,
        tensors_range: TensorsData,
        nodes_to_quantize: Sequence[str] | None,
        nodes_to_exclude: Sequence[str] | None,
        op_types_to_quantize: Sequence[str] | None,
        extra_options: Mapping[str, Any] | None = None,
    ) -> None:
        from onnxq.ort.onnx_model import ONNXModel

        self.model = ONNXModel(model)
        self._ranges = ranges_of(tensors_range)
        self._options = plain_options(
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

    def quantize_model(self) -> "ModelProto":
        with temporary_output() as output:
            run(self.model.model, output, self._options, self._ranges)
            self.model.model = load_output(output)
        return self.model.model
