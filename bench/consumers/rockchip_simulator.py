"""Compiles a model for the RK3588 and runs it in rknn-toolkit2's simulator, as `MODEL FOLDER`.

It reads FOLDER/in.npz, which holds each input's samples along a first axis, and writes the first
output's to FOLDER/out.npy. With --calibrate, the toolkit quantizes the model by itself.
"""

import argparse
import importlib
from pathlib import Path

import numpy as np


def _write_dataset(samples: Path, folder: Path) -> str:
    lines = []
    for file in sorted(samples.glob("*.npz")):
        names = []
        for index, array in enumerate(np.load(file).values()):
            np.save(name := folder / f"{file.stem}-{index}.npy", array)
            names.append(str(name))
        lines.append(" ".join(names))
    (folder / "dataset.txt").write_text("\n".join(lines))
    return str(folder / "dataset.txt")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--calibrate", type=Path, metavar="SAMPLES")
    arguments = parser.parse_args()

    importlib.import_module("torch").set_num_threads(1)
    toolkit = importlib.import_module("rknn.api").RKNN(verbose=True)
    toolkit.config(target_platform="rk3588")
    dataset = arguments.calibrate and _write_dataset(arguments.calibrate, arguments.folder)
    if (
        toolkit.load_onnx(arguments.model)
        or toolkit.build(do_quantization=bool(dataset), dataset=dataset)
        or toolkit.init_runtime()
    ):
        raise SystemExit("the toolkit refused the model")
    inputs = list(np.load(arguments.folder / "in.npz").values())
    outputs = [
        toolkit.inference(list(sample), data_format=["nchw"] * len(sample))[0]
        for sample in zip(*inputs, strict=True)
    ]
    np.save(arguments.folder / "out.npy", outputs)


if __name__ == "__main__":
    main()
