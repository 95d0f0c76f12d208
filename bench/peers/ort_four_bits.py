"""ONNX Runtime's MatMulNBits quantizer: MODEL OUTPUT BLOCK_SIZE."""

import logging
import sys

import onnx
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

if __name__ == "__main__":
    logging.disable(logging.INFO)
    quantizer = MatMulNBitsQuantizer(onnx.load(sys.argv[1]), block_size=int(sys.argv[3]))
    quantizer.process()
    onnx.save(quantizer.model.model, sys.argv[2])
