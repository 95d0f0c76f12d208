"""--target rknn beside ONNX Runtime's quantizer and Rockchip's own, in Rockchip's simulator."""

import json
from collections.abc import Iterator
from pathlib import Path

import onnx
from onnxruntime.tools.onnx_model_utils import make_input_shape_fixed

from bench import inference, metrics, zoo
from bench.consumers import rockchip
from bench.entry import Entry, link_samples, read_feed, sample_files
from bench.peers.preprocess import PER_CHANNEL_OPSET
from bench.process import measure
from bench.settings import Settings
from bench.table import Column, Table
from bench.tools import Job, Onnxq, peer_command

MODELS = ("example", "yolox", "resnet18", "ocr_det")
CALIBRATION, HELD_OUT = {"example": 128}, 32
USUAL_CALIBRATION = 32
COLUMNS = {
    "model": Column("Model"),
    "tool": Column("Tool"),
    "sqnr_db": Column("SQNR in the simulator", "{:.1f} dB"),
    "claimed_db": Column("onnxq's own figure", "{:.1f} dB"),
    "score": Column("Score", "{:.3f}"),
    "integer_convs": Column("Convs in int8"),
    "cycles": Column("Estimated cycles over float16", "{:.2f}"),
}


def _with_fixed_sizes(name: str, entry: Entry, folder: Path) -> Entry:
    fixed = Entry(folder)
    folder.mkdir()
    link_samples(entry.calibration, CALIBRATION.get(name, USUAL_CALIBRATION), fixed.calibration)
    held_out = min(HELD_OUT, len(sample_files(entry.evaluation)))
    link_samples(entry.evaluation, held_out, fixed.evaluation)
    (folder / "labels.json").write_text(json.dumps(entry.labels()[:held_out]))
    model = onnx.load(entry.model)
    for port, array in read_feed(sample_files(fixed.calibration)[0]).items():
        make_input_shape_fixed(model.graph, port, list(array.shape))
    onnx.save(model, fixed.model)
    return fixed


def _claimed_db(report: Path) -> float | None:
    """None for an output that is judged by its worst part, which is another figure."""
    [output] = json.loads(report.read_text())["verification"]["outputs"]
    return None if output.get("parts") else float(output["sqnr_db"])


def _candidates(
    settings: Settings, entry: Entry, table: Table
) -> Iterator[tuple[str, Path, float | None]]:
    """Each tool's name and model, with the SQNR that it claims."""
    output, report = entry.folder / "quantized.onnx", entry.folder / "report.json"
    model = onnx.load(entry.model)
    job = Job(entry.model, entry.calibration, output)
    commands = {"ONNX Runtime": peer_command("ort_rknn", job.model, job.samples, output)}
    # The toolkit folds norms by itself, and for some models that serves the peer better.
    if any(node.op_type == "BatchNormalization" for node in model.graph.node) and (
        model.opset_import[0].version >= PER_CHANNEL_OPSET
    ):
        commands["ONNX Runtime, norms not folded"] = [*commands["ONNX Runtime"], "--as-is"]
    # Samples of --eval decide nothing without a budget.
    flags = ("--target", "rknn", "--eval", str(entry.evaluation), "--json-report", str(report))
    commands["onnxq"] = Onnxq(settings.onnxq, flags).command(job)
    commands["onnxq --all-operators"] = [*commands["onnxq"], "--all-operators"]
    for tool, command in commands.items():
        if measure(command, writes=output):
            yield tool, output, _claimed_db(report) if tool.startswith("onnxq") else None
        else:
            table.failures.append(f"{tool} on {entry.folder.name}")


def _add_model(settings: Settings, name: str, entry: Entry, table: Table) -> None:
    files = sample_files(entry.evaluation)
    feeds = list(map(read_feed, files))
    wanted = inference.run_samples(inference.open_session(entry.model, 1), files, 1)
    in_float16 = sum(kernel.cycles for kernel in rockchip.simulate(entry.model, feeds[:1]).kernels)

    def add(tool: str, model: Path, claimed: float | None, calibration: Path | None = None) -> None:
        try:
            result = rockchip.simulate(model, feeds, calibration)
        except rockchip.ToolkitError as error:
            table.failures.append(f"{tool} on {name}: {error}")
            return
        types = result.conv_types()
        table.add(
            model=name,
            tool=tool,
            sqnr_db=metrics.sqnr_db(wanted, result.outputs),
            claimed_db=claimed,
            score=zoo.MODELS[name].metric.compute(entry, wanted, result.outputs),
            integer_convs=f"{types.count('INT8')} of {len(types)}",
            cycles=sum(kernel.cycles for kernel in result.kernels) / in_float16,
        )

    add("rknn-toolkit2", entry.model, None, entry.calibration)
    for candidate in _candidates(settings, entry, table):
        add(*candidate)


def run(settings: Settings, scratch: Path) -> Table:
    table = Table("In rknn-toolkit2's simulator of the RK3588, on held-out samples", COLUMNS)
    rockchip.install()
    for name in settings.available(MODELS, table):
        entry = _with_fixed_sizes(name, settings.fetch(name), scratch / name)
        _add_model(settings, name, entry, table)
    return table
