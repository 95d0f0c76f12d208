"""Each family of decoders, from each exporter, fused and rotated, and then in onnxruntime-genai."""

import json
from collections import Counter
from functools import cache
from pathlib import Path

import guides
import numpy as np
import onnx
import onnxruntime
import onnxruntime_genai as genai
import pytest
import torch
from decoder_exports import export_with_builder, export_with_dynamo, export_with_optimum
from random_decoders import FAMILIES, VOCABULARY, WINDOW, random_model
from scripts import run

genai.disable_telemetry_events()
TEXT = "".join(f"Heron {i} waited by the weir for {i * 37} minutes, and left.\n" for i in range(10))
HAS_RMS_STREAM = {"llama", "qwen2", "qwen3", "gemma", "phi3"}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    exporters = {
        "optimum": export_with_optimum,
        "dynamo": export_with_dynamo,
        "dynamo at opset 23": lambda model, folder: export_with_dynamo(model, folder, 23),
    }

    @cache
    def export(family, exporter="optimum"):
        folder = tmp_path_factory.mktemp(family) / "float"
        exporters[exporter](random_model(family), folder)
        return folder

    return export


def quantize(source, *flags, output="out"):
    Path("text.txt").write_text(TEXT)
    command = ["onnxq", "quantize", source, "-o", output, *flags]
    return run("bash", "-c", 'exec "$@" 2>&1', "-", *command, cwd=Path.cwd())


def operators(path):
    return Counter(node.op_type for node in onnx.load(path).graph.node)


def converse(path, mask, lengths):
    """The logits of the real tokens, fed in turns of these lengths with the model's own cache."""
    session = onnxruntime.InferenceSession(path)
    mask = np.array(mask)
    tokens = np.random.default_rng(0).integers(VOCABULARY, size=mask.shape)
    positions = np.maximum(mask.cumsum(1) - 1, 0)
    ports = {port.name: port.shape for port in session.get_inputs()}
    feed = {
        name: np.zeros((len(mask), shape[1], 0, shape[3]), np.float32)
        for name, shape in ports.items()
        if name.startswith("past")
    }
    names = [port.name.replace("present", "past_key_values") for port in session.get_outputs()]
    logits = []
    for end, length in zip(np.cumsum(lengths), lengths, strict=True):
        new = slice(end - length, end)
        feed |= {"input_ids": tokens[:, new], "position_ids": positions[:, new]}
        feed["attention_mask"] = mask[:, :end]
        feed = dict(zip(names, session.run(None, {n: feed[n] for n in ports}), strict=True))
        logits.append(feed["logits"])
    return np.concatenate(logits, 1)[mask == 1]


def conversations(path):
    long = WINDOW + 9
    padded = [[1] * long, [0] * 3 + [1] * (long - 3), [1] * 4 + [0] * 2 + [1] * (long - 6)]
    return np.concatenate(
        [converse(path, padded, [long - 2, 1, 1]), converse(path, [[1] * 60], [7, 30, 1, 22])]
    )


def decibels(wanted, got):
    wanted, got = (x - x.mean(-1, keepdims=True) for x in (wanted, got))
    return 10 * np.log10((wanted**2).sum() / ((wanted - got) ** 2).sum())


EXPORTS = [(family, tool) for tool in ("optimum", "dynamo") for family in FAMILIES]


@pytest.mark.parametrize(("family", "exporter"), [*EXPORTS, ("llama", "dynamo at opset 23")])
def test_a_fused_decoder_keeps_its_function_and_its_ports(here, exported, family, exporter):
    source = exported(family, exporter) / "model.onnx"
    quantize(source.parent, "-c", "text.txt", "--per-token", "--save-float", "fused.onnx")
    before, after = onnx.load(source), onnx.load("out/model.onnx")
    onnx.checker.check_model(after)
    assert list(after.graph.input) == list(before.graph.input)
    assert list(after.graph.output) == list(before.graph.output)
    fused = operators("fused.onnx")
    assert fused["GroupQueryAttention"] == 2
    assert fused["RotaryEmbedding"] == (0 if family == "gpt2" else 4)
    assert not fused.keys() & {"Softmax", "Attention", "ReduceMean", "LessOrEqual", "Gemm"}
    assert fused["Shape"] <= 5
    if family in HAS_RMS_STREAM:
        assert fused["SkipSimplifiedLayerNormalization"] == 4
    wanted = conversations(source)
    assert decibels(wanted, conversations("fused.onnx")) > 90
    assert operators("out/model.onnx")["MatMulIntegerToFloat"] >= 7
    assert decibels(wanted, conversations("out/model.onnx")) > 24


