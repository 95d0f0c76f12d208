"""--target qnn beside ONNX Runtime's QNN recipe, on Qualcomm's HTP emulator."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.tools.onnx_model_utils import make_input_shape_fixed

from bench import inference, metrics, zoo
from bench.entry import Entry, Feed, Sample, read_feed, sample_files
from bench.process import Command, measure
from bench.settings import Settings
from bench.table import Cell, Column, Table
from bench.tools import Job, Onnxq, peer_command

CALIBRATION, TOKENS = 32, 64
# The emulator takes seconds for a sample, so it runs only this many, and the pairs are simulated on
# all. Most of a recognizer's error is in a few frames near a tie, which a few lines hit by chance.
SAMPLES_ON_HTP = {"example": 6, "ocr_rec": 32, "yolox": 6, "minilm": 6}
COLUMNS = {
    "model": Column("Model"),
    "activations": Column("Activations"),
    "tool": Column("Tool"),
    "partitions": Column("Partitions"),
    "cpu_nodes": Column("Nodes on the CPU"),
    "sqnr_db": Column("SQNR on the HTP", "{:.1f} dB"),
    "logit_db": Column("Of logits", "{:.1f} dB"),
    "same_lines": Column("Lines as in float", "{:.3f}"),
    "score": Column("Score", "{:.3f}"),
    "simulated_sqnr_db": Column("SQNR, simulated on all", "{:.1f} dB"),
    "simulated_logit_db": Column("Of logits", "{:.1f} dB"),
    "simulated_same_lines": Column("Lines as in float", "{:.3f}"),
    "simulated_score": Column("Score", "{:.3f}"),
}


def _padded(feed: Feed) -> Feed:
    if "attention_mask" not in feed:
        return feed
    return {name: np.pad(ids, [(0, 0), (0, TOKENS - ids.shape[1])]) for name, ids in feed.items()}


def _with_fixed_sizes(entry: Entry, folder: Path, held_out: int | None = None) -> Entry:
    fixed = Entry(folder)
    folder.mkdir()
    files = (
        sample_files(entry.calibration)[:CALIBRATION] + sample_files(entry.evaluation)[:held_out]
    )
    fixed.write_samples(
        lambda index: Sample(_padded(read_feed(files[index]))),
        CALIBRATION,
        len(files) - CALIBRATION,
    )
    (folder / "labels.json").write_text(json.dumps(entry.labels()[:held_out]))
    for alphabet in entry.folder.glob("keys.txt"):
        shutil.copy(alphabet, folder)
    model = onnx.load(entry.model)
    for name, array in _padded(read_feed(files[0])).items():
        make_input_shape_fixed(model.graph, name, list(array.shape))
    onnx.save(model, fixed.model)
    return fixed


def _commands(settings: Settings, job: Job) -> dict[tuple[str, str], Command]:
    commands: dict[tuple[str, str], Command] = {}
    for bits in ("8", "16"):
        commands[f"{bits} bits", "ONNX Runtime"] = peer_command(
            "ort_qnn", job.model, job.samples, job.output, bits
        )
        commands[f"{bits} bits", "onnxq"] = Onnxq(
            settings.onnxq, ("--target", "qnn", "--activation-type", f"uint{bits}")
        ).command(job)
    commands["mixed", "onnxq"] = Onnxq(settings.onnxq, ("--target", "qnn")).command(job)
    return commands


def _open_simulation(model: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = inference.ERRORS_ONLY
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _figures(
    name: str, entry: Entry, wanted: metrics.Outputs, session: onnxruntime.InferenceSession
) -> dict[str, Cell]:
    got = inference.run_samples(session, sample_files(entry.evaluation), 1)
    wanted = wanted[: len(got)]
    reads_lines = zoo.MODELS[name].metric is metrics.EXACT_LINES
    return {
        "sqnr_db": metrics.sqnr_db(wanted, got),
        "logit_db": metrics.logit_sqnr_db(wanted, got) if reads_lines else None,
        "same_lines": metrics.same_lines(wanted, got) if reads_lines else None,
        "score": zoo.MODELS[name].metric.compute(entry, wanted, got),
    }


def run(settings: Settings, scratch: Path) -> Table:
    from bench.consumers import htp

    table = Table("On Qualcomm's HTP emulator, on held-out samples", COLUMNS)
    output = scratch / "quantized.onnx"
    for name in settings.available(SAMPLES_ON_HTP, table):
        whole = _with_fixed_sizes(settings.fetch(name), scratch / name)
        part = _with_fixed_sizes(whole, scratch / f"{name}-part", SAMPLES_ON_HTP[name])
        files = sample_files(whole.evaluation)
        wanted = inference.run_samples(inference.open_session(whole.model, 1), files, 1)
        commands = _commands(settings, Job(whole.model, whole.calibration, output))
        for (activations, tool), command in commands.items():
            if not measure(command, writes=output):
                table.failures.append(f"{tool} on {name}, {activations}")
                continue
            # Only the peer may fall back, so that its accuracy can be compared all the same.
            session = htp.open_session(output, may_fall_back=tool != "onnxq")
            partitions, cpu_nodes = htp.placement(session)
            simulated = _figures(name, whole, wanted, _open_simulation(output))
            table.add(
                model=name,
                activations=activations,
                tool=tool,
                partitions=partitions,
                cpu_nodes=cpu_nodes,
                **_figures(name, part, wanted, session),
                **{f"simulated_{key}": cell for key, cell in simulated.items()},
            )
    return table
