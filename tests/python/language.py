"""Tiny language models, tokenizers and folders, laid out as optimum exports them."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from command import onnxq
from models import Sample, parse

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "<user>", "<assistant>", "<end>"]
WORDS = [*SPECIAL, "#", "café", "\uff21", "\U0001f600", *(f"w{i}" for i in range(21))]
TEMPLATE = """{% for message in messages %}
  {% if message.role == 'tool' %}{{ raise_exception('tools are not known here') }}{% endif %}
<{{ message.role }}> {% generation %}{{ message.content }}{% endgeneration %} {{ eos_token }}
{% endfor %}"""
CACHE = "past_key_values.0.key"
SELF, CROSS = "0.decoder.key", "0.encoder.key"


def ids(text: str) -> list[int]:
    return [WORDS.index(word) for word in text.split()]


def passages(count: int = 8) -> list[str]:
    rng = np.random.default_rng(0)
    return [" ".join(f"w{i}" for i in rng.integers(0, 21, 6 + n % 5)) for n in range(count)]


def write_text(path: Path, count: int = 8) -> Path:
    path.write_text("\n".join(passages(count)) + "\n")
    return path


def save_tokenizer(folder: Path, frames: bool = False) -> None:
    """With `frames`, it adds [CLS] and [SEP] as BERT's does. It is saved while padding."""

    def piece(name: str, kind: int) -> dict:
        return {"SpecialToken" if name in SPECIAL else "Sequence": {"id": name, "type_id": kind}}

    single = [piece("[CLS]", 0), piece("A", 0), piece("[SEP]", 0)]
    framing = {
        "type": "TemplateProcessing",
        "single": single,
        "pair": [*single, piece("B", 1), piece("[SEP]", 1)],
        "special_tokens": {n: {"id": n, "ids": ids(n), "tokens": [n]} for n in ("[CLS]", "[SEP]")},
    }
    padding = {"strategy": {"Fixed": 40}, "direction": "Right", "pad_token": "[PAD]"}
    definition = {
        "version": "1.0",
        "padding": {**padding, "pad_id": 0, "pad_type_id": 0},
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "post_processor": framing if frames else None,
        "model": {
            "type": "WordLevel",
            "vocab": {word: index for index, word in enumerate(WORDS)},
            "unk_token": "[UNK]",
        },
    }
    settings = {"chat_template": TEMPLATE, "eos_token": {"content": "<end>"}, "pad_token": "<end>"}
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def weights(**shapes: tuple[int, int]) -> dict[str, np.ndarray]:
    """The same for a name in every part of a model."""
    return {
        name: np.random.default_rng(list(name.encode())).normal(0, 0.25, shape)
        for name, shape in shapes.items()
    }


def decoder() -> onnx.ModelProto:
    """It cannot run unless the mask covers both the cache and the new tokens."""
    return parse(
        f"""(int64[b,n] input_ids, int64[b,t] attention_mask, int64[b,n] position_ids,
             float[b,p,32] "{CACHE}") => (logits, "present.0.key") {{
            words = Gather(table[32,32], input_ids)
            places = Gather(order[64,32], position_ids)
            x = Add(words, places)
            key = MatMul(x, wk[32,32])
            "present.0.key" = Concat<axis=1>("{CACHE}", key)
            flags = Cast<to=1>(attention_mask)
            row = Unsqueeze(flags, one)
            seen = MatMul(row, "present.0.key")
            h = Add(x, seen)
            logits = MatMul(h, head[32,32])
        }}""",
        one=[1],
    )


def encoder(length: str = "n") -> onnx.ModelProto:
    shape = f"int64[b,{length}]"
    return parse(
        f"""({shape} input_ids, {shape} attention_mask, {shape} token_type_ids)
                => (last_hidden_state) {{
            words = Gather(table[32,32], input_ids)
            kinds = Gather(kind[2,32], token_type_ids)
            x = Add(words, kinds)
            last_hidden_state = MatMul(x, w[32,32])
        }}"""
    )


