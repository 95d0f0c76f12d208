"""Time and memory that quantizing ResNet-50 takes."""

from pathlib import Path

from bench.entry import link_samples
from bench.process import Cost, measure
from bench.settings import Settings
from bench.table import Column, Table, ratio
from bench.tools import PEERS, Job, Onnxq, Tool, peer_command, quantize

SAMPLES = 100
MANY_SAMPLES = 1000
FLOORS = {
    "float inference, all cores on a sample": [],
    "float inference, a sample per core": ["--sample-per-core"],
}
COLUMNS = {
    "tool": Column("Tool"),
    "samples": Column("Samples"),
    "seconds": Column("Time", "{:.1f} s"),
    "peak_megabytes": Column("Peak memory", "{:.0f} MB"),
    "time_over_floor": Column("Time over floor", "{:.2f}x"),
    "peer": Column("Peer"),
    "speed_over_peer": Column("Speed over peer", "{:.2f}x"),
    "memory_over_peer": Column("Memory over peer", "{:.2f}x"),
}


def run(settings: Settings, scratch: Path) -> Table:
    entry = settings.fetch("resnet50")
    folders = {
        count: link_samples(entry.calibration, count, scratch / str(count))
        for count in (SAMPLES, MANY_SAMPLES)
    }
    table = Table("Cost of quantizing ResNet-50, whole process", COLUMNS)
    table.notes.append("The floor is the faster way to run float inference.")

    costs = {
        name: measure(peer_command("float_inference", entry.model, folders[SAMPLES], *options))
        for name, options in FLOORS.items()
    }
    floor = min((cost.seconds for cost in costs.values() if cost), default=None)

    def add_row(name: str, cost: Cost | None, count: int, peer: str | None = None) -> None:
        if cost is None:
            table.failures.append(f"{name}, {count} samples")
            return
        peer_cost = costs[peer] if peer else None
        table.add(
            tool=name,
            samples=count,
            seconds=cost.seconds,
            peak_megabytes=cost.peak_megabytes,
            time_over_floor=ratio(cost.seconds, floor) if count == SAMPLES else None,
            peer=peer,
            speed_over_peer=peer_cost.seconds / cost.seconds if peer_cost else None,
            memory_over_peer=cost.peak_megabytes / peer_cost.peak_megabytes if peer_cost else None,
        )

    def run_tool(tool: Tool, count: int) -> Cost | None:
        return quantize(tool, Job(entry.model, folders[count], scratch / "int8.onnx"))

    def add_plain_row(method: str, count: int, peer: str | None) -> None:
        options = ("--effort", "plain", "--no-verify", "--method", method)
        add_row(
            f"onnxq plain {method}", run_tool(Onnxq(settings.onnxq, options), count), count, peer
        )

    for name in ("ort-static", "ort-percentile", "nncf"):
        costs[name] = run_tool(PEERS[name], SAMPLES)
    for name, cost in costs.items():
        add_row(name, cost, SAMPLES)
    add_plain_row("minmax", SAMPLES, "ort-static")
    for method in ("percentile", "entropy", "mse"):
        add_plain_row(method, SAMPLES, "ort-percentile")
    # Histograms are what could grow with the number of samples.
    add_plain_row("percentile", MANY_SAMPLES, None)
    add_row("onnxq default", run_tool(Onnxq(settings.onnxq), SAMPLES), SAMPLES, "nncf")
    table.notes.append("The plain rows run with --no-verify; the default row verifies.")
    return table
