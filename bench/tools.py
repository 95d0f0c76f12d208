"""The quantizers under comparison, as command lines."""

import sys
from dataclasses import dataclass
from pathlib import Path

from bench.process import Command, Cost, measure


def peer_command(program: str, *arguments: str | Path) -> Command:
    return [sys.executable, "-m", f"bench.peers.{program}", *arguments]


@dataclass(frozen=True)
class Job:
    model: Path
    samples: Path
    output: Path
    is_transformer: bool = False


@dataclass(frozen=True)
class Peer:
    program: str
    options: tuple[str, ...] = ()
    transformers_only: bool = False

    def command(self, job: Job) -> Command:
        hint = ["--transformer"] if job.is_transformer else []
        return peer_command(self.program, job.model, job.samples, job.output, *self.options, *hint)


@dataclass(frozen=True)
class Onnxq:
    binary: Path
    options: tuple[str, ...] = ()

    def command(self, job: Job) -> Command:
        files: Command = [job.model, "-c", job.samples, "-o", job.output]
        return [self.binary, "quantize", *files, *self.options]


Tool = Peer | Onnxq

PEERS = {
    "ort-static": Peer("ort_quantize"),
    "ort-percentile": Peer("ort_quantize", ("--method", "Percentile")),
    "ort-dynamic": Peer("ort_quantize", ("--dynamic",), transformers_only=True),
    "nncf": Peer("nncf_quantize"),
}
ONNXQ_OPTIONS: dict[str, tuple[str, ...]] = {
    "onnxq-plain": ("--effort", "plain"),
    "onnxq": (),
    "onnxq-max": ("--effort", "max"),
    "onnxq-tune": ("--tune",),
}
TOOL_NAMES = [*PEERS, *ONNXQ_OPTIONS]
DEFAULT_TOOL_NAMES = ["ort-static", "ort-dynamic", "nncf", "onnxq-plain", "onnxq"]


def quantize(tool: Tool, job: Job) -> Cost | None:
    return measure(tool.command(job), writes=job.output)


def find_tool(name: str, binary: Path) -> Tool:
    return PEERS[name] if name in PEERS else Onnxq(binary, ONNXQ_OPTIONS[name])
