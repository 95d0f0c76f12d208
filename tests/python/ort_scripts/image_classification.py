"""Preprocess, quantize and debug a classifier."""

from onnxruntime.quantization import QuantFormat, QuantType, quantize_static
from onnxruntime.quantization.preprocess import quant_pre_process
from onnxruntime.quantization.qdq_loss_debug import (
    collect_activations,
    compute_activation_error,
    compute_weight_error,
    create_activation_matching,
    create_weight_matching,
    modify_model_output_intermediate_tensors,
)


def main(source, reader, output):
    quant_pre_process(source, "prepared.onnx")
    quantize_static(
        "prepared.onnx",
        output,
        reader(),
        quant_format=QuantFormat.QDQ,
        per_channel=True,
        reduce_range=True,
        activation_type=QuantType.QUInt8,
        weight_type=QuantType.QInt8,
    )
    activations = []
    for path in (output, "prepared.onnx"):
        modify_model_output_intermediate_tensors(path, "augmented.onnx")
        activations.append(collect_activations("augmented.onnx", reader()))
    return (
        compute_weight_error(create_weight_matching("prepared.onnx", output)),
        compute_activation_error(create_activation_matching(*activations)),
    )
