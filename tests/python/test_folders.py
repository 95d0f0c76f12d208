"""Folders of models, and the samples that an encoder-decoder makes for itself."""

import json
import os
import shutil

import judge
import numpy as np
import onnx
import pytest
from command import onnxq
from language import (
    CROSS,
    SELF,
    decoder,
    fed,
    ids,
    passages,
    refused,
    run,
    save_folder,
    save_tokenizer,
    save_translator,
    split_decoders,
    write_text,
)
from models import cnn, draw_samples, save_samples

import onnxq as module

PARTS = ["encoder_model", "decoder_model", "decoder_model_merged", "decoder_with_past_model"]


@pytest.fixture
def translator(tmp_path):
    return save_translator(tmp_path / "model")


@pytest.fixture
def tokens(tmp_path):
    """Arrays, which spare each model the start of the tokenizer."""
    return save_samples(tmp_path / "ids", [{"input_ids": np.array([ids(t)])} for t in passages(6)])


def files_in(folder):
    paths = (path for path in folder.rglob("*") if not path.is_dir())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def encode(folder, text):
    given = np.array([ids(text)])
    feed = {"input_ids": given, "attention_mask": given * 0 + 1, "token_type_ids": given * 0}
    return {"encoder_hidden_states": run(folder / "encoder_model.onnx", feed)["last_hidden_state"]}


def decode(folder, context, sequence):
    return run(folder / "decoder_model.onnx", {"input_ids": np.array([sequence]), **context})


def greedy(folder, context, prompt, suppressed=()):
    """Without a cache, so that it checks the cached steps that onnxq takes."""
    sequence = list(prompt)
    while len(sequence) < len(prompt) + 64:
        logits = decode(folder, context, sequence)["logits"][0, -1]
        logits[list(suppressed)] = -np.inf
        if logits.argmax() == 6:
            return sequence if len(sequence) > len(prompt) else [*sequence, 6]
        sequence.append(int(logits.argmax()))
    return sequence


def test_decoders_are_fed_the_float_models_own_decoding(translator, tmp_path):
    text = write_text(tmp_path / "text.txt", 2)
    whole, merged, cached = (fed(text, translator / f"{part}.onnx")[0] for part in PARTS[1:])
    steps = iter(cached)
    for sample, passage in zip(whole, passages(2), strict=True):
        context = encode(translator, passage)
        sequence = greedy(translator, context, [2])
        assert sample["input_ids"].tolist() == [sequence]
        np.testing.assert_allclose(sample["encoder_hidden_states"], *context.values(), atol=1e-5)
        caches = decode(translator, context, sequence)
        for position, step in zip(range(1, len(sequence)), steps, strict=False):
            assert step["input_ids"].tolist() == [[sequence[position]]]
            for kind, end in (SELF, position), (CROSS, None):
                expected = caches[f"present.{kind}"][:, :end]
                np.testing.assert_allclose(step[f"past_key_values.{kind}"], expected, atol=1e-5)
    assert len(cached) == sum(sample["input_ids"].size - 1 for sample in whole) > 4
    kinds = {(s["use_cache_branch"][0], s[f"past_key_values.{SELF}"].size > 0) for s in merged}
    assert kinds == {(False, False), (True, True)}


def test_the_prompt_follows_whispers_settings(tmp_path, tokens):
    settings = {
        "lang_to_id": {"<|a|>": 20, "<|b|>": 21, "<|c|>": 22},
        "task_to_id": {"translate": 8, "transcribe": 9},
        "no_timestamps_token_id": 10,
        "suppress_tokens": list(range(16, 32)),
    }
    folder = save_translator(tmp_path / "model", **settings)
    for part in PARTS[2:]:
        (folder / f"{part}.onnx").unlink()
    samples, _ = fed(tokens, folder / "decoder_model.onnx", "--max-samples", 3)
    for sample, passage in zip(samples, passages(3), strict=True):
        context = encode(folder, passage)
        language = 20 + decode(folder, context, [2])["logits"][0, -1, 20:23].argmax()
        expected = greedy(folder, context, [2, language, 9, 10], range(16, 32))
        assert sample["input_ids"].tolist() == [expected]


