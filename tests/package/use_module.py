"""Uses the installed package beside PyPI's onnx and onnxruntime, which have their own protobuf."""

import importlib.metadata
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import onnxq

assert importlib.metadata.version("onnxq") == onnxq.__version__
example = Path(sys.argv[1])
samples = [np.load(file).astype(np.float32) for file in sorted(example.glob("calibration/*.npy"))]
for options in ({}, {"format": "qlinear"}, {"dynamic": True}, {"activation_type": "uint16"}):
    result = onnxq.quantize(onnx.load(example / "model.onnx"), calibration=iter(samples), **options)
    assert result.sqnr_db > 20, result
    assert result["verification"]["runtime_version"] == onnxruntime.__version__
    [scores] = onnxruntime.InferenceSession(result.model).run(None, {"pixels": samples[0]})
    assert np.isfinite(scores).all()
assert onnxq.debug(example / "model.onnx", result, samples)["activation_sqnr_db"]
assert onnxq.inspect(result, samples)["kernels"]

script = f"import onnxq; onnxq.quantize({str(example / 'model.onnx')!r}); import onnx, onnxruntime"
subprocess.run([sys.executable, "-c", script], check=True)
print(f"onnxq {onnxq.__version__} works on onnxruntime {onnxruntime.__version__}")
