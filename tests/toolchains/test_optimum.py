"""optimum's exports in and its models out, and its own quantizer on `onnxq.ort`."""

import guides
import judge
import onnx
import soundfile
import torch
import transformers
from command import onnxq
from made_up import centred_cosine, sentences, write_clips, write_sentences
from models import nodes
from optimum.onnxruntime import ORTModelForCausalLM, ORTModelForFeatureExtraction
from optimum.onnxruntime import ORTModelForSpeechSeq2Seq as Whisper
from scripts import python
from tiny_transformers import export, save_bert, save_decoder, save_whisper

ON_THE_ALIAS = """import sys
import onnxq.ort.alias
onnxq.ort.alias.install()
from optimum.onnxruntime import AutoQuantizationConfig, ORTQuantizer
from optimum.onnxruntime.configuration import CalibrationConfig, CalibrationMethod
from optimum.onnxruntime.configuration import QuantFormat, QuantizationMode
from transformers import AutoTokenizer

quantizer = ORTQuantizer.from_pretrained("bert")
quantizer.quantize(AutoQuantizationConfig.avx2(is_static=False, reduce_range=True), "dynamic")
rows = [dict(row) for row in map(AutoTokenizer.from_pretrained("bert"), sys.argv[1:])]
ranges = quantizer.fit(rows, CalibrationConfig("", "", "", len(rows), CalibrationMethod.MinMax))
config = AutoQuantizationConfig.avx2(is_static=True, reduce_range=True)
quantizer.quantize(config, "qdq", calibration_tensors_range=ranges)
config.format, config.mode = QuantFormat.QOperator, QuantizationMode.QLinearOps
quantizer.quantize(config, "qlinear", calibration_tensors_range=ranges)
"""


def test_the_chat_guide(here):
    source = save_decoder(here / "source", "gpt2")
    export(source, here / "gpt2", "text-generation-with-past")
    write_sentences(here / "text.txt", 20)
    assert "language-model, inferred from `config.json`" in guides.quantize("A chat model")
    loaded = guides.load("A chat model")
    tokens = loaded["tokens"]
    assert tokens.shape[1] == loaded["prompt"]["input_ids"].shape[1] + 8
    expected = transformers.AutoModelForCausalLM.from_pretrained(source)(tokens).logits.detach()
    model = ORTModelForCausalLM.from_pretrained("gpt2_int8")
    actual = model(tokens, attention_mask=torch.ones_like(tokens)).logits
    assert centred_cosine(expected[0], actual[0]) > 0.99


def test_the_whisper_guide(here):
    source = save_whisper(here / "source")
    export(source, here / "whisper-tiny", "automatic-speech-recognition-with-past")
    clips = write_clips(here / "clips", 4)
    guides.quantize("Whisper")
    loaded = guides.load("Whisper")
    assert loaded["tokens"].numel() > 0
    assert len(loaded["wave"]) == soundfile.info(clips[0]).frames
    inputs = {**loaded["inputs"], "decoder_input_ids": torch.arange(40, 52)[None]}
    expected = transformers.WhisperForConditionalGeneration.from_pretrained(source)(**inputs).logits
    actual = Whisper.from_pretrained("whisper_int8")(**inputs).logits
    assert centred_cosine(expected[0].detach(), actual[0]) > 0.98


def test_external_data_keeps_the_name_that_optimum_fetches(here):
    folder = export(save_bert(here / "source"), here / "bert", "feature-extraction")
    # This is how optimum stores a model of over 2 GB.
    stored = {"save_as_external_data": True, "location": "model.onnx_data"}
    onnx.save(onnx.load(folder / "model.onnx"), folder / "model.onnx", **stored)
    onnxq("quantize", folder, "--external-data", "-o", "out")
    assert [path.name for path in here.glob("out/model.onnx?*")] == ["model.onnx_data"]
    assert centred_cosine(states(folder), states("out")) > 0.999


def states(folder):
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(sentences(1), return_tensors="pt")
    return ORTModelForFeatureExtraction.from_pretrained(folder)(**inputs).last_hidden_state[0]


def test_its_quantizer_runs_on_the_alias(here):
    expected = states(export(save_bert(here / "source"), here / "bert", "feature-extraction"))
    python("-c", ON_THE_ALIAS, *sentences(10), cwd=here)
    for form, operator in [
        ("dynamic", "DynamicQuantizeLinear"),
        ("qdq", "QuantizeLinear"),
        ("qlinear", "QLinearMatMul"),
    ]:
        path = here / form / "model_quantized.onnx"
        model = onnx.load(path)
        assert "onnxq.provenance" in [entry.key for entry in model.metadata_props]
        assert nodes(model, operator), form
        assert judge.integer_layers(path) >= 12, form
        assert centred_cosine(expected, states(here / form)) > 0.98, form
