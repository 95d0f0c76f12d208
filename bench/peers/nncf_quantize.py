"""NNCF's post-training quantization with its defaults, on every calibration sample."""

import argparse
import tempfile
from pathlib import Path

import nncf
import onnx

from bench.entry import read_feed, sample_files
from bench.peers.preprocess import preprocess


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "samples", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--transformer", action="store_true")
    arguments = parser.parse_args()

    files = sample_files(arguments.samples)
    with tempfile.TemporaryDirectory() as scratch:
        quantized = nncf.quantize(
            onnx.load(preprocess(arguments.model, Path(scratch))),
            nncf.Dataset(files, read_feed),
            subset_size=len(files),
            model_type=nncf.ModelType.TRANSFORMER if arguments.transformer else None,
        )
    onnx.save(quantized, arguments.output)


if __name__ == "__main__":
    main()
