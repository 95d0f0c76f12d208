"""ONNX Runtime's qdq_loss_debug: the error of every weight and activation."""

import argparse
import tempfile
from pathlib import Path

from onnxruntime.quantization import qdq_loss_debug

from bench.entry import Array
from bench.peers.ort_reader import SampleReader


def collect_activations(model: Path, samples: Path) -> dict[str, list[Array]]:
    with tempfile.TemporaryDirectory() as scratch:
        augmented = Path(scratch) / "augmented.onnx"
        qdq_loss_debug.modify_model_output_intermediate_tensors(model, augmented)
        return dict(qdq_loss_debug.collect_activations(str(augmented), SampleReader(samples)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("float_model", "qdq_model", "samples"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()

    weights = qdq_loss_debug.create_weight_matching(arguments.float_model, arguments.qdq_model)
    weight_errors = qdq_loss_debug.compute_weight_error(weights)
    activations = qdq_loss_debug.create_activation_matching(
        collect_activations(arguments.qdq_model, arguments.samples),
        collect_activations(arguments.float_model, arguments.samples),
    )
    activation_errors = qdq_loss_debug.compute_activation_error(activations)
    print(f"compared {len(weight_errors)} weights and {len(activation_errors)} activations")


if __name__ == "__main__":
    main()
