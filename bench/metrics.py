"""How close a model's outputs are to the float model's, or to the labels."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bench import detections
from bench.entry import Array, Entry

# One array per sample. Every benchmark model has a single output and a batch of one.
Outputs = list[Array]

DETECTION_THRESHOLD = 0.3  # PaddleOCR's default


@dataclass(frozen=True)
class Metric:
    name: str
    compute: Callable[[Entry, Outputs, Outputs], float]  # entry, float outputs, outputs to judge


def sqnr_db(reference: Outputs, outputs: Outputs) -> float:
    signal = noise = 0.0
    for expected, actual in zip(reference, outputs, strict=True):
        exact = expected.astype(np.float64)
        signal += float(np.sum(exact**2))
        noise += float(np.sum((exact - actual) ** 2))
    return 10 * (math.log10(signal) - math.log10(noise)) if noise else math.inf


def logit_sqnr_db(reference: Outputs, outputs: Outputs) -> float:
    """For probabilities: the mean over the samples, in which one near a tie counts no more."""

    def logits(probabilities: Array) -> Array:
        floor = 1e-5
        return np.log((1 + probabilities / floor) / (1 - probabilities + floor))

    pairs = zip(reference, outputs, strict=True)
    return float(np.mean([sqnr_db([logits(a)], [logits(b)]) for a, b in pairs]))


def same_lines(reference: Outputs, outputs: Outputs) -> float:
    """The share of lines that a CTC recognizer reads as the float model does."""

    def decode(probabilities: Array) -> list[int]:
        return [code for code, _ in itertools.groupby(probabilities[0].argmax(1)) if code]

    return float(np.mean([decode(a) == decode(b) for a, b in zip(reference, outputs, strict=True)]))


def _top1_agreement(_: Entry, reference: Outputs, outputs: Outputs) -> float:
    pairs = zip(reference, outputs, strict=True)
    return float(np.mean([expected.argmax() == actual.argmax() for expected, actual in pairs]))


def _accuracy(entry: Entry, _: Outputs, outputs: Outputs) -> float:
    pairs = zip(entry.labels(), outputs, strict=True)
    return float(np.mean([label == output.argmax() for label, output in pairs]))


def _mask_iou(_: Entry, reference: Outputs, outputs: Outputs) -> float:
    expected = np.stack(reference) > DETECTION_THRESHOLD
    actual = np.stack(outputs) > DETECTION_THRESHOLD
    return float(np.sum(expected & actual) / np.sum(expected | actual))


def _exact_lines(entry: Entry, _: Outputs, outputs: Outputs) -> float:
    # The first class is CTC's blank. The last is the space, which no label holds.
    alphabet = ["", *(entry.folder / "keys.txt").read_text("utf-8").splitlines(), ""]

    def decode(probabilities: Array) -> str:
        return "".join(alphabet[code] for code, _ in itertools.groupby(probabilities[0].argmax(1)))

    pairs = zip(entry.labels(), outputs, strict=True)
    return float(np.mean([label == decode(output) for label, output in pairs]))


def _embedding_cosine(_: Entry, reference: Outputs, outputs: Outputs) -> float:
    def embed(tokens: Array) -> Array:
        mean: Array = tokens[0].mean(axis=0, dtype=np.float64)
        return mean / float(np.linalg.norm(mean))

    pairs = zip(reference, outputs, strict=True)
    return float(np.mean([embed(expected) @ embed(actual) for expected, actual in pairs]))


def _detection_f1(decode: Callable[[Array], list[detections.Detection]]) -> Metric:
    def compute(_: Entry, reference: Outputs, outputs: Outputs) -> float:
        return detections.f1(zip(map(decode, reference), map(decode, outputs), strict=True))

    return Metric("detection F1", compute)


YOLOX_F1 = _detection_f1(detections.decode_yolox)
DETR_F1 = _detection_f1(detections.decode_detr)
TOP1_AGREEMENT = Metric("top-1 agreement", _top1_agreement)
ACCURACY = Metric("accuracy", _accuracy)
MASK_IOU = Metric("mask IoU", _mask_iou)
EXACT_LINES = Metric("exact lines", _exact_lines)
EMBEDDING_COSINE = Metric("embedding cosine", _embedding_cosine)
