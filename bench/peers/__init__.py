"""What onnxq is compared with. Each is a program, so that its cost can be measured alone."""

import sys

# Both peers import PyTorch if they find it, though neither needs it for ONNX models. It is only
# here to export models, so hide it rather than charge them its start-up time and memory.
sys.modules["torch"] = None  # type: ignore[assignment]
