"""ONNX Runtime's quantizer with the settings that suit Rockchip's NPUs.

They are int8 activations, and per-channel weights over the full range.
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
    parser.add_argument("--as-is", action="store_true", help="without folding the model first")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        quantization.quantize_static(
            arguments.model if arguments.as_is else preprocess(arguments.model, Path(scratch)),
            arguments.output,
            SampleReader(arguments.samples),
            activation_type=quantization.QuantType.QInt8,
            per_channel=True,
        )


if __name__ == "__main__":
    main()