def test_a_split_decoder_without_an_encoder_steps_through_the_text(tmp_path, tokens):
    folder = save_folder(tmp_path / "model", split_decoders(crosses=False))
    samples, _ = fed(tokens, folder / "decoder_with_past_model.onnx", "--max-samples", 1)
    sequence = ids(passages()[0])
    assert [sample["input_ids"].item() for sample in samples] == sequence[3:]
    keys = decode(folder, {}, sequence)[f"present.{SELF}"]
    np.testing.assert_allclose(samples[-1][f"past_key_values.{SELF}"], keys[:, :-1], atol=1e-5)


def test_a_decoders_own_arrays_are_fed_as_they_are(translator, tmp_path):
    given = [{"input_ids": np.array([[3, 4]]), **encode(translator, "w1 w2")}]
    [sample], _ = fed(save_samples(tmp_path / "own", given), translator / "decoder_model.onnx")
    assert sample["input_ids"].tolist() == [[3, 4]]
    given[0]["encoder_hidden_states"] = np.zeros((1, 2, 5))
    said = refused(translator / "decoder_model.onnx", save_samples(tmp_path / "wrong", given))
    assert "`encoder_hidden_states`: its shape is [1,2,5]" in said


@pytest.mark.parametrize(
    ("missing", "complaint"),
    [("encoder_model.onnx", "no encoder_model.onnx"), ("generation_config.json", "start_token")],
)
def test_a_missing_part_is_named_and_nothing_is_written(translator, tokens, missing, complaint):
    (translator / missing).unlink()
    said = refused(translator, tokens, "--dynamic")
    assert "decoder_model.onnx" in said
    assert complaint in said


def test_every_model_is_quantized_and_the_settings_are_copied(translator, tokens, tmp_path):
    settings = {name: data for name, data in files_in(translator).items() if ".json" in name}
    for stray in "model.safetensors", "private.txt", "model.safetensors.index.json":
        (translator / stray).write_text("{}")
    out, report = tmp_path / "new/out", tmp_path / "report.json"
    flags = ["-c", tokens, "--json-report", report]
    summary = onnxq("quantize", translator, "-o", out, "--dynamic", *flags).stdout
    written = files_in(out)
    assert written.keys() == settings.keys() | {f"{part}.onnx" for part in PARTS}
    assert all(written[name] == data for name, data in settings.items())
    models = json.loads(report.read_text())["models"]
    assert [entry["output"]["path"] for entry in models] == [f"{out}/{p}.onnx" for p in PARTS]
    assert all(entry["verification"]["unchecked_layers"] == [] for entry in models)
    assert ["decoding_speed" in entry["verification"] for entry in models] == [0, 0, 1, 1]
    assert summary.count(f"Wrote {out}/") == 4
    for part in PARTS:
        samples = fed(tokens, translator / f"{part}.onnx", "--max-samples", 1)[0][:4]
        runs = [[*judge.infer(f / f"{part}.onnx", samples).values()] for f in (translator, out)]
        assert 12 < judge.sqnr(runs[0][0], runs[1][0]) < 80

    onnxq("debug", "--float-model", translator, "--qdq-model", out, *flags, "--max-samples", 1)
    assert len(json.loads(report.read_text())["models"]) == 4
    assert [entry["model"]["form"] for entry in module.inspect(out, tokens)["models"]] == [
        "dynamic"
    ] * 4


