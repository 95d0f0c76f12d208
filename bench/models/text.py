"""A sentence embedder and a sentiment classifier."""

import random
import shutil
from collections.abc import Sequence
from typing import Any

import numpy as np

from bench.entry import Entry, Feed, Sample
from bench.models import hub, prose, reviews
from bench.models.images import Images

CALIBRATION_COUNT = 64


def _tokenize(tokenizer: Any, text: str, padded: bool, inputs: Sequence[str]) -> Feed:
    tokens = tokenizer(text, padding=padded, pad_to_multiple_of=32 if padded else None)
    return {name: np.array([tokens[name]], np.int64) for name in inputs}


def _write_texts(entry: Entry, tokenizer: Any, texts: list[str], inputs: Sequence[str]) -> None:
    def sample(index: int) -> Sample:
        # Padding brings out the mask's huge negative values, which ruin a naive range.
        return Sample(_tokenize(tokenizer, texts[index], index % 3 == 0, inputs))

    entry.write_samples(sample, CALIBRATION_COUNT, len(texts) - CALIBRATION_COUNT)


def build_minilm(entry: Entry, _: Images) -> None:
    import huggingface_hub
    import transformers

    repository = "Xenova/all-MiniLM-L6-v2"
    with hub.downloading(repository):
        shutil.copyfile(huggingface_hub.hf_hub_download(repository, "onnx/model.onnx"), entry.model)
        tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    generator = random.Random(0)
    count_per_kind = (CALIBRATION_COUNT + 200) // 2
    texts = reviews.generate(count_per_kind) + generator.sample(prose.sentences(), count_per_kind)
    generator.shuffle(texts)
    _write_texts(entry, tokenizer, texts, ["input_ids", "attention_mask", "token_type_ids"])


def build_sst2(entry: Entry, _: Images) -> None:
    import transformers

    repository = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    with hub.downloading(repository):
        tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            repository, attn_implementation="eager"
        )
    inputs = ["input_ids", "attention_mask"]
    _write_texts(entry, tokenizer, reviews.generate(CALIBRATION_COUNT + 400), inputs)
    # Traced without padding, the model could drop its mask as having no effect.
    example = _tokenize(tokenizer, "short", padded=True, inputs=inputs)
    hub.export_classifier(model, example, {0: "batch", 1: "tokens"}, entry.model)
