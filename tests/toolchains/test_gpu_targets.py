"""Real exports for `--target webgpu` and `cuda`: fused, and then on those providers."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import judge
import numpy as np
import onnxruntime
import pytest
from decoder_exports import export_with_builder, export_with_optimum
from encoder_exports import export_encoder, feed_for
from gpus import DEFAULT_IMPORT, WEBGPU_IMPORT
from random_decoders import VOCABULARY, random_model
from test_decoders import decibels, generated_logits, operators, quantize, torch_logits

from bench.consumers import lavapipe
from bench.errors import BenchError

pytest_plugins = ["gpus"]
ENCODERS = [
    *((family, "eager", "script", 14) for family in ("bert", "distilbert", "mpnet", "t5", "vit")),
    *((family, "sdpa", "script", 17) for family in ("bert", "modernbert", "clip_vision_model")),
    ("timm", "sdpa", "script", 17),
    ("bert", "sdpa", "dynamo", 18),
    ("bert", "sdpa", "dynamo", 23),
]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @cache
    def export(family):
        folder = tmp_path_factory.mktemp(family) / "float"
        export_with_optimum(random_model(family), folder)
        return folder

    return export


def features(path, feed):
    return real_rows(judge.infer(path, [feed])["features"][0], feed)


def real_rows(output, feed):
    mask = feed.get("attention_mask")
    return output.ravel() if mask is None else output.reshape(*mask.shape, -1)[mask == 1].ravel()


@pytest.mark.parametrize(("family", "attention", "exporter", "opset"), ENCODERS)
def test_a_fused_encoder_keeps_its_function(here, cuda, family, attention, exporter, opset):
    source = export_encoder(family, attention, exporter, opset, here / "model.onnx")
    feed = feed_for(family)
    for target in ("webgpu", "cuda"):
        quantize(source, "--target", target, "--save-float", "fused.onnx", output="out.onnx")
        fused = operators("fused.onnx")
        assert fused["MultiHeadAttention"] == 2
        assert not fused.keys() & {"Softmax", "Attention"}
        assert judge.sqnr(features(source, feed), features("fused.onnx", feed)) > 90
    assert judge.sqnr(features(source, feed), features("out.onnx", feed)) > 28
    assert not cuda.run(here / "out.onnx", []).on_cpu


@pytest.mark.parametrize("family", ["bert", "vit"])
def test_webgpu_runs_a_fused_encoder(here, webgpu, node, family):
    source = export_encoder(family, "sdpa", "script", 17, here / "model.onnx")
    quantize(source, "--target", "webgpu", output="out.onnx")
    feed = feed_for(family)
    outcome = webgpu.run(here / "out.onnx", [feed])
    assert outcome.on_gpu["MultiHeadAttention"] == 2
    for [output] in (outcome.outputs, node.run(DEFAULT_IMPORT, here / "out.onnx", [feed])):
        assert judge.sqnr(features(source, feed), real_rows(output, feed)) > 28


def two_turns(source):
    """A batch that is padded on the left, and its next token after the float model's cache."""
    session = onnxruntime.InferenceSession(source)
    ports = {port.name: port.shape for port in session.get_inputs()}
    mask = np.array([[1] * 29, [0] * 3 + [1] * 26])
    tokens = np.random.default_rng(0).integers(VOCABULARY, size=mask.shape)
    positions = np.maximum(mask.cumsum(1) - 1, 0)
    known = {
        name: np.zeros((2, shape[1], 0, shape[3]), np.float32)
        for name, shape in ports.items()
        if name.startswith("past")
    }
    names = [port.name.replace("present", "past_key_values") for port in session.get_outputs()]
    feeds, logits = [], []
    for new in (slice(0, 28), slice(28, 29)):
        known |= {"input_ids": tokens[:, new], "position_ids": positions[:, new]}
        known["attention_mask"] = mask[:, : new.stop]
        feeds.append({name: known[name] for name in ports})
        known = dict(zip(names, session.run(None, feeds[-1]), strict=True))
        logits.append(known["logits"])

    def decibels_of(outputs):
        got = [output.reshape(2, -1, VOCABULARY) for output in outputs]
        return decibels(*(np.concatenate(parts, 1)[mask == 1] for parts in (logits, got)))

    return feeds, decibels_of


@pytest.mark.parametrize("family", ["llama", "phi3", "gpt2"])
def test_gpus_take_a_fused_decoder_with_its_mask(here, exported, webgpu, cuda, family):
    source = exported(family) / "model.onnx"
    feeds, decibels_of = two_turns(source)
    said = quantize(source.parent, "-c", "text.txt", "--target", "webgpu")
    assert f'"{WEBGPU_IMPORT}"; the default import lacks' in said
    outcome = webgpu.run(here / "out/model.onnx", feeds)
    assert outcome.on_gpu["GroupQueryAttention"] == 2
    assert decibels_of(outcome.outputs) > 28
    said = quantize(source.parent, "-c", "text.txt", "--target", "cuda", output="cuda")
    assert "ONNX Runtime 1.29 or later" in said
    outcome = cuda.run(here / "cuda/model.onnx", [])
    assert (outcome.on_gpu["GroupQueryAttention"], outcome.on_cpu) == (2, {})


