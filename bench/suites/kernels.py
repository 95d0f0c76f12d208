"""Runs `onnxq costs` for each runtime here, and rewrites the tables that onnxq has built in."""

import json
import shlex
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from bench import machine
from bench.process import Command
from bench.settings import Settings
from bench.table import Column, Table

ROOT = Path(__file__).resolve().parents[2]
TERMS = ("product", "element", "call", "weight")
# The names of `Form`'s members, by those in the file.
FORMS = {
    "fp32": "floating",
    "integer": "integer",
    "dynamic": "dynamic",
    "per-token": "by_token",
    "int8-blocks": "blocks8",
    "int4-blocks": "blocks4",
}
Prices = dict[str, dict[str, dict[str, float]]]  # By kind of work, form and term.


def timer_program(runtime: str, folder: Path) -> Path:
    program = folder / f"time-{runtime}"
    command = shlex.join([sys.executable, "-m", "bench.consumers.timer", runtime])
    program.write_text(f'#!/bin/sh\ncd {shlex.quote(str(ROOT))} && exec {command} "$@"\n')
    program.chmod(0o755)
    return program


def _measure(onnxq: Path, target: str, scratch: Path) -> Prices:
    output = scratch / f"{target}.json"
    command: Command = [onnxq, "costs", "--target", target, "-o", output]
    timer: Command = [] if target.startswith("ort") else ["--timer", timer_program(target, scratch)]
    subprocess.run([*command, *timer], check=True, stdout=sys.stderr)
    prices: Prices = json.loads(output.read_text())["prices"]
    return prices


def _write_table(prices: Prices, target: str, runtime: str) -> None:
    lines = [
        f"// Written by `./dev bench kernels`, with {runtime}",
        "// on {cpu} ({features}).".format_map(machine.describe()),
        "// Nanoseconds for each product, output element, call and weight.",
    ]
    for work, forms in prices.items():
        for form, price in forms.items():
            terms = ", ".join(f"{price[term]:g}" for term in TERMS)
            lines.append(f"{{Work::{work}, Form::{FORMS[form]}, {{{terms}}}}},")
    path = ROOT / f"src/target/{target.replace('-', '_')}_costs.inc"
    path.write_text("\n".join(lines) + "\n")


def run(settings: Settings, scratch: Path) -> Table:
    columns = {"target": Column("Target"), "work": Column("Work"), "form": Column("Form")}
    columns |= {term: Column(f"For each {term}", "{:g} ns") for term in TERMS}
    table = Table("Costs of kernels on one thread", columns)
    native = "ort-vnni" if "vnni" in machine.describe()["features"] else "ort-cpu"
    runtimes = {
        native: f"ONNX Runtime {metadata.version('onnxruntime')}",
        "wasm": "onnxruntime-web under Node",
        "openvino": f"OpenVINO {metadata.version('openvino')}",
    }
    for target, runtime in runtimes.items():
        prices = _measure(settings.onnxq, target, scratch)
        for work, forms in prices.items():
            for form, price in forms.items():
                table.add(target=target, work=work, form=form, **price)
        _write_table(prices, target, runtime)
    table.notes.append(f"Rewrote the costs of {', '.join(runtimes)}; build again to use them.")
    return table
