"""The example in OpenCV, tract, yscv and ARM's ONNX Runtime, and through onnx2daq's first step."""

import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx
from PIL import Image

from bench import inference, metrics
from bench.consumers import exchange, programs
from bench.entry import Array, Entry, Feed, read_feed, sample_files
from bench.errors import ModelUnavailable
from bench.process import measure
from bench.settings import Settings
from bench.table import Column, Table
from bench.tools import Job, Onnxq, quantize

COLUMNS = {
    "runtime": Column("Runtime"),
    "options": Column("Options"),
    "sqnr_db": Column("SQNR", "{:.1f} dB"),
    "remark": Column("Remark"),
}
Runner = Callable[[Path, list[Feed]], list[Array]]


def _run_tract(model: Path, feeds: list[Feed]) -> list[Array]:
    import tract

    runnable = tract.onnx().load(model).into_model().into_runnable()
    return [runnable.run(list(feed.values()))[0].to_numpy().copy() for feed in feeds]


def _count_integer_convs(model: Path) -> str | None:
    optimized = Path(f"{model}.optimized")
    if not optimized.exists():
        return None
    operators = [node.op_type for node in onnx.load(optimized, format="protobuf").graph.node]
    convs = sum("Conv" in op for op in operators)
    return f"{operators.count('QLinearConv')} of {convs} Convs in integers"


def _add_nnapi(settings: Settings, entry: Entry, scratch: Path, table: Table) -> None:
    (scratch / "images").mkdir()
    for file in sample_files(entry.calibration):
        Image.fromarray(read_feed(file)["pixels"][0, 0].astype("uint8")).save(
            scratch / f"images/{file.stem}.png"
        )
    (scratch / "net.onnx").write_bytes(entry.model.read_bytes())
    files = [scratch / "net.onnx", scratch / "table.txt", "--image_dir", scratch / "images"]
    if not measure([settings.onnxq, "nnapi", *map(str, files), "--scale", "1"]):
        table.failures.append("onnxq nnapi")
        return
    passes = subprocess.run(
        [*programs.old_onnx_optimizer(), scratch / "quant-net.onnx"],
        check=True,
        capture_output=True,
        text=True,
    )
    table.add(
        runtime="onnx 1.5's optimizer",
        options="nnapi",
        remark=f"passes, leaving {passes.stdout.strip()}",
    )


def run(settings: Settings, scratch: Path) -> Table:
    from bench.consumers import opencv

    table = Table("The example in other runtimes, on held-out samples", COLUMNS)
    entry = settings.fetch("example")
    files = sample_files(entry.evaluation)
    wanted = inference.run_samples(inference.open_session(entry.model, 1), files, 1)
    generic = ["--target generic", "--target generic --format qlinear"]
    runtimes: dict[str, tuple[Runner, list[str]]] = {
        "OpenCV": (opencv.run, generic),
        "tract": (_run_tract, generic),
    }
    for name, install, target in (
        ("yscv", programs.yscv, "yscv"),
        ("ONNX Runtime for ARM, in qemu", programs.arm, "ort-arm"),
    ):
        try:
            runtimes[name] = (
                partial(exchange.run_program, install(settings.cache / "consumers")),
                [f"--target {target}"],
            )
        except ModelUnavailable as error:
            table.notes.append(f"Skipped {name}: {error}.")
    for name, (runner, variants) in runtimes.items():
        for options in variants:
            output = scratch / f"{len(table.rows)}.onnx"
            tool = Onnxq(settings.onnxq, (*options.split(), "--input-shape", "pixels=1x1x28x28"))
            if not quantize(tool, Job(entry.model, entry.calibration, output)):
                table.failures.append(f"{options} for {name}")
                continue
            got = [
                flat.reshape(wanted[0].shape)
                for flat in runner(output, list(map(read_feed, files)))
            ]
            table.add(
                runtime=name,
                options=options,
                sqnr_db=metrics.sqnr_db(wanted, got),
                remark=_count_integer_convs(output),
            )
    _add_nnapi(settings, entry, scratch, table)
    return table