def _branch(cached: bool, crosses: bool, tag: str = "") -> tuple[str, list[str]]:
    """The nodes of a causal decoder, which sums the keys so far, and the names of its outputs."""
    keys = f'"past_key_values.{SELF}", key@' if cached else "key@"
    memory = f'Identity("past_key_values.{CROSS}")' if cached else "MatMul(states, wc)"
    cross = f"""cross@ = {memory.replace("states", "encoder_hidden_states")}
        summary@ = ReduceMean<axes=[1]>(cross@)
        x@ = Add(words@, summary@)"""
    nodes = f"""words@ = Gather(table, input_ids)
        {cross if crosses else "x@ = Identity(words@)"}
        key@ = MatMul(x@, wk)
        self@ = Concat<axis=1>({keys})
        seen@ = {"ReduceSum(self@, one)" if cached else "CumSum(self@, axis)"}
        bent@ = Sin(seen@)
        logits@ = MatMul(bent@, head)"""
    names = ["logits@", "self@", "cross@"][: 3 if crosses else 2]
    return nodes.replace("@", tag), [name.replace("@", tag) for name in names]


def split_decoders(crosses: bool = True) -> dict[str, onnx.ModelProto]:
    """The first-step, cached and merged forms of one decoder; with `crosses`, for an encoder."""
    kinds = [SELF, CROSS] if crosses else [SELF]
    states = ", float[b,e,32] encoder_hidden_states" if crosses else ""
    caches = "".join(f', float[b,p{i},32] "past_key_values.{k}"' for i, k in enumerate(kinds))
    outputs = ["logits", *(f'"present.{kind}"' for kind in kinds)]
    shared = weights(table=(32, 32), wk=(32, 32), wc=(32, 32), head=(32, 32))

    def build(inputs: str, nodes: str, made: list[str]) -> onnx.ModelProto:
        named = "\n".join(f"{a} = Identity({b})" for a, b in zip(outputs, made, strict=False))
        declared = ", ".join(f"float[b,?,32] {name}" for name in outputs[: len(made)])
        text = f"(int64[b,n] input_ids{inputs}) => ({declared}) {{ {nodes}\n{named} }}"
        return parse(text, one=[1], axis=1, **shared)

    first, cached = _branch(False, crosses, "_a"), _branch(True, crosses, "_b")
    picked = [f"picked{i}" for i in range(len(outputs))]
    then, otherwise = (
        f"g{i} () => ({', '.join(f'float[b,?,32] {name}' for name in made)}) {{ {nodes} }}"
        for i, (nodes, made) in enumerate([cached, first])
    )
    both = (
        f"{', '.join(picked)} = If<then_branch={then}, else_branch={otherwise}>(use_cache_branch)"
    )
    return {
        "decoder_model": build(states, *first),
        "decoder_with_past_model": build(caches, cached[0], cached[1][:2]),
        "decoder_model_merged": build(f"{states}{caches}, bool[1] use_cache_branch", both, picked),
    }


def save_folder(folder: Path, models: dict[str, onnx.ModelProto], **config: object) -> Path:
    save_tokenizer(folder)
    for name, model in models.items():
        (folder / name).parent.mkdir(exist_ok=True)
        onnx.save(model, folder / f"{name}.onnx")
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def save_translator(folder: Path, **generation: object) -> Path:
    models = {"encoder_model": encoder(), **split_decoders()}
    save_folder(folder, models, architectures=["TinyForConditionalGeneration"])
    rules = {"decoder_start_token_id": 2, "eos_token_id": 6, **generation}
    (folder / "generation_config.json").write_text(json.dumps(rules))
    return folder


def run(model: Path, feed: Sample) -> Sample:
    session = onnxruntime.InferenceSession(model)
    outputs = session.run(None, {port.name: feed[port.name] for port in session.get_inputs()})
    return {port.name: value for port, value in zip(session.get_outputs(), outputs, strict=True)}


def fed(data: Path, model: Path, *flags: object) -> tuple[list[Sample], str]:
    """What the model would be fed, and what the command said."""
    folder = data.parent / f"fed{len(list(data.parent.glob('fed*')))}"
    said = onnxq("samples", data, "--model", model, "-o", folder, *flags).stderr
    loaded = [np.load(path) for path in sorted(folder.iterdir())]
    return [{"": item} if isinstance(item, np.ndarray) else dict(item) for item in loaded], said


def refused(model: Path, data: Path, *flags: object, code: int = 1) -> str:
    """The message of a `quantize` that must leave the files around `data` as they were."""
    before = sorted(data.parent.rglob("*"))
    output = data.parent / "new/out"
    said = onnxq("quantize", model, "-c", data, "-o", output, *flags, code=code).stderr
    assert sorted(data.parent.rglob("*")) == before
    return said
