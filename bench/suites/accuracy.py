"""Accuracy, speed and size of each tool's model."""

import sys
from pathlib import Path

from bench import inference, metrics, zoo
from bench.entry import Entry, Feed, read_feed, sample_files
from bench.process import Cost
from bench.settings import Settings
from bench.table import Column, Table
from bench.tools import PEERS, Job, Peer, quantize

FLOAT = "float"
TIMING_SECONDS = 4
COLUMNS = {
    "model": Column("Model"),
    "tool": Column("Tool"),
    "metric": Column("Metric"),
    "score": Column("Score", "{:.4f}"),
    "sqnr_db": Column("SQNR", "{:.1f} dB"),
    "speed_over_float": Column("Speed over float", "{:.2f}x"),
    "speed_over_fastest_peer": Column("Over fastest peer", "{:.2f}x"),
    "size_over_float": Column("Size", "{:.2f}"),
    "tool_seconds": Column("Tool time", "{:.1f} s"),
    "tool_peak_megabytes": Column("Tool memory", "{:.0f} MB"),
}


def run(settings: Settings, scratch: Path) -> Table:
    table = Table("Accuracy on held-out samples, and speed on one thread", COLUMNS)
    if settings.reuse_peers:
        table.notes.append("A peer without a tool time was quantized in an earlier run.")
    for name in settings.available(settings.models, table):
        entry = settings.fetch(name)
        _score(name, entry, _run_tools(name, entry, settings, table), table)
    return table


def _run_tools(name: str, entry: Entry, settings: Settings, table: Table) -> dict[str, Cost | None]:
    """Return the tools that have a model to score, with their cost if they ran just now."""
    is_transformer = zoo.MODELS[name].is_transformer
    costs: dict[str, Cost | None] = {}
    for tool_name, tool in settings.tools.items():
        output = entry.quantized(tool_name)
        if isinstance(tool, Peer):
            if tool.transformers_only and not is_transformer:
                continue
            if settings.reuse_peers and output.exists():
                costs[tool_name] = None
                continue
        output.parent.mkdir(exist_ok=True)
        # Under another name until it is whole, so that a later run cannot reuse half a file.
        staged = output.with_suffix(".partial.onnx")
        if cost := quantize(tool, Job(entry.model, entry.calibration, staged, is_transformer)):
            staged.replace(output)
            costs[tool_name] = cost
        else:
            table.failures.append(f"{tool_name} on {name}")
    return costs


def _timing_feeds(files: list[Path]) -> list[Feed]:
    """One sample for each of the first few shapes: the values hardly matter to the time."""
    by_shape = {
        tuple(array.shape for array in feed.values()): feed for feed in map(read_feed, files[:8])
    }
    return list(by_shape.values())


def _score(name: str, entry: Entry, costs: dict[str, Cost | None], table: Table) -> None:
    print(f"bench: scoring {name}", file=sys.stderr)
    metric, files = zoo.MODELS[name].metric, sample_files(entry.evaluation)
    sessions = {FLOAT: inference.open_session(entry.model, threads=1)}
    reference = inference.run_samples(sessions[FLOAT], files, inference.core_count())
    float_score = metric.compute(entry, reference, reference)
    table.add(model=name, tool=FLOAT, metric=metric.name, score=float_score)

    scores: dict[str, tuple[float, float]] = {}
    for tool in costs:
        try:
            session = inference.open_session(entry.quantized(tool), threads=1)
            outputs = inference.run_samples(session, files, inference.core_count())
        except Exception as error:  # The runtime's errors have no closer common base.
            table.failures.append(f"running the {name} of {tool}: {str(error).strip()}")
            continue
        sessions[tool] = session
        scores[tool] = (
            metric.compute(entry, reference, outputs),
            metrics.sqnr_db(reference, outputs),
        )

    times = inference.time_interleaved(sessions, _timing_feeds(files), TIMING_SECONDS)
    for tool, (score, sqnr_db) in scores.items():
        cost = costs[tool]
        over_peers = [inference.speedup(times[p], times[tool]) for p in PEERS if p in times]
        table.add(
            model=name,
            tool=tool,
            metric=metric.name,
            score=score,
            sqnr_db=sqnr_db,
            speed_over_float=inference.speedup(times[FLOAT], times[tool]),
            speed_over_fastest_peer=min(over_peers, default=None),
            size_over_float=entry.quantized(tool).stat().st_size / entry.model.stat().st_size,
            tool_seconds=cost.seconds if cost else None,
            tool_peak_megabytes=cost.peak_megabytes if cost else None,
        )
