"""Tries each operator on Qualcomm's HTP emulator, and rewrites the list for --target qnn."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from bench import metrics
from bench.entry import Array, Feed
from bench.inference import ERRORS_ONLY
from bench.models import operators
from bench.models.pairs import with_pairs
from bench.settings import Settings
from bench.table import Cell, Column, Table

LIST = Path(__file__).resolve().parents[2] / "src/target/htp_operators.inc"
WIDTHS = (8, 16)
SAMPLES = 4
# The HTP rounds in its own way, and has tables for most functions. So its numbers are right if they
# are nearly as close to float as those of the pairs alone, or as close as 8 bits could be.
ALLOWED_LOSS_DB, ENOUGH_DB = 6, 35
COLUMNS = {"operator": Column("Operator")} | {
    f"{kind}{bits}": Column(f"{bits} bits, {title}", "{:.1f} dB")
    for bits in WIDTHS
    for kind, title in (("htp", "HTP"), ("simulated", "simulated"))
}


@dataclass(frozen=True)
class Trial:
    on_htp: float | str  # the SQNR, or why there is none
    simulated: float | None = None

    def has_passed(self) -> bool:
        if isinstance(self.on_htp, str):
            return False
        return self.on_htp >= min((self.simulated or ENOUGH_DB) - ALLOWED_LOSS_DB, ENOUGH_DB)

    def outcome(self) -> str:
        if self.has_passed():
            return "runs"
        return "falls_back" if self.on_htp == "on the CPU" else "breaks"


def _run_as_written(model: onnx.ModelProto, feeds: list[Feed]) -> list[Array]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = ERRORS_ONLY
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return [session.run(None, feed)[0] for feed in feeds]


def try_operator(op: str, bits: int, scratch: Path) -> Trial:
    from bench.consumers import htp

    model = operators.build(op)
    rng = np.random.default_rng(0)
    feeds = [operators.draw(model, rng) for _ in range(SAMPLES)]
    wanted = _run_as_written(model, feeds)
    quantized = with_pairs(model, feeds, bits)
    simulated = metrics.sqnr_db(wanted, _run_as_written(quantized, feeds))
    onnx.save(quantized, path := scratch / f"{op}.onnx")
    try:
        session = htp.open_session(path, may_fall_back=True)
        if htp.placement(session) != (1, 0):
            return Trial("on the CPU", simulated)
        got = [session.run(None, feed)[0] for feed in feeds]
    except Exception:  # ONNX Runtime's exceptions have no common base.
        return Trial("fails", simulated)
    return Trial(metrics.sqnr_db(wanted, got), simulated)


def _try_all(scratch: Path) -> dict[tuple[str, int], Trial]:
    """In another process, since the emulator may crash."""
    trials: dict[tuple[str, int], Trial] = {}
    waiting = [(op, bits) for op in sorted(operators.GRAPHS) for bits in WIDTHS]
    while waiting:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
            try:
                while waiting:
                    case = waiting.pop(0)
                    trials[case] = worker.submit(try_operator, *case, scratch).result()
            except BrokenProcessPool:
                trials[case] = Trial("crashes")
    return trials


def run(_settings: Settings, scratch: Path) -> Table:
    table = Table("ONNX's operators on Qualcomm's HTP emulator, between pairs", COLUMNS)
    trials = _try_all(scratch)
    lines = [
        "// Written by `./dev bench htp-operators`, with onnxruntime-qnn "
        f"{metadata.version('onnxruntime-qnn')} and ONNX Runtime {onnxruntime.__version__}.",
        "// What became of each operator in 8 bits, and in 16.",
    ]
    for op in sorted(operators.GRAPHS):
        cells: dict[str, Cell] = {}
        for bits in WIDTHS:
            cells[f"htp{bits}"] = trials[op, bits].on_htp
            cells[f"simulated{bits}"] = trials[op, bits].simulated
        table.add(operator=op, **cells)
        lines.append(f'{{"{op}", {", ".join(trials[op, bits].outcome() for bits in WIDTHS)}}},')
    LIST.write_text("\n".join(lines) + "\n")
    table.notes.append(f"Rewrote {LIST.name}; build again to use it.")
    return table
