"""Benchmarks of onnxq beside other quantizers. Run them with `./dev bench`."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
