"""Decoders as the real exporters write them."""

import json
from pathlib import Path

import torch
import transformers
from optimum.exporters.onnx import onnx_export_from_model
from random_decoders import save_tokenizer
from scripts import python


def export_with_optimum(model, folder):
    onnx_export_from_model(model, folder, task="text-generation-with-past", do_validation=False)
    save_tokenizer(folder)


class WithFlatCache(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask, position_ids, past):
        cache = transformers.DynamicCache()
        for layer, (key, value) in enumerate(past):
            cache.update(key, value, layer)
        result = self.model(
            input_ids=input_ids,
            attention_mask=attention_mask,
            position_ids=position_ids,
            past_key_values=cache,
        )
        return result.logits, [
            (layer.keys, layer.values) for layer in result.past_key_values.layers
        ]


def export_with_dynamo(model, folder, opset=18):
    config = model.config
    size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    layers = range(config.num_hidden_layers)
    past = [
        tuple(torch.randn(2, config.num_key_value_heads, 5, size) for _ in "kv") for _ in layers
    ]
    tokens = torch.ones(2, 3, dtype=torch.int64)
    free = torch.export.Dim.DYNAMIC
    names = [f"{layer}.{part}" for layer in layers for part in ("key", "value")]
    folder.mkdir(parents=True)
    torch.onnx.export(
        WithFlatCache(model).eval(),
        (tokens, torch.ones(2, 8, dtype=torch.int64), tokens + torch.arange(4, 7), past),
        folder / "model.onnx",
        input_names=[
            "input_ids",
            "attention_mask",
            "position_ids",
            *(f"past_key_values.{name}" for name in names),
        ],
        output_names=["logits", *(f"present.{name}" for name in names)],
        dynamic_shapes=[*[{0: free, 1: free}] * 3, [({0: free, 2: free},) * 2 for _ in layers]],
        opset_version=opset,
        dynamo=True,
        verbose=False,
    )
    config.save_pretrained(folder)
    save_tokenizer(folder)


def export_with_builder(family, folder, **settings):
    """onnxruntime-genai's builder needs transformers 5, and so a process of its own."""
    source = folder.with_name("checkpoint")
    python(
        Path(__file__).with_name("build_for_genai.py"),
        family,
        json.dumps(settings),
        source,
        folder,
        overlay="transformers5",
    )
