"""Detections from a detector's raw output, and how well two sets of them agree."""

from collections.abc import Iterable

import numpy as np

from bench.entry import Array
from bench.models.detectors import YOLOX_SIDE

Detection = tuple[int, Array]  # The class, and the box as its centre and size.


def _overlap(a: Array, b: Array) -> float:
    """Intersection over union."""
    reach = (a[2:] + b[2:]) / 2 - np.abs(a[:2] - b[:2])
    shared = np.prod(np.clip(reach, 0, np.minimum(a[2:], b[2:])))
    return float(shared / (np.prod(a[2:]) + np.prod(b[2:]) - shared))


def _matches(one: Detection, other: Detection, overlap: float) -> bool:
    return one[0] == other[0] and _overlap(one[1], other[1]) > overlap


def decode_yolox(output: Array) -> list[Detection]:
    """Scores above 0.3, after suppression at an overlap of 0.45."""
    rows = output[0]
    cells = [
        (column, row, stride)
        for stride in (8, 16, 32)
        for row, column in np.ndindex(YOLOX_SIDE // stride, YOLOX_SIDE // stride)
    ]
    scores = rows[:, 4] * rows[:, 5:].max(axis=1)
    kept: list[Detection] = []
    for index in np.argsort(-scores)[: np.count_nonzero(scores > 0.3)]:
        *corner, stride = cells[index]
        box = np.concatenate([rows[index, :2] + corner, np.exp(rows[index, 2:4])]) * stride
        found = (int(rows[index, 5:].argmax()), box)
        if not any(_matches(found, better, 0.45) for better in kept):
            kept.append(found)
    return kept


def decode_detr(output: Array) -> list[Detection]:
    """Queries whose best class, other than the last, which means none, has more than half."""
    boxes, logits = output[0, :, :4], output[0, :, 4:]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    shares = (odds / odds.sum(axis=1, keepdims=True))[:, :-1]
    return [(int(shares[i].argmax()), boxes[i]) for i in np.flatnonzero(shares.max(axis=1) > 0.5)]


def f1(pairs: Iterable[tuple[list[Detection], list[Detection]]]) -> float:
    """Over pairs of wanted and found detections, matched one to one at an overlap of 0.5."""
    matched = total = 0
    for wanted, found in pairs:
        total += len(wanted) + len(found)
        free = dict(enumerate(found))
        for detection in wanted:
            twin = next((i for i, other in free.items() if _matches(detection, other, 0.5)), None)
            if twin is not None:
                matched += 1
                del free[twin]
    return 2 * matched / total