def generated_logits(folder, prompts, steps=WINDOW):
    """For each prompt, the logits after it and after each token that it then generates."""
    model = genai.Model(str(folder))
    settings = genai.GeneratorParams(model)
    settings.set_search_options(max_length=128, min_length=128, batch_size=len(prompts))
    generator = genai.Generator(model, settings)
    generator.append_tokens(np.array(prompts))
    logits = []
    for _ in range(steps):
        logits.append(np.array(generator.get_logits())[:, -1])
        generator.generate_next_token()
    return np.stack(logits, 1), [generator.get_sequence(i) for i in range(len(prompts))]


def torch_logits(model, sequence, steps):
    with torch.no_grad():
        return model(torch.tensor(sequence[None, :-1]).long()).logits[0, -steps:].numpy()


def rotate_everything(source):
    layers = [
        n.name
        for n in onnx.load(source / "model.onnx").graph.node
        if n.op_type in ("MatMul", "Gemm")
    ]
    rotations = ["stream", "values", *layers]
    replay = {"effort": "standard", "form": "per-token", "fused": True, "rotations": rotations}
    Path("rotations.json").write_text(json.dumps({"version": 3, "replay": replay}))
    return "--overrides", "rotations.json"


@pytest.mark.parametrize("family", FAMILIES)
def test_genai_generates_with_a_rotated_bundle(here, exported, family):
    source = exported(family)
    flags = ["--bundle", "genai", "--save-float", "rotated.onnx", *rotate_everything(source)]
    quantize(source, "-c", "text.txt", *flags)
    assert json.loads(Path("out/genai_config.json").read_text())["search"][
        "past_present_share_buffer"
    ]
    written = onnx.load("out/model.onnx")
    assert written.graph.output[0].type.tensor_type.shape.dim[1].dim_value == 1
    attention = [node for node in written.graph.node if node.op_type == "GroupQueryAttention"]
    is_packed = family not in ("qwen3", "gemma3_text")  # Those have norms in between.
    assert [node.input[1] == "" for node in attention] == [is_packed] * 2
    names = [tensor.name for tensor in onnx.load("rotated.onnx").graph.initializer]
    assert "hadamard_signs" in names
    assert any("embed" in name and "rotated" in name for name in names) == (
        family in HAS_RMS_STREAM
    )
    whole = [[1] * 40]
    assert (
        decibels(
            converse(source / "model.onnx", whole, [30, 1, 9]),
            converse("rotated.onnx", whole, [30, 1, 9]),
        )
        > 90
    )
    [logits], [sequence] = generated_logits("out", [list(range(5, 15))])
    assert decibels(torch_logits(random_model(family), sequence, WINDOW), logits) > 24


def test_a_padded_prompt_gets_the_logits_of_its_own_last_token(here, exported):
    quantize(exported("llama"), "-c", "text.txt", "--bundle", "genai")
    short, padding = [7, 8, 9], random_model("llama").config.pad_token_id
    together, _ = generated_logits("out", [list(range(5, 11)), short + [padding] * 3], 4)
    alone, _ = generated_logits("out", [short], 4)
    assert decibels(alone[0], together[1]) > 50


def test_a_tied_table_is_stored_once_when_it_is_rotated(here, exported):
    source = exported("llama")
    quantize(source, "-c", "text.txt", "--bundle", "genai", *rotate_everything(source))
    tables = [
        t for t in onnx.load("out/model.onnx").graph.initializer if {VOCABULARY, 64} == set(t.dims)
    ]
    assert [table.data_type for table in tables] == [onnx.TensorProto.INT8]


def test_rotations_are_chosen_where_a_few_channels_are_huge(here):
    model = random_model("llama", tie_word_embeddings=False)
    with torch.no_grad():
        model.model.embed_tokens.weight[:, 5] += 6
        for name, parameter in model.named_parameters():
            if name.endswith("norm.weight"):
                parameter *= 8
                parameter[5] /= 8
        for layer in model.model.layers:
            layer.mlp.up_proj.weight[3] *= 60
            layer.mlp.down_proj.weight[:, 3] /= 60
    export_with_optimum(model, here / "float")
    flags = ["-c", "text.txt", "--per-token"]
    quantize("float", *flags, "--save-overrides", "decisions.json")
    assert json.loads(Path("decisions.json").read_text())["replay"]["rotations"]
    quantize("float", *flags, "--effort", "plain", output="plain")
    wanted = conversations("float/model.onnx")
    rotated, plain = (decibels(wanted, conversations(f"{f}/model.onnx")) for f in ("out", "plain"))
    assert rotated > plain + 6
    quantize("float", *flags, "--overrides", "decisions.json", output="again")
    assert Path("again/model.onnx").read_bytes() == Path("out/model.onnx").read_bytes()


