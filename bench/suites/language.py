"""Language models from a folder and plain text, beside other quantizers."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from bench import decoding, genai, inference
from bench.entry import Array, Feed
from bench.models import language
from bench.process import Command, measure
from bench.settings import Settings
from bench.table import Column, Table
from bench.tools import peer_command

FOUR_BITS = "--weight-type int4"
# Each model's options for onnxq. The peers take only the models that are decoders alone.
MODELS = {
    "smollm2": ["", "--weights-only"],
    "gpt2": ["", FOUR_BITS, "--max-size 120"],
    "flan-t5-small": ["", f"--weights-only {FOUR_BITS}"],
}
# For `--bundle genai`: the options, and whether text is given.
BUNDLES = {"smollm2": [("", True), (FOUR_BITS, True), (FOUR_BITS, False), ("--max-size 120", True)]}
MERGED_DECODER = "decoder_model_merged.onnx"
CALIBRATION, HELD_OUT, TOKENS = 20, 8, 128
COLUMNS = {
    "model": Column("Model"),
    "tool": Column("Tool"),
    "loader": Column("Run by"),
    "kl": Column("KL from float", "{:.4f}"),
    "megabytes": Column("Size", "{:.0f} MB"),
    "prefill_over_float": Column("Prefill over float", "{:.2f}x"),
    "decoding_over_float": Column("Decoding over float", "{:.2f}x"),
    "tool_seconds": Column("Tool time", "{:.0f} s"),
    "tool_peak_megabytes": Column("Tool memory", "{:.0f} MB"),
}


def _logits(model: Any, rows: Array) -> Array:
    import torch

    with torch.no_grad():
        return np.concatenate(
            [
                model(input_ids=row, attention_mask=torch.ones_like(row)).logits[0].numpy()
                for row in torch.from_numpy(rows[:, None])
            ]
        )


def _encoder_context(folder: Path, row: Array) -> Feed:
    encoder = inference.open_session(folder / "encoder_model.onnx", inference.core_count())
    mask = np.ones_like(row)
    states = encoder.run(None, {"input_ids": row, "attention_mask": mask})[0]
    return {"encoder_hidden_states": states, "encoder_attention_mask": mask}


def _folder_logits(folder: Path, rows: Array) -> Array:
    """An encoder-decoder reads each passage, and is led through the start of it again."""
    if (folder / "model.onnx").exists():
        from optimum import onnxruntime as optimum

        return _logits(optimum.ORTModelForCausalLM.from_pretrained(folder), rows)
    # optimum gives flan-t5-small an empty cache of the wrong width, even in float.
    decoder = inference.open_session(folder / MERGED_DECODER, inference.core_count())
    results = []
    for row in rows[:, None]:
        tokens = np.pad(row[:, :48], [(0, 0), (1, 0)])
        feed = decoding.first_inputs(decoder, tokens, _encoder_context(folder, row))
        results.append(decoder.run(["logits"], feed)[0][0])
    return np.concatenate(results)


def _speedups(source: Path, output: Path, row: Array) -> dict[str, float]:
    """An encoder-decoder's prefill is its encoder."""
    if (source / "model.onnx").exists():
        reader = writer = "model.onnx"
        tokens, context = row, {}
    else:
        reader, writer = "encoder_model.onnx", MERGED_DECODER
        tokens, context = row[:, :16], _encoder_context(source, row)
    return {
        "prefill_over_float": decoding.prefill_speedup(source / reader, output / reader, row),
        "decoding_over_float": decoding.step_speedup(
            source / writer, output / writer, tokens, context
        ),
    }


def _add_llama_cpp(
    name: str, source: Path, text: Path, rows: Array, wanted: Array, table: Table
) -> None:
    import transformers

    from bench import llama_cpp

    repository, _ = language.EXPORTS[name]
    model = transformers.AutoModelForCausalLM.from_pretrained(repository, dtype="float32")
    whole, small = text.with_name("float.gguf"), text.with_name("small.gguf")
    llama_cpp.write_float(model, source / "tokenizer.json", whole)
    matrix = llama_cpp.measure_importance(whole, text, TOKENS)
    for kind in ("Q8_0", "Q4_K_M", "Q4_1"):
        if not measure(["llama-quantize", "--imatrix", matrix, whole, small, kind], writes=small):
            table.failures.append(f"llama.cpp {kind} on {name}")
            continue
        llama_cpp.load_weights(model, small)
        divergence = decoding.mean_divergence(wanted, _logits(model, rows))
        table.add(
            model=name,
            tool=f"llama.cpp {kind}",
            kl=divergence,
            megabytes=small.stat().st_size / 1e6,
        )


def _add_bundles(
    name: str, ours: Command, text: Path, rows: Array, wanted: Array, cache: Path, table: Table
) -> None:
    """Speeds are over the float model that onnxruntime-genai's builder makes."""
    repository, _ = language.EXPORTS[name]
    built, output = cache / f"{name}-genai", text.with_name("bundle")
    if not built.exists() and not measure(genai.builder_command(repository, "fp32", built, cache)):
        table.failures.append(f"onnxruntime-genai's builder on {name}")
        return
    reference = genai.load(built)
    commands = {"Its builder, int4": genai.builder_command(repository, "int4", output, cache)}
    for options, has_text in BUNDLES[name]:
        tool = f"onnxq --bundle genai {options}".strip() + ("" if has_text else ", without text")
        flags: Command = ["-c", text] if has_text else []
        commands[tool] = [*ours, *flags, "-o", output, "--bundle", "genai", *options.split()]
    for tool, command in commands.items():
        shutil.rmtree(output, ignore_errors=True)
        if not (cost := measure(command)):
            table.failures.append(f"{tool} on {name}")
            continue
        model = genai.load(output)
        table.add(
            model=name,
            tool=tool,
            loader="onnxruntime-genai",
            kl=decoding.mean_divergence(wanted, genai.logits(model, rows)),
            megabytes=decoding.megabytes(output),
            **genai.speedups(reference, model, rows),
            tool_seconds=cost.seconds,
            tool_peak_megabytes=cost.peak_megabytes,
        )


def run(settings: Settings, scratch: Path) -> Table:
    import transformers

    table = Table("Language models, on held-out text", COLUMNS)
    passages = language.passages(CALIBRATION + HELD_OUT)
    text, output = scratch / "text.txt", scratch / "quantized"
    text.write_text("\n".join(passages[:CALIBRATION]))
    for name, source in settings.exported(MODELS, table):
        has_peers = (source / "model.onnx").exists()
        tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        rows = np.array([ids[:TOKENS] for ids in tokenizer(passages[CALIBRATION:]).input_ids])
        wanted = _folder_logits(source, rows)
        table.add(model=name, tool="float", megabytes=decoding.megabytes(source))
        ours: Command = [settings.onnxq, "quantize", source, "--max-tokens", str(TOKENS)]
        commands: dict[str, Command] = {
            f"onnxq {options}".strip(): [*ours, "-c", text, "-o", output, *options.split()]
            for options in MODELS[name]
        }
        for bits in (8, 4) if has_peers else ():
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
                loader="ONNX Runtime",
                kl=decoding.mean_divergence(wanted, _folder_logits(output, rows)),
                megabytes=decoding.megabytes(output),
                **_speedups(source, output, rows[:1]),
                tool_seconds=cost.seconds,
                tool_peak_megabytes=cost.peak_megabytes,
            )
        if name in BUNDLES:
            _add_bundles(name, ours, text, rows, wanted, settings.cache, table)
        if has_peers:
            _add_llama_cpp(name, source, text, rows, wanted, table)
    return table
