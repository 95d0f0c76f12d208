"""Quantize a transformer without samples."""

from onnxruntime.quantization import DynamicQuantConfig, QuantType, quantize


def main(source, reader, output):
    config = DynamicQuantConfig(weight_type=QuantType.QInt8, per_channel=True, reduce_range=True)
    quantize(source, output, config)
