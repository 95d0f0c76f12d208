"""Tiny random encoders of several families, as PyTorch's two exporters write them."""

import numpy as np
import timm
import torch
import transformers

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT = SIZES | {"vocab_size": 64, "intermediate_size": 64, "pad_token_id": 0}
IMAGE = SIZES | {"image_size": 16, "patch_size": 4, "intermediate_size": 64}
FAMILIES = {
    "bert": TEXT,
    "distilbert": TEXT | {"hidden_dim": 64},
    "mpnet": TEXT,  # It adds a bias for each distance between tokens.
    "modernbert": TEXT | {"local_attention": 4, "reference_compile": False},
    "t5": TEXT | {"d_kv": 16, "d_ff": 64},
    "vit": IMAGE,
    "clip_vision_model": IMAGE,
    "timm": {},
}


class FirstOutput(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, *inputs):
        result = self.model(*inputs)
        return result if isinstance(result, torch.Tensor) else result[0]


def random_encoder(family, attention):
    torch.manual_seed(0)
    if family == "timm":
        model = timm.models.VisionTransformer(16, 4, embed_dim=32, depth=2, num_heads=2)
    else:
        config = transformers.AutoConfig.for_model(family, **FAMILIES[family])
        config._attn_implementation = attention
        make = transformers.T5EncoderModel if family == "t5" else transformers.AutoModel.from_config
        model = make(config)
    with torch.no_grad():
        # Even attention, gains of one and biases of zero would hide mistakes.
        for parameter in model.parameters():
            parameter += 0.15 * torch.randn_like(parameter)
    return FirstOutput(model).eval()


def feed_for(family, batch=3, length=13):
    rng = np.random.default_rng(batch)
    if "vocab_size" not in FAMILIES[family]:
        return {"pixel_values": rng.normal(size=(batch, 3, 16, 16)).astype(np.float32)}
    mask = np.ones((batch, length), np.int64)
    mask[-1, -2:] = 0
    return {"input_ids": rng.integers(3, 64, mask.shape), "attention_mask": mask}


def export_encoder(family, attention, exporter, opset, path):
    feed = feed_for(family, 2, 6)
    axes = [0, 1] if "input_ids" in feed else [0]
    free = (
        {"dynamic_shapes": [(dict.fromkeys(axes, torch.export.Dim.DYNAMIC),) * len(feed)]}
        if exporter == "dynamo"
        else {"dynamic_axes": {name: {axis: f"size{axis}" for axis in axes} for name in feed}}
    )
    torch.onnx.export(
        random_encoder(family, attention),
        tuple(map(torch.from_numpy, feed.values())),
        path,
        input_names=list(feed),
        output_names=["features"],
        opset_version=opset,
        dynamo=exporter == "dynamo",
        external_data=False,
        verbose=False,
        **free,
    )
    return path