def test_attention_that_does_more_is_left_alone_with_the_reason(here, exported):
    model = onnx.load(exported("llama") / "model.onnx")
    softmax = next(node for node in model.graph.node if node.op_type == "Softmax")
    bend = onnx.helper.make_node("Elu", [softmax.input[0]], ["bent"], alpha=1e4)
    softmax.input[0] = "bent"
    model.graph.node.insert(list(model.graph.node).index(softmax), bend)
    onnx.save(model, "bent.onnx")
    said = quantize("bent.onnx", "--weights-only", output="out.onnx")
    assert "attention is left as exported, and slower: with GroupQueryAttention" in said
    assert operators("out.onnx")["Softmax"] == 2


def test_an_export_for_one_sequence_at_a_time_is_fused_too(here, exported):
    model = onnx.load(exported("llama") / "model.onnx")
    for port in [*model.graph.input, *model.graph.output]:
        port.type.tensor_type.shape.dim[0].dim_value = 1
    onnx.save(model, "one.onnx")
    quantize("one.onnx", "--weights-only", "--save-float", "fused.onnx", output="out.onnx")
    assert operators("out.onnx")["GroupQueryAttention"] == 2
    padded = [[0] * 3 + [1] * 20]
    wanted, got = (converse(path, padded, [9, 1, 13]) for path in ("one.onnx", "fused.onnx"))
    assert decibels(wanted, got) > 90


def test_no_fusion_leaves_the_exported_operators(here, exported):
    quantize(exported("llama"), "-c", "text.txt", "--no-fusion", "--bundle", "genai")
    assert operators("out/model.onnx")["Softmax"] == 2
    [logits], [sequence] = generated_logits("out", [list(range(5, 15))])
    assert decibels(torch_logits(random_model("llama"), sequence, WINDOW), logits) > 24


def test_without_text_a_decoder_writes_its_own_by_the_seed(here, exported):
    flags = ["--weight-type", "int4", "--max-tokens", "32"]
    assert "the model writes 48 passages" in quantize(exported("qwen2"), *flags)
    quantize(exported("qwen2"), *flags, "--threads", "1", output="same")
    quantize(exported("qwen2"), *flags, "--seed", "1", output="other")
    quantize(exported("qwen2"), *flags, "--effort", "plain", output="plain")
    out, same, other = (Path(f, "model.onnx").read_bytes() for f in ("out", "same", "other"))
    assert out == same != other
    wanted = conversations(exported("qwen2") / "model.onnx")
    fitted, plain = (decibels(wanted, conversations(f"{f}/model.onnx")) for f in ("out", "plain"))
    assert fitted > plain + 0.5


BUILT = {
    "llama": {},
    "lfm2": {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False},
    "gpt_oss": {"head_dim": 32, "num_local_experts": 4, "num_experts_per_tok": 2},
}


@pytest.mark.parametrize("family", BUILT)
def test_the_builders_own_folders_are_quantized_with_text(here, family):
    export_with_builder(family, here / "built", **BUILT[family])
    quantize("built", "-c", "text.txt", "--bundle", "genai")
    assert (
        Path("out/genai_config.json").read_bytes() == Path("built/genai_config.json").read_bytes()
    )
    prompts = np.arange(5, 125).reshape(12, 10)
    (wanted, _), (got, _) = (generated_logits(folder, prompts, 1) for folder in ("built", "out"))
    assert decibels(wanted, got) > 20
    assert generated_logits("out", prompts)[0].shape == (12, WINDOW, VOCABULARY)
    if family == "gpt_oss":
        quantize("built", "--weights-only", output="blocks")
        assert operators("blocks/model.onnx")["QMoE"] == 2
        assert decibels(wanted, generated_logits("blocks", prompts, 1)[0]) > 20


def test_the_guide_chats(here, exported):
    Path("smollm2").symlink_to(exported("llama"))
    Path("text.txt").write_text(TEXT)
    assert "a token after 255" in guides.quantize("onnxruntime-genai")
    assert isinstance(guides.load("onnxruntime-genai")["reply"], str)
