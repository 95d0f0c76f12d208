"""Benchmarks of onnxq beside other quantizers. Run them with `./dev bench`."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# ONNX Runtime's wheel would load the system's C++ library, which can be too old for the packages
# from conda-forge. NumPy loads their own first.
import numpy  # noqa: F401