def test_models_in_onnx_keep_their_place_and_quantized_ones_are_left_out(tmp_path):
    folder = save_folder(tmp_path / "model", {"onnx/model": decoder()})
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text("{}")
    onnxq("quantize", folder, "-o", folder / "onnx/model_int8.onnx", "--dynamic")
    text, out = write_text(tmp_path / "text.txt"), tmp_path / "out"
    said = onnxq("quantize", folder, "-c", text, "-o", out, "--dynamic", "--external-data").stderr
    assert "`onnx/model_int8.onnx`" in said
    expected = files_in(folder).keys() - {"onnx/model_int8.onnx"} | {"onnx/model.onnx.data"}
    assert files_in(out).keys() == expected
    onnx.checker.check_model(out / "onnx/model.onnx", full_check=True)


def test_an_earlier_output_changes_only_when_all_succeeds(translator, tokens, tmp_path):
    (out := tmp_path / "out").mkdir()
    command = ["quantize", translator, "-c", tokens, "-o", out, "--dynamic", "--no-verify"]
    onnxq("quantize", translator / "encoder_model.onnx", "-o", out / "encoder_model.onnx")
    shutil.copy(translator / "config.json", out)
    (out / "notes").write_text("mine")
    before = files_in(out)
    onnx.save(cnn(), translator / "unrelated.onnx")
    assert "unrelated.onnx" in onnxq(*command, code=1).stderr
    (translator / "unrelated.onnx").unlink()
    (out / "config.json").chmod(0o444)
    assert "read-only" in onnxq(*command, code=1).stderr
    assert files_in(out) == before
    (out / "config.json").chmod(0o644)
    onnxq(*command)
    assert files_in(out).keys() == files_in(translator).keys() | {"notes"}
    assert files_in(out)["encoder_model.onnx"] != before["encoder_model.onnx"]


@pytest.fixture
def repository(tmp_path):
    folder = save_folder(tmp_path / "repo", {"onnx/model": decoder()})
    (folder / "README.md").write_text("model card")
    return folder


@pytest.mark.parametrize(
    "name", ["config.json", "tokenizer.json", "onnx/model.onnx", "onnx/model.onnx.data"]
)
def test_a_file_of_the_users_is_never_replaced(repository, tmp_path, name):
    (own := tmp_path / "project" / name).parent.mkdir(parents=True)
    own.write_text("mine")
    arguments = ["quantize", "../repo", "-o", ".", "--external-data"]
    assert name in onnxq(*arguments, cwd=tmp_path / "project", code=2).stderr
    assert files_in(tmp_path / "project") == {name: b"mine"}


def test_the_users_readme_stays_and_a_run_can_be_repeated(repository, tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "README.md").write_text("mine")
    for _ in range(2):
        said = onnxq("quantize", "../repo", "-o", ".", "--external-data", cwd=project).stderr
        assert "README.md` stays as it is" in said
    assert (project / "README.md").read_text() == "mine"
    assert files_in(project).keys() == files_in(repository).keys() | {"onnx/model.onnx.data"}


def test_only_what_a_consumer_needs_is_copied_and_it_is_listed(repository, tmp_path):
    needed = ["LICENSE-MIT", "merges.txt", "modeling_tiny.py", "ppocr_keys_v1.txt", "spiece.model"]
    needed += ["2_Dense/config.json", "2_Dense/model.safetensors", "onnx/model.onnx.json"]
    private = ["api_keys.txt", "secrets.yml", "credentials.json", "train.py", "NOTES.md"]
    private += ["license.key", "access_tokens.txt", "onnx/wandb.yaml", "2_Dense/token.json"]
    (repository / "2_Dense").mkdir()
    for name in needed + private:
        (repository / name).write_text("{}")
    said = onnxq("quantize", repository, "-o", tmp_path / "out").stderr
    assert files_in(tmp_path / "out").keys() == files_in(repository).keys() - set(private)
    copied, left = (line for line in said.splitlines() if "copying" in line)
    assert all(f"`{name}`" in copied for name in needed)
    assert all(f"`{name}`" in left for name in private)


