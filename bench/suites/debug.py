"""Time and memory that comparing a quantized ResNet-50 with the float one takes."""

from pathlib import Path

from bench.entry import link_samples
from bench.process import Command, Cost, measure
from bench.settings import Settings
from bench.table import Column, Table
from bench.tools import PEERS, Job, peer_command, quantize

SAMPLES = 32
MANY_SAMPLES = 320
COLUMNS = {
    "tool": Column("Tool"),
    "samples": Column("Samples"),
    "seconds": Column("Time", "{:.1f} s"),
    "peak_megabytes": Column("Peak memory", "{:.0f} MB"),
    "speed_over_peer": Column("Speed over peer", "{:.2f}x"),
    "memory_over_peer": Column("Memory over peer", "{:.2f}x"),
}


def run(settings: Settings, scratch: Path) -> Table:
    entry = settings.fetch("resnet50")
    folders = {
        count: link_samples(entry.calibration, count, scratch / str(count))
        for count in (SAMPLES, MANY_SAMPLES)
    }
    table = Table("Cost of debugging ResNet-50, whole process", COLUMNS)
    table.notes.append("Both read the model that ONNX Runtime quantized.")
    quantized = scratch / "int8.onnx"
    if not quantize(PEERS["ort-static"], Job(entry.model, folders[SAMPLES], quantized)):
        table.failures.append("ort-static")
        return table

    def add_row(name: str, cost: Cost | None, count: int, peer: Cost | None = None) -> None:
        if cost is None:
            table.failures.append(f"{name}, {count} samples")
            return
        table.add(
            tool=name,
            samples=count,
            seconds=cost.seconds,
            peak_megabytes=cost.peak_megabytes,
            speed_over_peer=peer.seconds / cost.seconds if peer else None,
            memory_over_peer=cost.peak_megabytes / peer.peak_megabytes if peer else None,
        )

    def debug(count: int) -> Cost | None:
        models = ["--float-model", str(entry.model), "--qdq-model", str(quantized)]
        samples = ["--calib-data-dir", str(folders[count]), "--max-samples", str(count)]
        report = scratch / "report.json"
        command: Command = [settings.onnxq, "debug", *models, *samples, "--json-report", report]
        return measure(command, writes=report)

    peer = measure(peer_command("ort_debug", entry.model, quantized, folders[SAMPLES]))
    add_row("qdq_loss_debug", peer, SAMPLES)
    add_row("onnxq debug", debug(SAMPLES), SAMPLES, peer)
    add_row("onnxq debug", debug(MANY_SAMPLES), MANY_SAMPLES)
    return table
