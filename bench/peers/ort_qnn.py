"""ONNX Runtime's recipe for QNN, with weights by channel: MODEL SAMPLES OUTPUT 8|16."""

import logging
import sys
import tempfile
from pathlib import Path

import onnx
from onnxruntime.quantization import QuantType, quantize
from onnxruntime.quantization.execution_providers import qnn

from bench.peers.ort_reader import SampleReader
from bench.peers.preprocess import preprocess


def main() -> None:
    logging.disable(logging.WARNING)
    model, samples, output = map(Path, sys.argv[1:4])
    with tempfile.TemporaryDirectory() as scratch:
        loaded = onnx.load(preprocess(model, Path(scratch)))
        del loaded.metadata_props[:]  # The next step fails on any.
        fused = Path(scratch, "fused.onnx")
        onnx.save(loaded, fused)
        qnn.qnn_preprocess_model(fused, fused, fuse_layernorm=True)
        activations = QuantType.QUInt16 if sys.argv[4] == "16" else QuantType.QUInt8
        config = qnn.get_qnn_qdq_config(
            fused,
            SampleReader(samples),
            activation_type=activations,
            weight_type=QuantType.QInt8,
            per_channel=True,
        )
        quantize(fused, output, config)


if __name__ == "__main__":
    main()
