"""Quantize for Qualcomm's NPU, with 16-bit activations."""

from onnxruntime.quantization import QuantType, quantize
from onnxruntime.quantization.execution_providers.qnn import (
    get_qnn_qdq_config,
    qnn_preprocess_model,
)


def main(source, reader, output):
    changed = qnn_preprocess_model(source, "prepared.onnx")
    model = "prepared.onnx" if changed else source
    config = get_qnn_qdq_config(
        model, reader(), activation_type=QuantType.QUInt16, weight_type=QuantType.QUInt8
    )
    quantize(model, output, config)
