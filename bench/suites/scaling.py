"""How the time of each of onnxq's stages grows with the graph."""

import json
from pathlib import Path

from bench.entry import Entry
from bench.models import chain
from bench.settings import Settings
from bench.table import Column, Table, ratio
from bench.tools import Job, Onnxq, quantize

SMALL, LARGE = 2_000, 20_000
SESSION, TOTAL = "session", "total"
COLUMNS = {
    "stage": Column("Stage"),
    "small_seconds": Column(f"{SMALL:,} nodes", "{:.3f} s"),
    "large_seconds": Column(f"{LARGE:,} nodes", "{:.3f} s"),
    "growth": Column("Growth", "{:.1f}x"),
}


def _stage_seconds(binary: Path, node_count: int, scratch: Path) -> dict[str, float] | None:
    entry = Entry(scratch / str(node_count))
    entry.folder.mkdir()
    chain.build(entry, node_count)
    report = entry.folder / "report.json"
    tool = Onnxq(binary, ("--effort", "plain", "--no-verify", "--json-report", str(report)))
    cost = quantize(tool, Job(entry.model, entry.calibration, entry.folder / "int8.onnx"))
    if cost is None:
        return None
    reported: dict[str, float] = json.loads(report.read_text())["seconds"]
    own = {stage: seconds for stage, seconds in reported.items() if stage not in (SESSION, TOTAL)}
    return {
        **own,
        "all of the above": sum(own.values()),
        "ONNX Runtime's session creation": reported[SESSION],
        "whole process": cost.seconds,
    }


def run(settings: Settings, scratch: Path) -> Table:
    table = Table("Time against graph size, --effort plain --no-verify", COLUMNS)
    table.notes.append(f"Linear growth is {LARGE // SMALL}x.")
    small, large = (_stage_seconds(settings.onnxq, count, scratch) for count in (SMALL, LARGE))
    if small is None or large is None:
        table.failures.append("onnxq quantize")
        return table
    for stage in small:
        table.add(
            stage=stage,
            small_seconds=small[stage],
            large_seconds=large[stage],
            growth=ratio(large[stage], small[stage]),
        )
    return table
