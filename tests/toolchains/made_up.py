"""Photos, sentences and recordings that the tests make up, and their measure of closeness."""

from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import ArrayLike
from PIL import Image

from bench.models import prose

PHOTO_SIZES = [(120, 90), (75, 133), (100, 100), (211, 64), (50, 61)]
RATE = 16_000


def write_photos(folder: Path, count: int = 10) -> list[Path]:
    """Smooth blotches with some grain, in several proportions, as PNG files in name order."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    for index in range(count):
        blotches = Image.fromarray(rng.integers(0, 256, (5, 6, 3), np.uint8))
        smooth = np.asarray(blotches.resize(PHOTO_SIZES[index % 5], Image.Resampling.BICUBIC))
        pixels = np.clip(smooth + rng.normal(0, 10, smooth.shape), 0, 255)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{index}.png")
    return sorted(folder.iterdir())


def sentences(count: int, start: int = 0) -> list[str]:
    return [text for text in prose.sentences() if len(text) < 90][start : start + count]


def write_sentences(path: Path, count: int = 30) -> Path:
    path.write_text("\n".join(sentences(count)) + "\n")
    return path


def write_clips(folder: Path, count: int = 5) -> list[Path]:
    """A second or so of changing tones."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    for index in range(count):
        pitch = np.repeat(rng.uniform(100, 3000, 8 + index), 2001)
        wave = 0.3 * np.sin(2 * np.pi * np.cumsum(pitch) / RATE) + rng.normal(0, 0.02, len(pitch))
        soundfile.write(folder / f"{index}.wav", wave, RATE)
    return sorted(folder.iterdir())


def centred_cosine(expected: ArrayLike, actual: ArrayLike) -> float:
    """Of the differences among the samples, which lie along the first axis.

    A model with random weights gives much the same answer to every sample, so even a model that
    ignores its input would pass a plain cosine.
    """
    a, b = (np.asarray(rows, np.float64) for rows in (expected, actual))
    a, b = (a - a.mean(0)).ravel(), (b - b.mean(0)).ravel()
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b)))
