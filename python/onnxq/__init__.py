"""Make ONNX models smaller and faster, and check that they are still right.

result = onnxq.quantize("model.onnx", "int8.onnx", calibration=samples)
print(result.sqnr_db, result.speedup)
"""

from onnxq._api import calibrate, debug, inspect, quantize
from onnxq._capture import Capture, capture
from onnxq._core import version as __version__
from onnxq._errors import BudgetError, Error, QuantizationWarning, UsageError
from onnxq._results import DebugResult, QuantizeResult, Result

__all__ = [
    "BudgetError",
    "Capture",
    "DebugResult",
    "Error",
    "QuantizationWarning",
    "QuantizeResult",
    "Result",
    "UsageError",
    "__version__",
    "calibrate",
    "capture",
    "debug",
    "inspect",
    "quantize",
]
