"""Running and timing models in ONNX Runtime."""

import os
import statistics
import sys
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnxruntime

from bench.entry import Array, Feed, read_feed

ERRORS_ONLY = 3


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def open_session(model: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = ERRORS_ONLY
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def without_padding(feed: Feed, output: Array) -> Array:
    if "attention_mask" in feed and output.ndim == 3:
        return output[:, feed["attention_mask"][0] == 1]
    return output


def run_samples(
    session: onnxruntime.InferenceSession, files: list[Path], workers: int
) -> list[Array]:
    """Return the model's output for each sample, less any padded positions."""

    def run(file: Path) -> Array:
        feed = read_feed(file)
        return without_padding(feed, session.run(None, feed)[0])

    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(run, files))


def time_interleaved(
    sessions: Mapping[str, onnxruntime.InferenceSession], feeds: list[Feed], budget_seconds: float
) -> dict[str, list[float]]:
    """Time single-threaded sessions in turn, round after round, and return every round's time.

    Taking turns exposes them all to the same noise, and thread CPU time leaves out the time
    given to other processes.
    """
    min_rounds, max_rounds = 7, 200

    def seconds(session: onnxruntime.InferenceSession) -> float:
        start = time.thread_time()
        for feed in feeds:
            session.run(None, feed)
        return time.thread_time() - start

    for session in sessions.values():
        seconds(session)  # The first run on a shape plans its memory.
    times: dict[str, list[float]] = {name: [] for name in sessions}
    deadline = time.thread_time() + budget_seconds
    for rounds_done in range(max_rounds):
        if rounds_done >= min_rounds and time.thread_time() > deadline:
            break
        for name, session in sessions.items():
            times[name].append(seconds(session))
    return times


def speedup(baseline: list[float], candidate: list[float]) -> float:
    return statistics.median(a / b for a, b in zip(baseline, candidate, strict=True))