@pytest.mark.parametrize(
    ("given", "place"), [("repo/onnx", "."), ("repo/onnx/", "."), (".", "repo/onnx")]
)
def test_the_onnx_folder_of_a_repository_brings_the_settings_above_it(
    repository, tmp_path, given, place
):
    expected = {name.removeprefix("onnx/") for name in files_in(repository)}
    onnxq("quantize", given, "-o", tmp_path / "out", cwd=tmp_path / place)
    assert files_in(tmp_path / "out").keys() == expected


def test_a_paddle_output_keeps_other_settings(tmp_path):
    for name in "det", "out":
        (tmp_path / name).mkdir()
        (tmp_path / name / "inference.yml").write_text(f"Global: {name}\n")
    onnx.save(cnn(), tmp_path / "det/inference.onnx")
    assert "inference.yml" in onnxq("quantize", "det", "-o", "out", cwd=tmp_path, code=2).stderr
    assert files_in(tmp_path / "out") == {"inference.yml": b"Global: out\n"}


def test_no_input_is_overwritten(translator, tmp_path):
    text, out = write_text(tmp_path / "text.txt"), tmp_path / "out"
    (linked := tmp_path / "linked").mkdir()
    (linked / "decoder_model.onnx").symlink_to(translator / "encoder_model.onnx")
    part = translator / "decoder_model.onnx"
    save_tokenizer(words := tmp_path / "words")
    before = files_in(tmp_path)
    for arguments in (
        [translator, "-o", translator],
        [translator, "-o", linked],
        [translator, "-o", out, "--json-report", translator / "config.json"],
        [translator, "-o", out, "--json-report", out / "config.json"],
        [translator, "-o", out, "--json-report", text],
        [part, "-o", translator / "encoder_model.onnx"],
        [part, "-o", translator / "tokenizer.json"],
        [part, "-o", words / "tokenizer_config.json", "--tokenizer", words],
    ):
        assert "would overwrite" in onnxq("quantize", *arguments, "-c", text, code=2).stderr
    report = ["--json-report", translator / "decoder_with_past_model.onnx"]
    assert "would overwrite" in onnxq("inspect", translator, *report, code=2).stderr
    assert files_in(tmp_path) == before


def test_what_suits_only_one_model_is_refused(translator, tokens, tmp_path):
    assert "one model" in refused(translator, tokens, "--save-float", tmp_path / "f.onnx", code=2)
    assert "must be a folder" in refused(translator, tokens, "-o", tmp_path / "a.onnx", code=2)
    os.mkfifo(pipe := tmp_path / "pipe")
    assert "pipe" in refused(translator, pipe, code=2)
    assert "no .onnx file" in refused(tokens, tokens)


def test_debug_and_inspect_take_a_paddle_folder(tmp_path):
    (source := tmp_path / "det").mkdir()
    onnx.save(cnn(), source / "inference.onnx")
    (source / "inference.yml").write_text("PostProcess:\n  name: DBPostProcess\n")
    samples = save_samples(tmp_path / "samples", draw_samples(cnn(), 4))
    shutil.copytree(source, out := tmp_path / "out")
    onnxq("quantize", source, "-c", samples, "-o", out, "--effort", "plain", "--no-verify")
    assert module.inspect(out)["model"]["form"] == "qdq"
    assert module.debug(source, out, samples, quiet=True)["task"]["name"] == "segmentation"


@pytest.mark.parametrize("count", [5, 10, 16, 20, 33])
def test_held_out_samples_reach_both_branches_of_a_merged_decoder(translator, tmp_path, count):
    feeds = [{"input_ids": np.array([ids(text)])} for text in passages(count)]
    data, report = save_samples(tmp_path / "ids", feeds), tmp_path / "report.json"
    flags = ["--weights-only", "--weight-type", "int4", "--json-report", report]
    model = translator / "decoder_model_merged.onnx"
    onnxq("quantize", model, "-c", data, "-o", tmp_path / "out.onnx", *flags)
    assert json.loads(report.read_text())["verification"]["unchecked_layers"] == []
