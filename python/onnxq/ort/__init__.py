"""`onnxruntime.quantization`, with its modules, signatures and defaults, done by onnxq.

Its own enums and readers are accepted too. Those defaults (int8 activations, one scale a tensor, no
refining) are rarely the best: `onnxq.quantize` has better ones. What takes or returns ONNX's
messages needs the `onnx` package, as it does there.
"""

from onnxq.ort.calibrate import (
    CalibraterBase,
    CalibrationDataReader,
    CalibrationMethod,
    MinMaxCalibrater,
    TensorData,
    TensorsData,
    create_calibrator,
    load_tensors_data,
    save_tensors_data,
)
from onnxq.ort.qdq_quantizer import QDQQuantizer
from onnxq.ort.quant_utils import QuantFormat, QuantizationMode, QuantType, write_calibration_table
from onnxq.ort.quantize import (
    DynamicQuantConfig,
    StaticQuantConfig,
    get_qdq_config,
    quantize,
    quantize_dynamic,
    quantize_static,
)
from onnxq.ort.shape_inference import quant_pre_process

__all__ = [
    "CalibraterBase",
    "CalibrationDataReader",
    "CalibrationMethod",
    "DynamicQuantConfig",
    "MinMaxCalibrater",
    "QDQQuantizer",
    "QuantFormat",
    "QuantType",
    "QuantizationMode",
    "StaticQuantConfig",
    "TensorData",
    "TensorsData",
    "create_calibrator",
    "get_qdq_config",
    "load_tensors_data",
    "quant_pre_process",
    "quantize",
    "quantize_dynamic",
    "quantize_static",
    "save_tensors_data",
    "write_calibration_table",
]
