"""Perplexity of distilgpt2 with 4-bit weights, against ONNX Runtime's MatMulNBits quantizer."""

from pathlib import Path

import numpy as np

from bench import inference, zoo
from bench.entry import Feed, read_feed, sample_files
from bench.models import language
from bench.process import Command, measure
from bench.settings import Settings
from bench.table import Column, Table
from bench.tools import peer_command

BLOCK_SIZES = (32, 128)
COLUMNS = {
    "tool": Column("Tool"),
    "block_size": Column("Block"),
    "perplexity": Column("Perplexity", "{:.2f}"),
    "size_over_float": Column("Size", "{:.2f}"),
    "tool_seconds": Column("Tool time", "{:.1f} s"),
}


def _perplexity(model: Path, feeds: list[Feed]) -> float:
    session = inference.open_session(model, inference.core_count())
    losses = []
    for feed in feeds:
        logits, tokens = session.run(None, feed)[0][0, :-1], feed["input_ids"][0, 1:]
        logits -= logits.max(axis=1, keepdims=True)
        losses.append(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(tokens)), tokens])
    return float(np.exp(np.mean(losses)))


def run(settings: Settings, scratch: Path) -> Table:
    entry = zoo.fetch_built(
        settings.cache / "distilgpt2", language.build_distilgpt2, settings.images
    )
    feeds = [read_feed(file) for file in sample_files(entry.evaluation)]
    table = Table("distilgpt2 with 4-bit weights, on held-out text", COLUMNS)
    table.add(tool="float", perplexity=_perplexity(entry.model, feeds))
    output = scratch / "int4.onnx"
    for block_size in BLOCK_SIZES:
        ours: Command = [
            *(settings.onnxq, "quantize", entry.model, "-o", output, "--no-verify"),
            *("--weights-only", "--weight-type", "int4", "--block-size", str(block_size)),
        ]
        commands: dict[str, Command] = {
            "MatMulNBits quantizer": peer_command(
                "ort_four_bits", entry.model, output, str(block_size)
            ),
            "onnxq, no samples": ours,
            "onnxq": [*ours, "-c", entry.calibration],
        }
        for tool, command in commands.items():
            if not (cost := measure(command, writes=output)):
                table.failures.append(f"{tool}, blocks of {block_size}")
                continue
            table.add(
                tool=tool,
                block_size=block_size,
                perplexity=_perplexity(output, feeds),
                size_over_float=output.stat().st_size / entry.model.stat().st_size,
                tool_seconds=cost.seconds,
            )
    return table
