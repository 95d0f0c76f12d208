"""OpenVINO's own runtime."""

import sys
import time
from pathlib import Path
from typing import Any

from bench.entry import Array, Feed

LAYERS = {"Convolution", "Deconvolution", "FullyConnected", "MatMul"}


class Compiled:
    """A model in OpenVINO on one thread, with the `run` of ONNX Runtime's sessions."""

    def __init__(self, model: Path) -> None:
        # Its converter, which reports usage over the network, is not needed to read ONNX.
        sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
        import openvino

        settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
        self.model = openvino.Core().compile_model(model, "CPU", settings)

    def run(self, _: None, feed: Feed) -> list[Array]:
        return [self.model(feed)[0]]

    def integer_layers(self) -> str:
        kernels: list[Any] = [op.get_rt_info() for op in self.model.get_runtime_model().get_ops()]
        types = [
            k["runtimePrecision"].astype(str)
            for k in kernels
            if k["layerType"].astype(str) in LAYERS
        ]
        return f"{sum(name.lower() in ('u8', 'i8') for name in types)} of {len(types)}"


def least_nanoseconds(models: list[Path], feed: Feed, seconds: float) -> list[float]:
    """The models take turns, so that a busy moment slows all alike."""
    requests = [Compiled(path).model.create_infer_request() for path in models]
    least = [float("inf")] * len(models)
    deadline, rounds = time.perf_counter() + seconds, 0
    while rounds < 8 or time.perf_counter() < deadline:
        rounds += 1
        for index, request in enumerate(requests):
            start = time.perf_counter_ns()
            request.infer(feed, share_inputs=True, share_outputs=True)
            least[index] = min(least[index], time.perf_counter_ns() - start)
    return least
