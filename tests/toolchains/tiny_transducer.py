"""A small transducer with the interface and the metadata of icefall's exports.

icefall is in no package, so the modules are written here. It exports with `torch.onnx.export` too.
"""

from pathlib import Path

import onnx
import torch
from torch import nn

WIDTH, TOKENS, CONTEXT, BANDS, CHUNK = 64, 24, 2, 80, 8
PARTS = ["encoder", "decoder", "joiner"]


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.subsample = nn.Conv1d(BANDS, WIDTH, 4, stride=4)
        self.mix = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.SiLU(), nn.Linear(2 * WIDTH, WIDTH)
        )

    def frames(self, x):
        centred = x - x.mean(2, keepdim=True)
        return 4 * self.mix(self.subsample(centred.transpose(1, 2)).transpose(1, 2))

    def forward(self, x, x_lens):
        return self.frames(x), x_lens // 4


class StreamingEncoder(Encoder):
    def __init__(self):
        super().__init__()
        self.memory = nn.LSTM(WIDTH, WIDTH)

    def forward(self, x, h, c):
        frames = self.frames(x)
        remembered, (h, c) = self.memory(frames.transpose(0, 1), (h, c))
        return frames + remembered.transpose(0, 1), h, c


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(TOKENS, WIDTH)
        self.context = nn.Conv1d(WIDTH, WIDTH, CONTEXT, groups=WIDTH // 4)
        self.project = nn.Linear(WIDTH, WIDTH)

    def forward(self, y):
        rows = self.table(y.clamp(min=0)) * (y >= 0).unsqueeze(-1)
        return self.project(self.context(rows.transpose(1, 2)).relu().squeeze(2))


class Joiner(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(WIDTH, TOKENS)

    def forward(self, encoder_out, decoder_out):
        return self.score(torch.tanh(encoder_out + decoder_out))


def _export(module, path, inputs, outputs, **metadata):
    """`inputs` have an example and their free axes, and `outputs` their free axes."""
    free = {name: axes for name, (_, axes) in inputs.items()} | outputs
    torch.onnx.export(
        module.eval(),
        tuple(example for example, _ in inputs.values()),
        path,
        input_names=list(inputs),
        output_names=list(outputs),
        dynamic_axes=free,
        opset_version=13,
        dynamo=False,
    )
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)


def save_transducer(folder: Path, ending: str = "", streams: bool = False) -> Path:
    folder.mkdir()
    torch.manual_seed(0)
    encoder, decoder, joiner = (folder / f"{part}{ending}.onnx" for part in PARTS)
    batch, frames = {0: "N"}, {0: "N", 1: "T"}
    if streams:
        state = torch.zeros(1, 1, WIDTH), {1: "N"}
        _export(
            StreamingEncoder(),
            encoder,
            {"x": (torch.zeros(1, CHUNK + 1, BANDS), batch), "state0": state, "state1": state},
            {"encoder_out": batch, "new_state0": state[1], "new_state1": state[1]},
            model_type="lstm",
            T=CHUNK + 1,
            decode_chunk_len=CHUNK,
            num_encoder_layers=1,
            d_model=WIDTH,
            rnn_hidden_size=WIDTH,
        )
    else:
        inputs = {"x": (torch.zeros(1, 40, BANDS), frames), "x_lens": (torch.tensor([40]), batch)}
        outputs = {"encoder_out": frames, "encoder_out_lens": batch}
        _export(Encoder(), encoder, inputs, outputs, model_type="zipformer2")
    tokens = {"y": (torch.zeros(1, CONTEXT, dtype=torch.int64), batch)}
    sizes = {"context_size": CONTEXT, "vocab_size": TOKENS}
    _export(Decoder(), decoder, tokens, {"decoder_out": batch}, **sizes)
    rows = {name: (torch.zeros(1, WIDTH), batch) for name in ["encoder_out", "decoder_out"]}
    _export(Joiner(), joiner, rows, {"logit": batch}, joiner_dim=WIDTH)
    symbols = ["<blk>", *(chr(ord("a") + i) for i in range(TOKENS - 1))]
    (folder / "tokens.txt").write_text("".join(f"{s} {i}\n" for i, s in enumerate(symbols)))
    return folder
