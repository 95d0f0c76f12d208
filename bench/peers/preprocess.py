"""The pre-processing that both peers need for their best results."""

from pathlib import Path

import onnx
import onnxruntime

from bench.inference import ERRORS_ONLY

PER_CHANNEL_OPSET = 13
FOLDABLE_OPERATORS = {"BatchNormalization", "Constant", "Identity"}


def preprocess(source: Path, scratch: Path) -> Path:
    """Raise the opset and fold constants. A model that needs neither is not charged for it."""
    model = onnx.load(source)
    opset = next(entry.version for entry in model.opset_import if entry.domain == "")
    if opset < PER_CHANNEL_OPSET:
        model.ir_version = max(model.ir_version, 7)
        model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
    elif not any(node.op_type in FOLDABLE_OPERATORS for node in model.graph.node):
        return source

    folded = scratch / "preprocessed.onnx"
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folded)
    options.log_severity_level = ERRORS_ONLY
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return folded
