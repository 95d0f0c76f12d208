"""Runs the onnxq command as a user would."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import judge
import onnx
from models import Draw, Sample, draw_samples, save_samples

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("ONNXQ_BINARY", ROOT / "build/bin/onnxq")).resolve()
# The build tree's module needs the environment's C++ library, which a wheel would hold itself.
BARE_ENVIRONMENT = {
    "PYTHONPATH": str(ROOT / "build/python"),
    "LD_LIBRARY_PATH": f"{sys.prefix}/lib",
    "ORT_DISABLE_TELEMETRY": "1",
}
# Every awkward model goes through each of these.
EFFORTS = ["plain", "standard"]


def onnxq(*args: object, code: int | None = 0, **popen: Any) -> subprocess.CompletedProcess[str]:
    """Runs the command and checks its exit code, unless `code` is None."""
    process = subprocess.run(
        [BINARY, *map(str, args)], capture_output=True, encoding="utf-8", timeout=120, **popen
    )
    assert code in (None, process.returncode), f"exit code {process.returncode}: {process.stderr}"
    return process


@dataclass
class Quantized:
    """What one successful `onnxq quantize` printed and wrote."""

    source: Path
    path: Path
    samples: list[Sample]
    stdout: str
    stderr: str
    report: dict[str, Any]

    @cached_property
    def model(self) -> onnx.ModelProto:
        return onnx.load(self.path)

    @property
    def layers(self) -> dict[str, dict[str, Any]]:
        return {layer["name"]: layer for layer in self.report["layers"]}

    @property
    def verified_samples(self) -> list[Sample]:
        """Those that the run held out, which is every fifth of a small set; else all."""
        return self.samples[2::5] if self.report["calibration"]["held_out"] else self.samples

    def sqnr(self, samples: list[Sample] | None = None) -> dict[str, float]:
        """Each output against the float model's, by default on the calibration samples."""
        expected, actual = (
            judge.infer(path, samples or self.samples) for path in (self.source, self.path)
        )
        assert list(actual) == list(expected)
        return {name: judge.sqnr(expected[name], actual[name]) for name in expected}

    def simulated_sqnr(self) -> float:
        runs = (judge.simulate(path, self.verified_samples) for path in (self.source, self.path))
        return judge.sqnr(*runs)


class Job:
    """A folder that holds model.onnx and samples/, to quantize into int8.onnx."""

    def __init__(
        self,
        folder: Path,
        model: onnx.ModelProto,
        draw: Draw | None = None,
        count: int = 16,
        **save: Any,
    ) -> None:
        self.folder = folder
        self.source = folder / "model.onnx"
        self.output = folder / "int8.onnx"
        self.samples = draw_samples(model, count, draw)
        self.calibration = save_samples(folder / "samples", self.samples)
        # Saving with external data takes the weights out of the message, so save a copy.
        onnx.save(onnx.load_from_string(model.SerializeToString()), self.source, **save)

    @property
    def arguments(self) -> list[object]:
        return ["quantize", self.source, "-c", self.calibration, "-o", self.output]

    def quantize(
        self, *args: object, verify: bool = False, calibrate: bool = True, **popen: Any
    ) -> Quantized:
        """Quantizes, and holds the result to ONNX's full checker."""
        report = self.folder / "report.json"
        flags = ["--json-report", report, *([] if verify else ["--no-verify"])]
        files = self.arguments if calibrate else ["quantize", self.source, "-o", self.output]
        process = onnxq(*files, *flags, *args, **popen)
        onnx.checker.check_model(self.output, full_check=True)
        parsed = json.loads(report.read_bytes(), parse_constant=_reject_constant)
        return Quantized(
            self.source, self.output, self.samples, process.stdout, process.stderr, parsed
        )

    def files(self) -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def fail(self, *args: object, code: int = 1, **popen: Any) -> str:
        """Expects a failure that changes no file, an earlier output included; gives its message."""
        self.output.write_bytes(b"an earlier output")
        before = self.files()
        process = onnxq(*self.arguments, *args, code=code, **popen)
        assert self.files() == before
        assert process.stdout == ""
        return process.stderr


def _reject_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")
