"""Text as samples, and the inputs that are filled in around tokens."""

import json
import shutil
import sys

import judge
import numpy as np
import onnx
import pytest
from command import onnxq
from language import (
    CACHE,
    decoder,
    encoder,
    fed,
    ids,
    passages,
    refused,
    run,
    save_folder,
    save_tokenizer,
    write_text,
)
from models import cnn, parse, save_samples

import onnxq as module


@pytest.fixture
def model(tmp_path):
    return save_folder(tmp_path / "model", {"model": decoder()}, max_position_embeddings=16)


def write_lines(path, *records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def tokens_of(samples):
    return [sample["input_ids"][0].tolist() for sample in samples]


def test_each_line_becomes_all_of_a_decoders_inputs(model, tmp_path):
    samples, said = fed(write_text(tmp_path / "text.txt"), model)
    assert tokens_of(samples) == [ids(text) for text in passages()]
    for sample in samples:
        length = sample["input_ids"].shape[1]
        assert sample["attention_mask"].tolist() == [[1] * length]
        assert sample["position_ids"].tolist() == [list(range(length))]
        assert sample[CACHE].shape == (1, 0, 32)
    assert "filling in `attention_mask`, `position_ids`" in said


@pytest.mark.parametrize(
    ("encoding", "ending"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-16-be", "\r")]
)
def test_text_from_any_editor_reads_the_same(model, tmp_path, encoding, ending):
    lines = ["# w1 café", "\uff21 w2", "w3 \U0001f600"]
    text = f"{lines[0]} {ending}{ending}\t{lines[1]}{ending}{lines[2]}"
    (path := tmp_path / "TEXT.TXT").write_bytes(text.encode(encoding))
    assert tokens_of(fed(path, model)[0]) == [ids(line) for line in lines]


@pytest.mark.parametrize("word", ["PKI", "BMW", "{braces}"])
def test_prose_is_not_taken_for_another_format(model, tmp_path, word):
    (path := tmp_path / "text.txt").write_text(f"{word} w1\n")
    assert tokens_of(fed(path, model)[0]) == [ids("[UNK] w1")]


def test_json_lines_hold_text_pairs_and_chats(tmp_path):
    onnx.save(encoder(), bare := tmp_path / "bare.onnx")
    save_tokenizer(tmp_path / "words", frames=True)
    chat = [{"role": "user", "content": "w1 w2"}, {"role": "assistant", "content": "w3"}]
    records = {"text": "w4\nw5", "label": 1}, {"text": "w6", "text_pair": "w7"}, {"messages": chat}
    path = write_lines(tmp_path / "data.jsonl", *records)
    samples, _ = fed(path, bare, "--tokenizer", tmp_path / "words")
    assert tokens_of(samples) == [
        ids("[CLS] w4 w5 [SEP]"),
        ids("[CLS] w6 [SEP] w7 [SEP]"),
        ids("<user> w1 w2 <end> <assistant> w3 <end>"),
    ]
    assert samples[1]["token_type_ids"].tolist() == [[0, 0, 0, 1, 1]]


def test_a_fixed_length_is_padded_or_cut(tmp_path):
    folder = save_folder(tmp_path / "model", {"model": encoder("5")})
    save_tokenizer(folder, frames=True)
    (path := tmp_path / "text.txt").write_text("w1\nw1 w2 w3 w4 w5\n")
    samples, _ = fed(path, folder)
    assert tokens_of(samples) == [ids("[CLS] w1 [SEP] <end> <end>"), ids("[CLS] w1 w2 w3 [SEP]")]
    assert samples[0]["attention_mask"].tolist() == [[1, 1, 1, 0, 0]]


@pytest.mark.parametrize(
    ("flags", "most", "reason"), [([], 16, "context"), (["--max-tokens", 3], 3, "--max-tokens")]
)
def test_a_long_passage_is_cut_aloud(model, tmp_path, flags, most, reason):
    (path := tmp_path / "text.txt").write_text("w1 w2\n\n" + "w3 " * 100)
    samples, said = fed(path, model, *flags)
    assert tokens_of(samples) == [ids("w1 w2"), ids("w3") * most]
    [warning] = [line for line in said.splitlines() if line.startswith("warning: cut 1 passage")]
    assert all(part in warning for part in (f"{most} tokens", reason, "line 3"))


@pytest.mark.parametrize(
    ("name", "content", "complaints"),
    [
        ("a.txt", b"", ["a.txt", "holds no text"]),
        ("a.txt", b"\xef\xbb\xbf \r\n\r\n", ["holds no text"]),
        ("a.txt", "w1\r\ncafé\r\n".encode("cp1252"), ["line 2", "UTF-8"]),
        ("a.jsonl", b'{"text": "w1"}\n{"text": "w2\n', ["line 2", "JSON"]),
        ("a.jsonl", b'{"text": "w1"}\n{"text": " "}\n', ["line 2", "empty"]),
        ("a.jsonl", b'{"text": ["w1"]}\n', ["line 1", "string `text`"]),
        ("a.jsonl", b'{"text": %b}' % (b"[" * 50 + b"]" * 50), ["line 1", "levels deep"]),
        ("a.jsonl", b'{"prompt": "w1"}\n', ["`input_ids`", "`prompt`", "`text`"]),
        ("a.jsonl", b'{"messages": ["w1"]}\n', ["line 1", "`role`"]),
        ("a.jsonl", b'{"messages": [{"role": "tool", "content": ""}]}', ["line 1", "not known"]),
    ],
)
def test_bad_text_is_named_and_nothing_is_written(model, tmp_path, name, content, complaints):
    (tmp_path / name).write_bytes(content)
    said = refused(model, tmp_path / name)
    assert all(complaint in said for complaint in complaints), said


def test_bad_lines_can_be_skipped(model, tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"text": "w1"}\n{"text": ""}\n{\n{"text": "w2"}\n')
    samples, said = fed(path, model, "--skip-bad")
    assert tokens_of(samples) == [ids("w1"), ids("w2")]
    assert "skipped 2" in said


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("tokenizer.json", None, "give --tokenizer"),
        ("tokenizer.json", '{"w1": 0}', "is not a tokenizer"),
        ("tokenizer.json", "version https://git-lfs", "git lfs pull"),
        ("tokenizer.json", "{", "not a JSON object"),
        ("config.json", '{"vocab_size": "8"}', "`vocab_size` has a value of the wrong kind"),
        ("config.json", '{"text_config": 1}', "`text_config` has a value of the wrong kind"),
        ("tokenizer_config.json", '{"chat_template": [1]}', "need a chat template"),
        ("tokenizer_config.json", None, "need a chat template"),
        ("chat_template.jinja", "{% for", "damaged"),
        ("config.json", '{"vocab_size": 8}', "knows only 8"),
    ],
)
def test_a_missing_or_wrong_tokenizer_is_named(model, tmp_path, name, content, complaint):
    (model / name).write_text(content) if content else (model / name).unlink()
    path = write_lines(tmp_path / "a.jsonl", {"messages": [{"role": "user", "content": "w9"}]})
    assert complaint in refused(model, path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_chat_template_from_any_editor_reads_the_same(model, tmp_path, encoding):
    (model / "chat_template.jinja").write_text("café {{ messages[0].content }}", encoding)
    path = write_lines(tmp_path / "a.jsonl", {"messages": [{"role": "user", "content": "w9"}]})
    assert tokens_of(fed(path, model)[0]) == [ids("café w9")]


def test_lines_of_unicode_spaces_are_blank(model, tmp_path):
    (path := tmp_path / "a.txt").write_text("w1\n\xa0\n\u3000\u2003\n\u200b\nw2\n", "utf-8")
    assert tokens_of(fed(path, model)[0]) == [ids("w1"), ids("w2")]


def test_a_folder_of_text_is_read_without_its_paperwork(model, tmp_path):
    (folder := tmp_path / "text/more").mkdir(parents=True)
    files = {"a.txt": "w1\nw2", "empty.txt": "", "README.md": "w9", "dataset_info.json": "{}"}
    files |= {"more/c.jsonl": '{"text": "w4"}', "more/d.csv": "id,text\n1,w5"}
    for name, content in files.items():
        (folder.parent / name).write_text(content)
    (folder / "b.TXT").write_text("w3", "utf-16")
    samples, said = fed(folder.parent, model)
    assert tokens_of(samples) == [ids(f"w{i}") for i in range(1, 6)]
    assert "skipped 2 other files" in said
    report = ["--json-report", folder / "c.jsonl"]
    assert "would overwrite" in refused(model, folder.parent, *report, code=2)
    (folder / "e.txt").write_bytes(b"w1\n\xe9")
    assert "e.txt, line 2" in refused(model, folder.parent)


def write_numbered(path, count):
    """Line `n` spells `n` in base 20."""
    path.write_text("".join(f"w{n // 400} w{n // 20 % 20} w{n % 20}\n" for n in range(count)))
    return path


def numbers_of(samples):
    return [int((np.array(row) - ids("w0")) @ [400, 20, 1]) for row in tokens_of(samples)]


def test_a_long_text_is_drawn_from_evenly_and_aloud(model, tmp_path):
    path = write_numbered(tmp_path / "a.txt", 8000)
    samples, said = fed(path, model)
    drawn = numbers_of(samples)
    assert len(drawn) == 512
    assert drawn == sorted(set(drawn))
    assert np.histogram(drawn, 4, (0, 8000))[0].min() > 90
    assert "drawing 512 of the 8000 passages" in said
    assert numbers_of(fed(path, model, "--skip-bad")[0]) == drawn
    assert numbers_of(fed(path, model, "--seed", 1)[0]) != drawn
    assert numbers_of(fed(path, model, "--max-samples", 600)[0]) == list(range(600))


def test_skipping_bad_lines_reads_no_more_than_is_needed(model, tmp_path):
    (path := tmp_path / "a.txt").write_bytes(b"w1\n\xe9\nw2\n\xe9\nw3\n")
    samples, said = fed(path, model, "--max-samples", 2, "--skip-bad")
    assert tokens_of(samples) == [ids("w1"), ids("w2")]
    assert "skipped 1 " in said


def test_a_long_text_stays_paired_with_another_stream(model, tmp_path):
    path = write_numbered(tmp_path / "a.txt", 600)
    np.save(places := tmp_path / "places.npy", np.arange(600).repeat(3).reshape(600, 3))
    streams = f"input_ids={path},position_ids={places}"
    onnxq("samples", streams, "--model", model, "-o", tmp_path / "out", "--max-samples", 3)
    samples = [np.load(file) for file in sorted((tmp_path / "out").iterdir())]
    assert numbers_of(samples) == [s["position_ids"][0, 0] for s in samples] == [0, 1, 2]


def test_a_python_that_cannot_tokenize_is_named(model, tmp_path):
    text = write_text(tmp_path / "text.txt")
    (bare := tmp_path / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    bare.chmod(0o755)
    assert "pip install tokenizers" in refused(model, text, "--python", bare)
    assert "give --python" in refused(model, text, "--python", tmp_path / "none")
    assert "give --python" in refused(model, text, "--python", shutil.which("false"))


def test_text_for_a_model_without_tokens_is_refused(tmp_path):
    folder = save_folder(tmp_path / "model", {"model": cnn()})
    assert "no `input_ids`" in refused(folder, write_text(tmp_path / "text.txt"))


def test_arrays_need_only_the_tokens(model, tmp_path):
    np.save(path := tmp_path / "ids.npy", np.arange(12).reshape(4, 3))
    samples, _ = fed(path, model)
    assert tokens_of(samples) == np.arange(12).reshape(4, 3).tolist()
    assert run(model / "model.onnx", samples[0])["logits"].shape == (1, 3, 32)
    record = {"input_ids": [[9, 8]], "text": "w1"}
    assert tokens_of(fed(write_lines(tmp_path / "ids.txt", record), model)[0]) == [[9, 8]]


def test_filled_inputs_follow_a_given_mask_and_cache(model, tmp_path):
    tokens = np.ones((2, 3), np.int64)
    padded = {"input_ids": tokens, "attention_mask": np.array([[0, 1, 1], [1, 1, 1]])}
    cached = {"input_ids": tokens, CACHE: np.ones((2, 4, 32), np.float32)}
    [first, second], _ = fed(save_samples(tmp_path / "given", [padded, cached]), model)
    assert first["position_ids"].tolist() == [[0, 0, 1], [0, 1, 2]]
    assert first[CACHE].shape == (2, 0, 32)
    assert second["position_ids"].tolist() == [[4, 5, 6]] * 2
    assert second["attention_mask"].tolist() == [[1] * 7] * 2


def test_filled_inputs_follow_the_state(model, tmp_path):
    np.save(path := tmp_path / "ids.npy", np.arange(8).reshape(4, 2))
    samples, _ = fed(path, model, "--state", f"present.0.key={CACHE}")
    assert [s["position_ids"].tolist() for s in samples] == [[[i, i + 1]] for i in (0, 2, 4, 6)]
    assert [s["attention_mask"].sum() for s in samples] == [2, 4, 6, 8]


def test_one_error_names_every_missing_input(tmp_path):
    names = ["attention_mask", *(f"memory{i}" for i in range(6))]
    inputs = "".join(f", float[1,4] {name}" for name in names)
    text = f"(int64[1,4] input_ids{inputs}) => (y) {{ y = Sum({', '.join(names)}) }}"
    folder = save_folder(tmp_path / "model", {"model": parse(text)})
    np.savez(path := tmp_path / "ids.npz", input_ids=np.ones((4, 4), np.int64))
    said = refused(folder, path)
    assert all(f"`{name}`" in said for name in names)


def test_text_gives_the_model_that_its_arrays_give(model, tmp_path):
    text = write_text(tmp_path / "text.txt", 12)
    samples, _ = fed(text, model)
    options = {"weights_only": True, "weight_type": "int4", "quiet": True}
    from_text = module.quantize(model, tmp_path / "out", text, **options)
    assert from_text.path == tmp_path / "out/model.onnx"
    assert from_text.model == module.quantize(model / "model.onnx", None, samples, **options).model
    runs = (judge.infer(path, samples)["logits"] for path in (model / "model.onnx", from_text.path))
    assert judge.sqnr(*runs) > 15


def test_prefill_and_decoding_are_timed_apart(model, tmp_path):
    text, report = write_text(tmp_path / "text.txt"), tmp_path / "report.json"
    flags = ["--dynamic", "--eval", text, "--json-report", report]
    summary = onnxq("quantize", model, "-o", tmp_path / "out", *flags).stdout
    checked = json.loads(report.read_text())["verification"]
    assert checked["prefill_tokens"] == len(ids(passages()[0]))
    assert f"prefill    {checked['speed']['speedup']:.2f}x" in summary
    assert f"decoding   {checked['decoding_speed']['speedup']:.2f}x" in summary
