"""Feeding optimum's decoders, and comparing what they predict."""

from pathlib import Path

import numpy as np
import onnxruntime

from bench import inference
from bench.entry import Array, Feed

TIMING_SECONDS = 3


def first_inputs(session: onnxruntime.InferenceSession, tokens: Array, context: Feed) -> Feed:
    """With an empty cache. `context` is what an encoder gave, if anything."""
    known = {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "position_ids": np.arange(tokens.size)[None],
        "use_cache_branch": np.array([False]),
    } | context
    known["cache_position"] = known["position_ids"][0]
    return {
        port.name: known[port.name]
        if port.name in known
        else np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32)
        for port in session.get_inputs()
    }


def prefill_speedup(original: Path, quantized: Path, tokens: Array) -> float:
    """For all of `tokens` at once, on one thread."""
    sessions = {str(path): inference.open_session(path, 1) for path in (original, quantized)}
    feed = first_inputs(sessions[str(original)], tokens, {})
    return inference.speedup(*inference.time_interleaved(sessions, [feed], TIMING_SECONDS).values())


def step_speedup(original: Path, quantized: Path, tokens: Array, context: Feed) -> float:
    """For the token after `tokens`, on one thread."""
    sessions = {
        "float": inference.open_session(original, 1),
        "quantized": inference.open_session(quantized, 1),
    }
    feed = first_inputs(sessions["float"], tokens, context)
    names = [
        port.name.replace("present", "past_key_values") for port in sessions["float"].get_outputs()
    ]
    step = dict(zip(names, sessions["float"].run(None, feed), strict=True))
    step |= {
        "input_ids": tokens[:, -1:],
        "attention_mask": np.ones((1, tokens.size + 1), np.int64),
        "use_cache_branch": np.array([True]),
    }
    step |= {"position_ids": np.array([[tokens.size]]), "cache_position": np.array([tokens.size])}
    times = inference.time_interleaved(
        sessions, [{name: step.get(name, array) for name, array in feed.items()}], TIMING_SECONDS
    )
    return inference.speedup(times["float"], times["quantized"])


def mean_divergence(wanted: Array, got: Array) -> float:
    """KL divergence in nats, over rows of logits."""

    def normalized(logits: Array) -> Array:
        shifted = logits - logits.max(-1, keepdims=True)
        result: Array = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
        return result

    wanted, got = normalized(wanted), normalized(got)
    return float((np.exp(wanted) * (wanted - got)).sum(-1).mean())


def megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.glob("*.onnx*")) / 1e6
