"""Folders for onnxruntime-genai: made by its builder, and measured by the library itself."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench.entry import Array
from bench.process import Command

PROMPT, CONTEXT = 512, 1024
OVERLAY = Path(__file__).resolve().parents[1] / "tests/toolchains/overlays/transformers5.txt"


def builder_command(repository: str, precision: str, output: Path, cache: Path) -> Command:
    """The builder needs transformers 5 and optimum needs 4, so it gets a folder of packages."""
    packages = cache / "transformers5"
    if not packages.exists():
        install = ["-m", "pip", "install", "--quiet", "--target", str(packages), "-r", str(OVERLAY)]
        subprocess.run([sys.executable, *install], check=True, stdout=sys.stderr)
    # conda's onnx needs the C++ library of its own environment, which another package may not load.
    libraries = Path(sys.prefix, "lib")
    return [
        *("env", f"PYTHONPATH={packages}", f"LD_LIBRARY_PATH={libraries}", sys.executable),
        *("-m", "onnxruntime_genai.models.builder", "-m", repository, "-e", "cpu", "-p", precision),
        *("-o", output, "-c", cache / "builder", "--extra_options", "hf_token=false"),
    ]


def load(folder: Path) -> Any:
    """On one thread."""
    import onnxruntime_genai

    onnxruntime_genai.disable_telemetry_events()
    config = onnxruntime_genai.Config(str(folder))
    options = {"session_options": {"intra_op_num_threads": 1}}
    config.overlay(json.dumps({"model": {"decoder": options}}))
    return onnxruntime_genai.Model(config)


def _start(model: Any) -> Any:
    import onnxruntime_genai

    settings = onnxruntime_genai.GeneratorParams(model)
    length = CONTEXT + 100
    settings.set_search_options(max_length=length, min_length=length, do_sample=False)
    return onnxruntime_genai.Generator(model, settings)


def logits(model: Any, rows: Array) -> Array:
    """A token at a time, since a bundle gives only the last token's."""
    found = []
    for row in rows:
        generator = _start(model)
        for token in row:
            generator.append_tokens(np.array([token]))
            found.append(np.array(generator.get_logits(), np.float32).ravel())
    return np.stack(found)


def _seconds(call: Callable[..., object], *arguments: object) -> float:
    start = time.thread_time()
    call(*arguments)
    return time.thread_time() - start


def speedups(reference: Any, model: Any, rows: Array) -> dict[str, float]:
    """Medians over runs that take turns."""
    tokens = np.resize(rows, CONTEXT).astype(np.int32)
    prompts = [
        [_seconds(_start(each).append_tokens, tokens[:PROMPT]) for each in (reference, model)]
        for _ in range(3)
    ]
    generators = [_start(reference), _start(model)]
    for generator in generators:
        generator.append_tokens(tokens)
    steps = [[_seconds(each.generate_next_token) for each in generators] for _ in range(40)]
    return {
        "prefill_over_float": statistics.median(old / new for old, new in prompts),
        "decoding_over_float": statistics.median(old / new for old, new in steps),
    }
