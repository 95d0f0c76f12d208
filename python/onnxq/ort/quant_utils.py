"""The enums, TensorRT's tables, and the helpers that scripts use."""

from collections.abc import Iterable
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typing_extensions import Self

from onnxq import _core
from onnxq._inputs import StrPath
from onnxq.ort._arithmetic import (
    Array,
    compute_data_quant_params,
    compute_scale_zp,
    get_qmin_qmax_for_qType,
    get_qrange_for_qType,
    quantize_data,
    quantize_nparray,
)
from onnxq.ort._extra_options import TENSOR_TYPES
from onnxq.ort._tensors_data import TensorsData, ranges_of

if TYPE_CHECKING:
    from onnx import ModelProto, TensorProto

__all__ = [
    "QuantFormat",
    "QuantType",
    "QuantizationMode",
    "compute_data_quant_params",
    "compute_scale_zp",
    "find_by_name",
    "get_opset_version",
    "get_qmin_qmax_for_qType",
    "get_qrange_for_qType",
    "load_model_with_shape_infer",
    "model_has_external_data",
    "quantize_data",
    "quantize_nparray",
    "tensor_proto_to_array",
    "write_calibration_table",
]


class _Named(Enum):
    @classmethod
    def from_string(cls, name: str) -> Self:
        return cls[name]

    def __str__(self) -> str:
        return self.name


class QuantType(_Named):
    QInt8 = 0
    QUInt8 = 1
    QFLOAT8E4M3FN = 2
    QInt16 = 3
    QUInt16 = 4
    QInt4 = 5
    QUInt4 = 6

    @property
    def tensor_type(self) -> int:
        """The type's number in `onnx.TensorProto`."""
        return TENSOR_TYPES[self.name]


class QuantFormat(_Named):
    QOperator = 0
    QDQ = 1


class QuantizationMode(_Named):
    IntegerOps = 0
    QLinearOps = 1


def write_calibration_table(calibration_cache: TensorsData, dir: StrPath = ".") -> None:
    """Write the files of `onnxq calibrate --tensorrt` for a calibrator's ranges."""
    _core.write_tensorrt_tables(ranges_of(calibration_cache), Path(dir))


def load_model_with_shape_infer(model_path: StrPath) -> "ModelProto":
    from onnxq.ort._messages import load_with_shapes

    return load_with_shapes(model_path)


def model_has_external_data(model_path: StrPath) -> bool:
    from onnxq.ort._messages import has_external_data, load_structure

    return has_external_data(load_structure(model_path))


def get_opset_version(model: "ModelProto") -> int:
    from onnxq.ort._messages import opset_of

    return opset_of(model)


def find_by_name(item_name: str, item_list: Iterable[Any]) -> Any:
    """The first node, tensor or value of that name, or None."""
    return next((item for item in item_list if item.name == item_name), None)


def tensor_proto_to_array(initializer: "TensorProto") -> Array:
    from onnx.numpy_helper import to_array

    return to_array(initializer)
