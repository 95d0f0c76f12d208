"""Runs onnx2daq's first step on a model, with onnx 1.5, and prints the operators that remain."""

import importlib
import sys

import onnx

PASSES = """eliminate_deadend eliminate_identity eliminate_nop_dropout eliminate_nop_monotone_argmax
    eliminate_nop_pad extract_constant_to_initializer eliminate_unused_initializer
    eliminate_nop_transpose fuse_add_bias_into_conv fuse_bn_into_conv fuse_consecutive_concats
    fuse_consecutive_log_softmax fuse_consecutive_reduce_unsqueeze fuse_consecutive_squeezes
    fuse_consecutive_transposes fuse_matmul_add_bias_into_gemm fuse_pad_into_conv
    fuse_transpose_into_gemm"""

if __name__ == "__main__":
    optimizer = importlib.import_module("onnx.optimizer")
    model = optimizer.optimize(onnx.load(sys.argv[1]), PASSES.split(), fixed_point=True)
    print(*sorted({node.op_type for node in model.graph.node}), sep=", ")
