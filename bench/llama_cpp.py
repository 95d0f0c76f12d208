"""llama.cpp's quantizer on a Llama or GPT-2 model, with an importance matrix from the text.

Its weights are read back into the PyTorch model, so that it is scored as the others are. That
leaves out the small error of llama.cpp's own 8-bit activations.
"""

import json
import subprocess
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from bench.entry import Array

ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "gpt2": gguf.MODEL_ARCH.GPT2}


def _gguf_names(model: Any) -> dict[str, str]:
    config = model.config
    names = gguf.get_tensor_name_map(ARCHITECTURES[config.model_type], config.num_hidden_layers)
    return {
        name: names.get_name(name, try_suffixes=[".weight", ".bias"])
        for name, _ in model.named_parameters()
    }


def _reordered(name: str, weight: Array, config: Any, undo: bool = False) -> Array:
    """A weight of transformers in llama.cpp's order, or with `undo` the other way."""
    if name.endswith(("c_attn.weight", "c_proj.weight", "c_fc.weight")):
        return np.ascontiguousarray(weight.T)  # GPT-2 has a row for each input.
    if not name.endswith(("q_proj.weight", "k_proj.weight")):
        return weight
    # llama.cpp rotates neighbouring channels, and transformers those half a head apart.
    halves = (config.head_dim // 2, 2) if undo else (2, config.head_dim // 2)
    return weight.reshape(-1, *halves, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def write_float(model: Any, tokenizer_file: Path, path: Path) -> None:
    config, bpe = model.config, json.loads(tokenizer_file.read_text())["model"]
    writer = gguf.GGUFWriter(path, config.model_type)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    if config.model_type == "gpt2":
        writer.add_feed_forward_length(4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
        writer.add_tokenizer_pre("gpt-2")
    else:
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_rope_freq_base(config.rope_theta)
        writer.add_tokenizer_pre("smollm")
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(sorted(bpe["vocab"], key=bpe["vocab"].get))
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in bpe["merges"]]
    )
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)
    for name, own in _gguf_names(model).items():
        writer.add_tensor(own, _reordered(name, model.get_parameter(name).detach().numpy(), config))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def measure_importance(source: Path, text: Path, tokens: int) -> Path:
    matrix = source.with_name("importance.gguf")
    command = [
        "llama-imatrix",
        "-m",
        source,
        "-f",
        text,
        "-o",
        matrix,
        "-c",
        str(tokens),
        "--no-ppl",
    ]
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return matrix


def load_weights(model: Any, path: Path) -> None:
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    for name, own in _gguf_names(model).items():
        target = model.get_parameter(name).detach().numpy()
        values = gguf.dequantize(stored[own].data, stored[own].tensor_type)
        np.copyto(target, _reordered(name, values, model.config, undo=True))
