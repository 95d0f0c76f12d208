"""Models on ONNX Runtime's GPU providers, in a process that starts with the right libraries."""

import os
import pickle
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import onnxruntime

from bench.entry import Array, Feed
from bench.errors import BenchError

ROOT = Path(__file__).resolve().parents[2]
FATAL_ONLY = 4


@dataclass
class Outcome:
    outputs: list[Array]  # the first of each run
    on_gpu: Counter[str]  # by operator
    on_cpu: Counter[str]  # without the nodes that only compute sizes


def _reads_only_sizes(model: Path) -> dict[str, bool]:
    """For each node that has a name."""
    graph = onnx.load(model, load_external_data=False).graph
    varying = {port.name for port in graph.input}
    answers = {}
    for node in graph.node:
        answers[node.name] = node.op_type in ("Shape", "Size") or varying.isdisjoint(node.input)
        if not answers[node.name]:
            varying.update(filter(None, node.output))
    return answers | {"": False}


class Provider:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process

    def run(self, model: Path, feeds: list[Feed]) -> Outcome:
        """Raises BenchError with what the runtime says if it refuses the model or a feed."""
        assert self._process.stdin
        assert self._process.stdout
        pickle.dump((model, feeds), self._process.stdin)
        self._process.stdin.flush()
        answer = pickle.load(self._process.stdout)
        if isinstance(answer, str):
            raise BenchError(answer)
        outputs, nodes = answer
        outcome = Outcome(outputs, Counter(), Counter())
        on_sizes = _reads_only_sizes(model)
        for provider, name, op in nodes:
            if provider != "CPUExecutionProvider":
                outcome.on_gpu[op] += 1
            # The optimizer reorders a shape by a Gather of its own.
            elif not on_sizes.get(name, op == "Gather"):
                outcome.on_cpu[op] += 1
        return outcome


@contextmanager
def start(name: str, environment: dict[str, str]) -> Iterator[Provider]:
    """`name` is "webgpu" or "cuda"."""
    with subprocess.Popen(
        [sys.executable, "-m", __name__, name],
        env=os.environ | environment,
        cwd=ROOT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        yield Provider(process)


def _open_session(name: str, model: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = FATAL_ONLY
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    if name == "cuda":
        providers = ["CUDAExecutionProvider"]
        return onnxruntime.InferenceSession(model, options, providers, enable_fallback=0)
    devices = [d for d in onnxruntime.get_ep_devices() if d.ep_name == "WebGpuExecutionProvider"]
    options.add_provider_for_devices(devices[:1], {})
    return onnxruntime.InferenceSession(model, options, enable_fallback=0)


def _answer(name: str, model: Path, feeds: list[Feed]) -> tuple[list[Array], list[Any]]:
    session = _open_session(name, model)
    nodes = [
        (part.ep_name, node.name, node.op_type)
        for part in session.get_provider_graph_assignment_info()
        for node in part.get_nodes()
    ]
    return [session.run(None, feed)[0] for feed in feeds], nodes


def _serve(name: str) -> None:
    # A driver may print.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    onnxruntime.set_default_logger_severity(FATAL_ONLY)
    if name == "webgpu":
        import onnxruntime_ep_webgpu as plugin

        onnxruntime.register_execution_provider_library(name, plugin.get_library_path())
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        try:
            pickle.dump(_answer(name, *pickle.load(sys.stdin.buffer)), answers)
        except Exception as error:
            pickle.dump(str(error), answers)
        answers.flush()


if __name__ == "__main__":
    _serve(sys.argv[1])
