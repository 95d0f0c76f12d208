"""The small classifier in examples/, one image at a time."""

import shutil
from pathlib import Path

import numpy as np

from bench.entry import Entry, Sample
from bench.models.images import Images

FOLDER = Path(__file__).resolve().parents[2] / "examples/fashion"


def build(entry: Entry, _: Images) -> None:
    shutil.copy(FOLDER / "model.onnx", entry.model)
    calibration, evaluation = (
        np.concatenate([np.load(file) for file in sorted((FOLDER / name).glob("*.npy"))])
        for name in ("calibration", "eval")
    )
    images = np.concatenate([calibration, evaluation])[:, None].astype(np.float32)
    entry.write_samples(lambda index: Sample({"pixels": images[index]}), len(calibration), 32)
