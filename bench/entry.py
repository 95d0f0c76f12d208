"""A model with its samples, as a folder: model.onnx, calib/*.npz and eval/*.npz."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Feed = dict[str, Array]


@dataclass(frozen=True)
class Sample:
    feed: Feed
    label: str | int | None = None


@dataclass(frozen=True)
class Entry:
    folder: Path

    @property
    def model(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def calibration(self) -> Path:
        return self.folder / "calib"

    @property
    def evaluation(self) -> Path:
        return self.folder / "eval"

    def quantized(self, tool: str) -> Path:
        """Results live inside the entry, so that rebuilding it discards them."""
        stem = re.sub(r"[^\w.]+", "-", tool)
        return self.folder / "quantized" / f"{stem}.onnx"

    def labels(self) -> list[str | int | None]:
        return list(json.loads((self.folder / "labels.json").read_text()))

    def write_samples(
        self, make_sample: Callable[[int], Sample], calibration: int, evaluation: int
    ) -> None:
        """Write both sets from disjoint indices."""
        _write_set(self.calibration, make_sample, range(calibration))
        indices = range(calibration, calibration + evaluation)
        labels = _write_set(self.evaluation, make_sample, indices)
        (self.folder / "labels.json").write_text(json.dumps(labels))


def _write_set(
    folder: Path, make_sample: Callable[[int], Sample], indices: range
) -> list[str | int | None]:
    folder.mkdir()
    labels = []
    for index in indices:
        sample = make_sample(index)
        np.savez(folder / f"{index:04d}.npz", allow_pickle=False, **sample.feed)
        labels.append(sample.label)
    return labels


def sample_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.npz"))


def read_feed(path: Path) -> Feed:
    with np.load(path) as arrays:
        return dict(arrays)


def link_samples(source: Path, count: int, destination: Path) -> Path:
    """Make a set of exactly `count` samples from links, going round the source as needed."""
    files = sample_files(source)
    destination.mkdir()
    for index in range(count):
        (destination / f"{index:05d}.npz").symlink_to(files[index % len(files)].resolve())
    return destination
