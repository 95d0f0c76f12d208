"""The inputs and settings of today's decoders, and what the summary says of their runs."""

import json

import numpy as np
import pytest
from command import onnxq
from language import (
    CACHE,
    decoder,
    fed,
    ids,
    passages,
    refused,
    run,
    save_folder,
    save_translator,
    weights,
    write_text,
)
from models import parse


def modern_decoder():
    return parse(
        f"""(float[b,n,32] inputs_embeds, int64[b,t] attention_mask, int64[3,b,n] position_ids,
             int64 num_logits_to_keep, float[b,p,32] "{CACHE}", float[b,32,3] "past_conv.1")
                => (logits, "present.0.key", "present_conv.1") {{
            key = MatMul(inputs_embeds, wk[32,32])
            "present.0.key" = Concat<axis=1>("{CACHE}", key)
            "present_conv.1" = Tanh("past_conv.1")
            first = Neg(num_logits_to_keep)
            start = Unsqueeze(first, zero)
            kept = Slice(key, start, end, one)
            logits = MatMul(kept, head[32,32])
        }}""",
        zero=[0],
        one=[1],
        end=[2**62],
    )


def embedder():
    text = """(int64[b,n] input_ids, float[k,32] image_features) => (float[b,n,32] inputs_embeds) {
        inputs_embeds = Gather(table, input_ids) }"""
    return parse(text, **weights(table=(32, 32)))


@pytest.mark.parametrize("name", ["embed_tokens", "embedding"])
def test_text_reaches_a_decoder_through_the_embedding_model_beside_it(tmp_path, name):
    folder = save_folder(tmp_path / "model", {"decoder": modern_decoder(), name: embedder()})
    if name == "embedding":
        settings = {"model": {"embedding": {"filename": "embedding.onnx"}}}
        (folder / "genai_config.json").write_text(json.dumps(settings))
    text = write_text(tmp_path / "text.txt")
    samples, _ = fed(text, folder / "decoder.onnx")
    tokens = ids(passages()[1])
    table = weights(table=(32, 32))["table"]
    np.testing.assert_allclose(samples[1]["inputs_embeds"][0], table[tokens], rtol=1e-6)
    assert samples[1]["position_ids"].tolist() == [[list(range(len(tokens)))]] * 3
    assert samples[1]["num_logits_to_keep"] == 0
    assert samples[1]["past_conv.1"].tolist() == np.zeros((1, 32, 3)).tolist()
    said = onnxq("quantize", folder / "decoder.onnx", "-c", text, "-o", tmp_path / "q.onnx").stdout
    assert "a token after" in said
    wanted, got = (
        run(p, samples[1])["logits"] for p in (folder / "decoder.onnx", tmp_path / "q.onnx")
    )
    assert np.linalg.norm(wanted - got) < 0.05 * np.linalg.norm(wanted)


@pytest.mark.parametrize("as_files", [False, True])
def test_tools_get_their_own_template_and_keep_the_order_of_their_keys(tmp_path, as_files):
    folder = save_folder(tmp_path / "model", {"model": decoder()})
    listing = "{{ tools[0] | tojson | replace('\"', ' ') }}"
    if as_files:
        (folder / "chat_template.jinja").write_text("w1")
        (folder / "additional_chat_templates").mkdir()
        (folder / "additional_chat_templates/tool_use.jinja").write_text(listing)
    else:
        named = [{"name": "default", "template": "w1"}, {"name": "tool_use", "template": listing}]
        (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": named}))
    chat = {"messages": [{"role": "user", "content": "w2"}]}
    lines = [chat, chat | {"tools": [{"w9": "w3", "w4": "w5"}]}]
    (path := tmp_path / "chats.jsonl").write_text("\n".join(map(json.dumps, lines)))
    plain, with_tools = (sample["input_ids"][0].tolist() for sample in fed(path, folder)[0])
    assert plain == ids("w1")
    assert [token for token in with_tools if token != 1] == ids("w9 w3 w4 w5")


WHISPER = {
    "lang_to_id": {"<|en|>": 20, "<|de|>": 21, "<|ht|>": 22},
    "task_to_id": {"translate": 8, "transcribe": 9},
    "no_timestamps_token_id": 10,
}


@pytest.mark.parametrize(
    ("settings", "prompt"),
    [
        ({"language": "de"}, [21, 9]),
        ({"language": "<|de|>", "task": "translate"}, [21, 8]),
        ({"language": "German"}, [21, 9]),
        ({"language": ["haitian creole"]}, [22, 9]),
        ({"forced_decoder_ids": [[1, 22], [2, 8]]}, [22, 8]),
        ({"language": "en", "forced_decoder_ids": [[1, None], [2, 8]]}, [20, 9]),
    ],
)
def test_whispers_language_is_honoured_in_each_spelling(tmp_path, settings, prompt):
    folder = save_translator(tmp_path / "model", **WHISPER | settings)
    [sample], _ = fed(write_text(tmp_path / "text.txt", 1), folder / "decoder_model.onnx")
    assert sample["input_ids"][0, :4].tolist() == [2, *prompt, 10]


def test_an_unknown_language_is_named(tmp_path):
    folder = save_translator(tmp_path / "model", **WHISPER, language="elvish")
    said = refused(folder / "decoder_model.onnx", write_text(tmp_path / "text.txt"))
    assert "generation_config.json" in said
    assert "`elvish`" in said


def generated(folder, text):
    given = np.array([ids(text)])
    feed = {"input_ids": given, "attention_mask": given * 0 + 1, "token_type_ids": given * 0}
    states = run(folder / "encoder_model.onnx", feed)["last_hidden_state"]
    tokens = [2]
    while len(tokens) < 65:
        feed = {"input_ids": np.array([tokens]), "encoder_hidden_states": states}
        tokens.append(int(run(folder / "decoder_model.onnx", feed)["logits"][0, -1].argmax()))
    return tokens


def test_an_encoder_decoder_is_also_run_as_a_whole(tmp_path):
    folder = save_translator(tmp_path / "model", eos_token_id=99)
    (folder / "decoder_model_merged.onnx").unlink()
    (folder / "decoder_with_past_model.onnx").unlink()
    output, report = tmp_path / "out", tmp_path / "report.json"
    flags = ["-o", output, "--weights-only", "--json-report", report]
    said = onnxq("quantize", folder, "-c", write_text(tmp_path / "text.txt", 6), *flags).stdout
    same = sum(generated(folder, text) == generated(output, text) for text in passages(6))
    whole = json.loads(report.read_text())["models"][-1]["whole_run"]
    assert (whole["samples"], whole["same_outputs"], whole["tokens"]) == (6, same, 6 * 64)
    assert whole["changed_tokens"] >= 6 - same
    assert whole["speed"]["float_ms"] > 0
    assert f"the same for {same} of 6 calibration samples" in said


def test_the_genai_bundle_refuses_what_that_library_cannot_feed(tmp_path):
    folder = save_folder(tmp_path / "model", {"model": decoder()})
    said = refused(folder, write_text(tmp_path / "text.txt"), "--bundle", "genai")
    assert "needs a decoder with `logits`" in said
