"""Compares the tensors that onnxq makes of photos with those of a model's own library."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from command import onnxq
from numpy.typing import ArrayLike


def check_pixels(
    model: Path, photos: Path, theirs: Callable[[Path], ArrayLike], level: float
) -> str:
    """No flag is given. `level` is what one step of 255 comes to. Returns onnxq's notes."""
    with tempfile.TemporaryDirectory() as folder:
        notes = onnxq("samples", photos, "--model", model, "-o", folder).stderr
        for photo, saved in zip(
            sorted(photos.iterdir()), sorted(Path(folder).iterdir()), strict=True
        ):
            ours = np.load(saved) if saved.suffix == ".npy" else np.load(saved)["pixel_values"]
            expected = np.asarray(theirs(photo), np.float32)
            assert ours.shape == expected.shape, photo.name
            # Resizing rounds after each axis, and Pillow's releases differ in how.
            errors = np.abs(ours - expected) / level
            assert errors.max() < 2.01, photo.name
            assert errors.mean() < 0.5, photo.name
    return notes
