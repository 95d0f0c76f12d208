"""Images for the vision models: the user's photos, or generated stand-ins."""

import hashlib
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from bench.entry import Array
from bench.errors import BenchError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
PHOTO_SUFFIXES = {".jpeg", ".jpg", ".png"}


class Photos:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files = sorted(f for f in folder.rglob("*") if f.suffix.lower() in PHOTO_SUFFIXES)
        if not self.files:
            raise BenchError(f"no JPEG or PNG files in {folder}")
        # Names often follow the class, which would give calibration a few classes only.
        random.Random(0).shuffle(self.files)

    def fingerprint(self) -> str:
        listing = [(file.name, file.stat().st_size) for file in self.files]
        return hashlib.sha256(repr(listing).encode()).hexdigest()

    def load(self, index: int) -> Image.Image:
        if index >= len(self.files):
            raise BenchError(f"too few photos in {self.folder}: it has {len(self.files)}")
        return Image.open(self.files[index]).convert("RGB")


class GeneratedImages:
    """Clouds of colour with detail at every scale. Good for timing, useless for classifying."""

    SIZE = 256

    def fingerprint(self) -> str:
        return "generated"

    def load(self, index: int) -> Image.Image:
        generator = np.random.default_rng(index)
        pixels = np.full((self.SIZE, self.SIZE, 3), 127.5)
        for cells in (2, 4, 8, 16, 32, 64, 128):
            noise = Image.fromarray(generator.integers(0, 256, (cells, cells, 3), np.uint8))
            layer = noise.resize((self.SIZE, self.SIZE), Image.Resampling.BICUBIC)
            pixels += (np.asarray(layer) - 127.5) / cells**0.5
        return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


Images = Photos | GeneratedImages


def centre_crop(image: Image.Image, size: int, kept_share: float) -> Image.Image:
    side = min(image.size) * kept_share
    left, top = (image.width - side) / 2, (image.height - side) / 2
    return image.resize(
        (size, size), Image.Resampling.BICUBIC, (left, top, left + side, top + side)
    )


def to_tensor(image: Image.Image, mean: Sequence[float], std: Sequence[float]) -> Array:
    """Normalise pixels, taken as 0 to 1, into a batch of one with channels first."""
    pixels = (np.asarray(image) / 255 - np.array(mean)) / np.array(std)
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)
