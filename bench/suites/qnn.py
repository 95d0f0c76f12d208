"""--target qnn beside ONNX Runtime's QNN recipe, on Qualcomm's HTP emulator."""

from pathlib import Path

import numpy as np
import onnx
from onnxruntime.tools.onnx_model_utils import make_input_shape_fixed

from bench import inference, metrics
from bench.entry import Entry, Feed, Sample, read_feed, sample_files
from bench.process import Command, measure
from bench.settings import Settings
from bench.table import Column, Table
from bench.tools import Job, Onnxq, peer_command

MODELS = ("example", "ocr_rec", "yolox", "minilm")
CALIBRATION, HELD_OUT, TOKENS = 32, 6, 64
COLUMNS = {
    "model": Column("Model"),
    "activations": Column("Activations"),
    "tool": Column("Tool"),
    "partitions": Column("Partitions"),
    "cpu_nodes": Column("Nodes on the CPU"),
    "sqnr_db": Column("SQNR on the HTP", "{:.1f} dB"),
    "cosine": Column("Embedding cosine", "{:.4f}"),
}


def _padded(feed: Feed) -> Feed:
    if "attention_mask" not in feed:
        return feed
    return {name: np.pad(ids, [(0, 0), (0, TOKENS - ids.shape[1])]) for name, ids in feed.items()}


def _with_fixed_sizes(entry: Entry, folder: Path) -> Entry:
    fixed = Entry(folder)
    folder.mkdir()
    files = sample_files(entry.calibration)[:CALIBRATION] + sample_files(entry.evaluation)
    fixed.write_samples(
        lambda index: Sample(_padded(read_feed(files[index]))), CALIBRATION, HELD_OUT
    )
    model = onnx.load(entry.model)
    for name, array in _padded(read_feed(files[0])).items():
        make_input_shape_fixed(model.graph, name, list(array.shape))
    onnx.save(model, fixed.model)
    return fixed


def run(settings: Settings, scratch: Path) -> Table:
    from bench.consumers import htp

    table = Table("On Qualcomm's HTP emulator, on held-out samples", COLUMNS)
    output = scratch / "quantized.onnx"
    for name in settings.available(MODELS, table):
        entry = _with_fixed_sizes(settings.fetch(name), scratch / name)
        files = sample_files(entry.evaluation)
        wanted = inference.run_samples(inference.open_session(entry.model, 1), files, 1)
        job = Job(entry.model, entry.calibration, output)
        commands: dict[tuple[str, str], Command] = {}
        for bits in ("8", "16"):
            commands[f"{bits} bits", "ONNX Runtime"] = peer_command(
                "ort_qnn", entry.model, entry.calibration, output, bits
            )
            commands[f"{bits} bits", "onnxq"] = Onnxq(
                settings.onnxq, ("--target", "qnn", "--activation-type", f"uint{bits}")
            ).command(job)
        commands["mixed", "onnxq"] = Onnxq(settings.onnxq, ("--target", "qnn")).command(job)
        for (activations, tool), command in commands.items():
            if not measure(command, writes=output):
                table.failures.append(f"{tool} on {name}, {activations}")
                continue
            # Only the peer may fall back, so that its accuracy can be compared all the same.
            session = htp.open_session(output, may_fall_back=tool != "onnxq")
            got = inference.run_samples(session, files, 1)
            partitions, cpu_nodes = htp.placement(session)
            cosine = (
                metrics.EMBEDDING_COSINE.compute(entry, wanted, got) if name == "minilm" else None
            )
            table.add(
                model=name,
                activations=activations,
                tool=tool,
                partitions=partitions,
                cpu_nodes=cpu_nodes,
                sqnr_db=metrics.sqnr_db(wanted, got),
                cosine=cosine,
            )
    return table
