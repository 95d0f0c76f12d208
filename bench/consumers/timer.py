"""A program for `onnxq costs --timer`, which times models in another runtime on this machine."""

import argparse
import json
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from bench.consumers import openvino_cpu, web

TIMING_SECONDS = 0.15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=["wasm", "openvino"])
    parser.add_argument("jobs", type=Path)
    parser.add_argument("times", type=Path)
    arguments = parser.parse_args()

    with ExitStack() as stack:
        runtime = stack.enter_context(web.start()) if arguments.runtime == "wasm" else openvino_cpu
        times = [
            runtime.least_nanoseconds(
                [Path(path) for path in job["models"]],
                {"x": np.random.default_rng(0).normal(size=job["shape"]).astype(np.float32)},
                TIMING_SECONDS,
            )
            for job in json.loads(arguments.jobs.read_text())
        ]
    arguments.times.write_text(json.dumps(times))


if __name__ == "__main__":
    main()
