"""Small Hugging Face models with random weights, saved by transformers and exported by optimum."""

from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from made_up import sentences
from optimum.exporters.onnx import main_export

WIDTH = 64


def export(source: Path, output: Path, task: str) -> Path:
    main_export(str(source), output, task=task, do_validation=False)
    return output


def _save(folder: Path, model_type: Any, config: Any, *others: Any) -> Path:
    torch.manual_seed(0)
    for part in [model_type(config), *others]:
        part.save_pretrained(folder)
    return folder


def save_bert(
    folder: Path, model_type: Any = transformers.BertModel, width: int = WIDTH, **settings: Any
) -> Path:
    words = sorted({word for text in sentences(60) for word in text.lower().strip(".").split()})
    folder.mkdir(parents=True)
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    (folder / "vocab.txt").write_text("\n".join(vocabulary) + "\n")
    config = transformers.BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=width,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=2 * width,
        max_position_embeddings=128,
        initializer_range=0.8 / width**0.5,
        **settings,
    )
    tokenizer = transformers.BertTokenizerFast(str(folder / "vocab.txt"), model_max_length=128)
    return _save(folder, model_type, config, tokenizer)


def _byte_pairs(folder: Path) -> dict[str, str]:
    """Trains a vocabulary, and returns its files as a tokenizer's arguments."""
    folder.mkdir(parents=True)
    trained = tokenizers.ByteLevelBPETokenizer()
    trained.train_from_iterator(sentences(60), vocab_size=320, show_progress=False)
    return dict(zip(["vocab_file", "merges_file"], trained.save_model(str(folder)), strict=True))


def save_decoder(folder: Path, family: str) -> Path:
    tokenizer = transformers.GPT2TokenizerFast(**_byte_pairs(folder))
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(tokenizer),
        hidden_size=WIDTH,
        intermediate_size=2 * WIDTH,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=128,
        initializer_range=0.1,
        tie_word_embeddings=True,
        bos_token_id=tokenizer.eos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    return _save(folder, transformers.AutoModelForCausalLM.from_config, config, tokenizer)


def save_whisper(folder: Path) -> Path:
    """Like the English-only models, it has no tokens for languages."""
    marks = ["<|startoftranscript|>", "<|startofprev|>", "<|notimestamps|>"]
    slow = transformers.WhisperTokenizer(**_byte_pairs(folder))
    slow.add_special_tokens({"additional_special_tokens": marks})
    slow.save_pretrained(folder)
    tokenizer = transformers.WhisperTokenizerFast.from_pretrained(folder)
    start, _, no_timestamps = tokenizer.convert_tokens_to_ids(marks)
    ends = dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], tokenizer.eos_token_id)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 2 * WIDTH}
    config = transformers.WhisperConfig(
        vocab_size=len(tokenizer),
        d_model=WIDTH,
        max_target_positions=96,
        init_std=0.1,
        decoder_start_token_id=start,
        begin_suppress_tokens=None,
        **ends,
        **{f"{part}_{key}": n for part in ("encoder", "decoder") for key, n in sizes.items()},
    )
    generation = transformers.GenerationConfig(
        decoder_start_token_id=start,
        no_timestamps_token_id=no_timestamps,
        is_multilingual=False,
        max_length=16,
        **ends,
    )
    processor = transformers.WhisperProcessor(transformers.WhisperFeatureExtractor(), tokenizer)
    model_type = transformers.WhisperForConditionalGeneration
    return _save(folder, model_type, config, processor, generation)