def test_4_bits_with_a_tied_head_need_the_import_that_the_summary_names(here, exported, node):
    source = exported("llama") / "model.onnx"
    flags = ["-c", "text.txt", "--target", "webgpu", "--weight-type", "int4"]
    assert f'"{WEBGPU_IMPORT}"; the default import lacks' in quantize(source.parent, *flags)
    feeds, decibels_of = two_turns(source)
    on_cpu = decibels_of(judge.infer("out/model.onnx", feeds)["logits"])
    on_web = decibels_of(node.run(WEBGPU_IMPORT, here / "out/model.onnx", feeds))
    assert on_web == pytest.approx(on_cpu, abs=0.5)
    quantize(source.parent, *flags[:4], "--fold-at-load", "--no-fusion", output="plain")
    assert decibels_of(node.run(DEFAULT_IMPORT, here / "plain/model.onnx", feeds)) > 28
    with pytest.raises(BenchError):
        node.run(DEFAULT_IMPORT, here / "out/model.onnx", feeds)


def test_attention_that_a_gpu_would_get_wrong_is_left_alone(here, exported):
    flags = ["--weights-only", "--max-tokens", "8", "--target"]
    said = quantize(exported("gemma2"), *flags, "webgpu")
    assert "by a Tanh" in said
    assert "the model writes 48 passages" in said  # They show what would overflow.
    assert operators("out/model.onnx")["Softmax"] == 2
    said = quantize(exported("llama"), *flags, "cuda", "--float-type", "float32", output="cuda")
    assert "only in float16" in said
    assert operators("cuda/model.onnx")["Softmax"] == 2


GENAI_ON_WEBGPU = """
import numpy as np, onnxruntime_ep_webgpu as plugin, onnxruntime_genai as genai
genai.disable_telemetry_events()
genai.register_execution_provider_library(plugin.get_ep_name(), plugin.get_library_path())
model = genai.Model("out")
assert model.device_type == "WebGPU"
settings = genai.GeneratorParams(model)
settings.set_search_options(max_length=64, min_length=64)
generator = genai.Generator(model, settings)
generator.append_tokens(np.arange(5, 15)[None])
logits = []
for _ in range(4):
    logits.append(np.array(generator.get_logits())[0, -1])
    generator.generate_next_token()
np.save("logits.npy", logits)
np.save("sequence.npy", generator.get_sequence(0))
"""


def providers_in(folder):
    settings = json.loads(Path(folder, "genai_config.json").read_text())
    return settings["model"]["decoder"]["session_options"]["provider_options"]


def move_to_cpu(folder):
    path = Path(folder, "genai_config.json")
    settings = json.loads(path.read_text())
    settings["model"]["decoder"]["session_options"]["provider_options"] = []
    path.write_text(json.dumps(settings))


@pytest.mark.parametrize("target", ["cuda", "webgpu"])
def test_a_genai_bundle_names_its_provider(here, exported, request, target):
    quantize(exported("llama"), "-c", "text.txt", "--bundle", "genai", "--target", target)
    assert providers_in("out") == [{target: {}}]
    outcome = request.getfixturevalue(target).run(here / "out/model.onnx", [])
    assert outcome.on_gpu["GroupQueryAttention"] == 2
    assert target == "webgpu" or not outcome.on_cpu
    values = onnxruntime.InferenceSession("out/model.onnx").get_inputs()[-1]
    assert values.type == "tensor(float16)"
    if target == "webgpu":
        environment = os.environ | lavapipe.environment()
        subprocess.run([sys.executable, "-c", GENAI_ON_WEBGPU], env=environment, check=True)
        sequence = np.load("sequence.npy")
        assert (
            decibels(torch_logits(random_model("llama"), sequence, 4), np.load("logits.npy")) > 24
        )
    move_to_cpu("out")
    [logits], [sequence] = generated_logits("out", [list(range(5, 15))], 8)
    assert decibels(torch_logits(random_model("llama"), sequence, 8), logits) > 24


def test_the_builders_folder_for_a_cpu_is_moved_to_cuda(here, cuda):
    export_with_builder("llama", here / "built")
    quantize("built", "-c", "text.txt", "--bundle", "genai", "--target", "cuda")
    assert (providers_in("built"), providers_in("out")) == ([], [{"cuda": {}}])
    assert not cuda.run(here / "out/model.onnx", []).on_cpu
