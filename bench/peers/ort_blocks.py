"""ONNX Runtime's MatMulNBits quantizer, for its fastest kernel: MODEL OUTPUT BITS."""

import logging
import sys

import onnx
from onnxruntime.quantization.matmul_nbits_quantizer import (
    DefaultWeightOnlyQuantConfig,
    MatMulNBitsQuantizer,
)

if __name__ == "__main__":
    logging.disable(logging.INFO)
    bits = int(sys.argv[3])
    # It takes an embedding table only in 4 bits.
    operators = ("MatMul", "Gather") if bits == 4 else ("MatMul",)
    config = DefaultWeightOnlyQuantConfig(
        block_size=32, accuracy_level=4, op_types_to_quantize=operators, bits=bits
    )
    quantizer = MatMulNBitsQuantizer(onnx.load(sys.argv[1]), bits=bits, algo_config=config)
    quantizer.process()
    onnx.save(quantizer.model.model, sys.argv[2])
