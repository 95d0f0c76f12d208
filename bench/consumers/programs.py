"""Runtimes that are built or installed on first use, into `folder`. Each gives its command."""

import shutil
import subprocess
import sys
from pathlib import Path

from bench.errors import ModelUnavailable
from bench.process import Command

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
# Later releases crash in Debian's qemu while they read the host's cache sizes.
ARM_RUNTIME = "1.24.2"


def _require(*programs: str) -> None:
    if missing := [program for program in programs if not shutil.which(program)]:
        raise ModelUnavailable(f"it needs {' and '.join(missing)}")


def _call(*words: str | Path) -> None:
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL, cwd=ROOT)


def yscv(folder: Path) -> Command:
    _require("cargo")
    _call(
        "cargo",
        "build",
        "--quiet",
        "--manifest-path",
        HERE / "yscv/Cargo.toml",
        "--target-dir",
        folder / "yscv",
    )
    return [folder / "yscv/debug/run-yscv"]


def arm(folder: Path) -> Command:
    _require("qemu-aarch64", "aarch64-linux-gnu-gcc")
    folder /= "arm"
    if not (folder / "run").exists():
        wheel = [
            "--platform",
            "manylinux_2_28_aarch64",
            "--only-binary",
            ":all:",
            f"onnxruntime=={ARM_RUNTIME}",
        ]
        _call(
            sys.executable,
            "-m",
            "pip",
            "install",
            "--quiet",
            "--no-deps",
            "--target",
            folder,
            *wheel,
        )
        library = shutil.copy(
            folder / f"onnxruntime/capi/libonnxruntime.so.{ARM_RUNTIME}",
            folder / "libonnxruntime.so.1",
        )
        headers = ROOT / ".deps/dev/include/onnxruntime/core/session"
        _call(
            "aarch64-linux-gnu-gcc",
            "-I",
            headers,
            HERE / "run_arm.c",
            library,
            "-Wl,-rpath,$ORIGIN",
            "-o",
            folder / "run",
        )
    return ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", "/usr/aarch64-linux-gnu", folder / "run"]


def old_onnx_optimizer() -> Command:
    """It takes a model's path, and runs the passes that onnx2daq begins with."""
    _call(
        "bash",
        "-c",
        "source tools/environment.sh && ensure_environment bench/consumers/onnx15.yml .deps/onnx15",
    )
    return [ROOT / ".deps/onnx15/bin/python", "-I", HERE / "onnx2daq_passes.py"]
