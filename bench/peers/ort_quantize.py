"""ONNX Runtime's quantizer with an expert's settings.

They are per-channel weights, uint8 activations, and 7-bit weights, which cannot saturate on AVX2.
"""

import argparse
import tempfile
from pathlib import Path

from onnxruntime import quantization

from bench.peers.ort_reader import SampleReader
from bench.peers.preprocess import preprocess


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "samples", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--method", choices=["MinMax", "Percentile"], default="MinMax")
    parser.add_argument("--dynamic", action="store_true")
    parser.add_argument("--transformer", action="store_true")
    arguments = parser.parse_args()

    weights = {"per_channel": True, "reduce_range": True}
    # Left to itself it quantizes a transformer's masks and norms too, and ruins the model.
    transformer_operators = ["Gather", "Gemm", "MatMul"]
    with tempfile.TemporaryDirectory() as scratch:
        model = preprocess(arguments.model, Path(scratch))
        if arguments.dynamic:
            # Without Conv, whose dynamic kernel is slower than the float one.
            quantization.quantize_dynamic(
                model, arguments.output, op_types_to_quantize=transformer_operators, **weights
            )
        else:
            quantization.quantize_static(
                model,
                arguments.output,
                SampleReader(arguments.samples),
                activation_type=quantization.QuantType.QUInt8,
                calibrate_method=quantization.CalibrationMethod[arguments.method],
                op_types_to_quantize=(
                    ["Conv", *transformer_operators] if arguments.transformer else None
                ),
                **weights,
            )


if __name__ == "__main__":
    main()
