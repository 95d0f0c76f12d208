"""The enums, and TensorRT's tables."""

from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING

from typing_extensions import Self

from onnxq import _core
from onnxq._inputs import StrPath
from onnxq.ort._tensors_data import TensorsData, ranges_of

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = [
    "QuantFormat",
    "QuantType",
    "QuantizationMode",
    "load_model_with_shape_infer",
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
        return (3, 2, 17, 5, 4, 22, 21)[self.value]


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
