"""Language models from a folder and plain text, beside ONNX Runtime's quantizer and llama.cpp."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from bench import decoding
from bench.entry import Array
from bench.models import language
from bench.process import Command, measure
from bench.settings import Settings
from bench.table import Column, Table
from bench.tools import peer_command

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
FOUR_BITS = "--weights-only --weight-type int4"
# Each model's repository and task, onnxq's options, and the widths for ONNX Runtime's quantizer.
MODELS = {
    "smollm2": (
        SMOLLM2,
        "text-generation-with-past",
        ["", FOUR_BITS, "--max-size 120"],
        [8, 4],
    ),
    "gpt2": ("openai-community/gpt2", "text-generation-with-past", ["", FOUR_BITS], [4]),
    "flan-t5-small": (
        "google/flan-t5-small",
        "text2text-generation-with-past",
        ["", FOUR_BITS],
        [],
    ),
}
CALIBRATION, HELD_OUT, TOKENS = 20, 8, 128
COLUMNS = {
    "model": Column("Model"),
    "tool": Column("Tool"),
    "kl": Column("KL from float", "{:.4f}"),
    "megabytes": Column("Size", "{:.0f} MB"),
    "decoding_over_float": Column("Decoding over float", "{:.2f}x"),
    "tool_seconds": Column("Tool time", "{:.0f} s"),
    "tool_peak_megabytes": Column("Tool memory", "{:.0f} MB"),
}


def _logits(model: Any, rows: Array) -> Array:
    """An encoder-decoder reads each passage, and is led through the start of it again."""
    import torch

    results = []
    for row in torch.from_numpy(rows[:, None]):
        inputs = {"input_ids": row, "attention_mask": torch.ones_like(row)}
        if model.config.is_encoder_decoder:
            inputs["decoder_input_ids"] = torch.nn.functional.pad(row[:, :48], (1, 0))
        with torch.no_grad():
            results.append(model(**inputs).logits[0].numpy())
    return np.concatenate(results)


def _load(folder: Path) -> Any:
    from optimum import onnxruntime as optimum

    is_causal = (folder / "model.onnx").exists()
    return (
        optimum.ORTModelForCausalLM if is_causal else optimum.ORTModelForSeq2SeqLM
    ).from_pretrained(folder)


def _decoding_speedup(source: Path, output: Path, row: Array) -> float:
    if (source / "model.onnx").exists():
        return decoding.step_speedup(source / "model.onnx", output / "model.onnx", row, {})
    states = np.ones((1, TOKENS, _load(source).config.d_model), np.float32) / 10
    context = {"encoder_hidden_states": states, "encoder_attention_mask": np.ones_like(row)}
    name = "decoder_model_merged.onnx"
    return decoding.step_speedup(source / name, output / name, row[:, :16], context)


def _add_llama_cpp(source: Path, text: Path, rows: Array, wanted: Array, table: Table) -> None:
    import transformers

    from bench import llama_cpp

    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype="float32")
    whole, small = text.with_name("float.gguf"), text.with_name("small.gguf")
    llama_cpp.write_float(model, source / "tokenizer.json", whole)
    matrix = llama_cpp.measure_importance(whole, text, TOKENS)
    for kind in ("Q8_0", "Q4_K_M", "Q4_1"):
        if not measure(["llama-quantize", "--imatrix", matrix, whole, small, kind], writes=small):
            table.failures.append(f"llama.cpp {kind}")
            continue
        llama_cpp.load_weights(model, small)
        divergence = decoding.mean_divergence(wanted, _logits(model, rows))
        table.add(
            model="smollm2",
            tool=f"llama.cpp {kind}",
            kl=divergence,
            megabytes=small.stat().st_size / 1e6,
        )


def run(settings: Settings, scratch: Path) -> Table:
    import transformers

    table = Table("Language models, loaded by optimum, on held-out text", COLUMNS)
    passages = language.passages(CALIBRATION + HELD_OUT)
    text, output = scratch / "text.txt", scratch / "quantized"
    text.write_text("\n".join(passages[:CALIBRATION]))
    for name, (repository, task, variants, widths) in MODELS.items():
        source = language.export(repository, settings.cache / name, "--task", task)
        tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        rows = np.array([ids[:TOKENS] for ids in tokenizer(passages[CALIBRATION:]).input_ids])
        wanted = _logits(_load(source), rows)
        table.add(model=name, tool="float", megabytes=decoding.megabytes(source))
        ours: Command = [
            settings.onnxq,
            "quantize",
            source,
            "-c",
            text,
            "-o",
            output,
            "--max-tokens",
            str(TOKENS),
        ]
        commands: dict[str, Command] = {
            f"onnxq {options}".strip(): [*ours, *options.split()] for options in variants
        }
        for bits in widths:
            commands[f"ONNX Runtime, {bits} bits"] = peer_command(
                "ort_blocks", source / "model.onnx", output / "model.onnx", str(bits)
            )
        for tool, command in commands.items():
            shutil.rmtree(output, ignore_errors=True)
            if not tool.startswith("onnxq"):
                shutil.copytree(source, output, ignore=shutil.ignore_patterns("*.onnx*"))
            if not (cost := measure(command)):
                table.failures.append(f"{tool} on {name}")
                continue
            table.add(
                model=name,
                tool=tool,
                kl=decoding.mean_divergence(wanted, _logits(_load(output), rows)),
                megabytes=decoding.megabytes(output),
                decoding_over_float=_decoding_speedup(source, output, rows[:1]),
                tool_seconds=cost.seconds,
                tool_peak_megabytes=cost.peak_megabytes,
            )
        if repository == SMOLLM2:
            _add_llama_cpp(source, text, rows, wanted, table)
    return table
