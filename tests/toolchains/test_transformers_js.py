"""`--bundle transformers.js`, loaded by that library under Node.js."""

import json
import shutil
from pathlib import Path

import guides
import numpy as np
import pytest
import soundfile
from command import onnxq
from made_up import centred_cosine, sentences, write_clips, write_sentences
from scripts import node
from tiny_transformers import export, save_bert, save_decoder, save_whisper

# The least cosine of each dtype's answers to the float model's.
CLOSENESS = {"q8": 0.99, "int8": 0.99, "uint8": 0.99, "fp16": 0.9999, "q4": 0.9, "q4f16": 0.9}
EACH_DTYPE = """import * as hf from "@huggingface/transformers";
hf.env.allowRemoteModels = false;
const [folder, input, ...dtypes] = process.argv.slice(2);
const given = JSON.parse((await import("node:fs")).readFileSync(input));
const answers = {};
for (const dtype of dtypes) answers[dtype] = await (async () => { BODY })();
console.log(JSON.stringify(answers));
"""
EMBED = """const embed = await hf.pipeline("feature-extraction", folder, { dtype });
return (await embed(given, { pooling: "mean", normalize: true })).tolist();"""
GENERATE = """const write = await hf.pipeline("text-generation", folder, { dtype });
const [{ generated_text: text }] = await write(given, { max_new_tokens: 6, do_sample: false });
return { text, logits: (await write.model(write.tokenizer(given))).logits.tolist()[0] };"""
TRANSCRIBE = """const hear = await hf.pipeline("automatic-speech-recognition", folder, { dtype });
const wave = Float32Array.from(given);
const { text } = await hear(wave, { max_new_tokens: 6 });
const decoder_input_ids = new hf.Tensor("int64", [40n, 41n, 42n, 43n, 44n, 45n], [1, 6]);
const { logits } = await hear.model({ ...(await hear.processor(wave)), decoder_input_ids });
return { text, logits: logits.tolist()[0] };"""
UNSEEN = sentences(12, start=30)


def answers_of(folder, body, given, dtypes=("fp32", *CLOSENESS)):
    Path("given.json").write_text(json.dumps(given))
    arguments = Path(folder).resolve(), "given.json", *dtypes
    printed = node(EACH_DTYPE.replace("BODY", body), *arguments, cwd=Path.cwd())
    return json.loads(printed.splitlines()[-1])


def check_dtypes(answers, key=None):
    numbers = {dtype: answer[key] if key else answer for dtype, answer in answers.items()}
    for dtype in answers.keys() - {"fp32"}:
        assert CLOSENESS[dtype] < centred_cosine(numbers["fp32"], numbers[dtype]), dtype
        assert numbers[dtype] != numbers["fp32"], dtype


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedder")
    return export(save_bert(folder / "source"), folder / "exported", "feature-extraction")


def test_the_guide(here, exported):
    shutil.copytree(exported, "Xenova/all-MiniLM-L6-v2")  # A local path wins over the Hub.
    write_sentences(here / "sentences.txt")
    said = guides.quantize("transformers.js")
    assert said.count("30 passages in `sentences.txt`") == 1
    assert np.linalg.norm(guides.load_in_node("transformers.js", "embedding.tolist()")) > 0.999
    check_dtypes(answers_of("minilm_js", EMBED, UNSEEN))
    assert (here / "minilm_js/README.md").read_text().count("`cosine ") == len(CLOSENESS)


def test_the_8_bit_files_run_in_webassembly(here, exported):
    text = write_sentences(here / "text.txt")
    onnxq("quantize", exported, "-c", text, "--bundle", "transformers.js", "-o", "out")
    # Under Node.js the library has only native backends, so this is its browser runtime by itself.
    body = """const ort = await import("onnxruntime-web");
    const suffix = { fp32: "", q8: "_quantized" }[dtype] ?? `_${dtype}`;
    const session = await ort.InferenceSession.create(`${folder}/onnx/model${suffix}.onnx`);
    const tokens = (await hf.AutoTokenizer.from_pretrained(folder))(given);
    const feed = session.inputNames.map(
        (name) => [name, new ort.Tensor("int64", tokens[name].data, tokens[name].dims)]);
    const { data, dims } = (await session.run(Object.fromEntries(feed))).last_hidden_state;
    return new hf.Tensor("float32", data, dims).tolist()[0];"""
    check_dtypes(answers_of("out", body, UNSEEN[0], ["fp32", "q8", "int8", "uint8"]))


@pytest.mark.parametrize("flags", [[], ["--bundle", "transformers.js"]])
def test_external_data_is_split_as_the_settings_declare(here, exported, flags):
    shutil.copytree(exported, "source")
    (here / "source/onnx").mkdir()
    (here / "source/model.onnx").rename("source/onnx/model.onnx")
    config = json.loads((here / "source/config.json").read_text())
    declared = {"use_external_data_format": {"model.onnx": 2, "model_q4.onnx": 3, "model": True}}
    (here / "source/config.json").write_text(
        json.dumps(config | {"transformers.js_config": declared})
    )
    onnxq("quantize", "source", "-o", "out", *flags)
    assert len(list(here.glob("out/onnx/model.onnx_data*"))) == 2
    if flags:
        assert len(list(here.glob("out/onnx/model_q4.onnx_data*"))) == 3
        check_dtypes(answers_of("out", EMBED, UNSEEN))
    else:
        assert np.shape(answers_of("out", EMBED, UNSEEN, ["fp32"])["fp32"]) == (len(UNSEEN), 64)


def test_a_decoder(here):
    export(save_decoder(here / "source", "llama"), here / "llama", "text-generation-with-past")
    text = write_sentences(here / "text.txt", 20)
    onnxq("quantize", "llama", "-c", text, "--bundle", "transformers.js", "-o", "out")
    answers = answers_of("out", GENERATE, UNSEEN[0])
    check_dtypes(answers, "logits")
    assert all(len(answer["text"]) > len(UNSEEN[0]) for answer in answers.values())
    assert answers["fp16"]["text"] == answers["fp32"]["text"]


def test_whisper(here):
    task = "automatic-speech-recognition-with-past"
    export(save_whisper(here / "source"), here / "whisper", task)
    clips = write_clips(here / "clips", 4)
    onnxq("quantize", "whisper", "-c", "clips", "--bundle", "transformers.js", "-o", "out")
    assert len(list(here.glob("out/onnx/*.onnx"))) == 2 * (1 + len(CLOSENESS))
    answers = answers_of("out", TRANSCRIBE, soundfile.read(clips[0])[0].tolist())
    check_dtypes(answers, "logits")
    assert answers["fp16"]["text"] == answers["fp32"]["text"] != ""
