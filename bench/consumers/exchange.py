"""Passing tensors to a program in another language, as `PROGRAM MODEL FOLDER SAMPLES`.

It reads FOLDER/SAMPLE.inINDEX for each of the model's inputs: int64s for ONNX's element type, the
rank and the sizes, and then the elements. It writes the first output's floats to FOLDER/SAMPLE.out.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx

from bench.entry import Array, Feed
from bench.process import Command


def write_inputs(model: Path, feeds: list[Feed], folder: Path) -> None:
    ports = onnx.load(model, load_external_data=False).graph.input
    for sample, feed in enumerate(feeds):
        for index, array in enumerate(feed[port.name] for port in ports):
            header = [onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.ndim, *array.shape]
            (folder / f"{sample}.in{index}").write_bytes(
                np.array(header, np.int64).tobytes() + array.tobytes()
            )


def read_outputs(folder: Path, count: int) -> list[Array]:
    """Flat, for the caller to shape."""
    return [np.fromfile(folder / f"{sample}.out", np.float32) for sample in range(count)]


def run_program(program: Command, model: Path, feeds: list[Feed]) -> list[Array]:
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(model, feeds, Path(folder))
        subprocess.run([*program, model, folder, str(len(feeds))], check=True)
        return read_outputs(Path(folder), len(feeds))
