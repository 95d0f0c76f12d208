"""Rockchip's rknn-toolkit2, in an environment of its own: its simulator and its compiler."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.entry import Array, Feed
from bench.errors import BenchError

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PREFIX = ROOT / ".deps/rknn"
# A row of the table of layers in its log, whose cycles are for the memory, the NPU and both.
_LAYER = re.compile(r"\] \d+ +(\w+) +(\w+) +(CPU|NPU) .*? \d+/\d+/(\d+) ")


class ToolkitError(BenchError):
    pass


@dataclass(frozen=True)
class Kernel:
    op: str  # Fused operators have joined names, such as ConvExSwish.
    type: str
    device: str
    cycles: int  # The compiler's estimate, which it gives only for Convs.


@dataclass(frozen=True)
class Simulation:
    outputs: list[Array]
    kernels: list[Kernel]

    def conv_types(self) -> list[str]:
        """Matrix products and global pools become Convs too."""
        return [kernel.type for kernel in self.kernels if kernel.op.startswith("Conv")]


def install() -> None:
    command = "ensure_environment bench/consumers/rockchip.yml .deps/rknn"
    subprocess.run(
        ["bash", "-c", f"source tools/environment.sh && {command}"], check=True, cwd=ROOT
    )


def simulate(
    model: Path, feeds: list[Feed], calibration: Path | None = None, patience: float = 900
) -> Simulation:
    """With `calibration`, the toolkit quantizes a float model by itself.

    On some graphs its optimizer never ends, so it gets only `patience` seconds.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        stacked = {port: np.stack([feed[port] for feed in feeds]) for port in feeds[0]}
        np.savez(folder / "in.npz", allow_pickle=False, **stacked)
        command: list[str | Path] = [
            PREFIX / "bin/python",
            "-I",
            HERE / "rockchip_simulator.py",
            model.resolve(),
            folder,
        ]
        if calibration:
            command.append(f"--calibrate={calibration.resolve()}")
        # It leaves its intermediate models in the current folder.
        done = subprocess.run(
            command,
            cwd=folder,
            check=False,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=patience,
        )
        if done.returncode:
            raise ToolkitError(f"rknn-toolkit2 failed:\n{done.stdout[-1500:]}{done.stderr[-1500:]}")
        rows = _LAYER.findall(done.stdout + done.stderr)
        kernels = [Kernel(op, kind, device, int(cycles)) for op, kind, device, cycles in rows]
        return Simulation(list(np.load(folder / "out.npy")), kernels)
