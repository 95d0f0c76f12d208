"""Text in tables: CSV, TSV, JSON, Parquet and Arrow."""

import csv
import io
import json
import random

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
from language import encoder, fed, ids, refused, save_folder, save_tokenizer
from models import cnn

ROWS = [
    {"id": 7, "query": "w1 w2", "passage": "café w3", "label": 0.5},
    {"id": 8, "query": "w4", "passage": "w5\nw6", "label": float("nan")},
]
PAIRS = ["w1 w2 [SEP] café w3", "w4 [SEP] w5 w6"]


@pytest.fixture
def model(tmp_path):
    folder = save_folder(tmp_path / "model", {"model": encoder()})
    save_tokenizer(folder, frames=True)
    return folder


def read(path, model, *flags):
    samples, said = fed(path, model, *flags)
    return [sample["input_ids"][0, 1:-1].tolist() for sample in samples], said


def as_csv(rows, **dialect):
    writer = csv.DictWriter(text := io.StringIO(), rows[0], **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def write_arrow_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as stream:
        stream.write(table)


BY_COLUMN = {key: {str(i): row[key] for i, row in enumerate(ROWS)} for key in ROWS[0]}
SAVED = {
    "plain.csv": as_csv(ROWS).encode(),
    "excel.csv": ("sep=;\r\nExport;;;\r\n;;;\r\n" + as_csv(ROWS, delimiter=";")).encode(
        "utf-8-sig"
    ),
    "excel.txt": as_csv(ROWS, delimiter="\t").encode("utf-16"),
    "quoted.tsv": as_csv(ROWS, delimiter="\t", quoting=csv.QUOTE_ALL).encode(),
    "joined.csv": (as_csv(ROWS[:1]) + "\ufeff" + as_csv(ROWS[1:])).encode(),
    "capitals.csv": as_csv(ROWS).replace("query,passage", " Query , PASSAGE").encode(),
    "no_extension": as_csv(ROWS).encode(),
    "lines.jsonl": "\n".join(map(json.dumps, ROWS)).encode(),
    "lines.json": "\n".join(map(json.dumps, ROWS)).encode(),
    "array.json": json.dumps(ROWS).encode(),
    "indented.json": json.dumps(ROWS, indent=2).encode("utf-16"),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}, indent=2).encode(),
    "pandas.json": json.dumps(BY_COLUMN).encode(),
    "lists.json": json.dumps([[row["query"], row["passage"]] for row in ROWS]).encode(),
    "table.parquet": pyarrow.parquet.write_table,
    "table.feather": pyarrow.feather.write_feather,
    "table.arrow": write_arrow_stream,
}


@pytest.mark.parametrize("name", SAVED)
def test_each_kind_of_table_gives_the_same_pairs(model, tmp_path, name):
    path, content = tmp_path / name, SAVED[name]
    content(pa.Table.from_pylist(ROWS), path) if callable(content) else path.write_bytes(content)
    samples, said = fed(path, model)
    assert [s["input_ids"][0, 1:-1].tolist() for s in samples] == [ids(pair) for pair in PAIRS]
    assert samples[1]["token_type_ids"].tolist() == [[0, 0, 0, 1, 1, 1]]
    assert name == "lists.json" or "as pairs" in said


@pytest.mark.parametrize(
    ("name", "content", "columns", "expected"),
    [
        ("a.tsv", "id\tsentence\tlabel\n1\tw1\t0\n", None, ["w1"]),
        ("a.tsv", 'premise\thypothesis\n" w1\tw2\nw3\t" w4 " w5\n', None,
         ["[UNK] w1 [SEP] w2", "w3 [SEP] [UNK] w4 [UNK] w5"]),
        ("a.csv", 'text\nw1 , w2\n"w3\nw4"\n', None, ["w1 [UNK] w2", "w3 w4"]),
        ("a.csv", ",text\n0,w1\n1,w2\n", None, ["w1", "w2"]),
        ("a.csv", "text,b,a\nw1,w2,w3\n", "a,b", ["w3 [SEP] w2"]),
        ("a.csv", "1;w1 , w2\n0;w3\n", "2", ["w1 [UNK] w2", "w3"]),
        ("a.csv", "label,text\n1,w1\n", "2", ["w1"]),
        ("a.txt", "w1\t1\nw2\t0\n", "1", ["w1", "w2"]),
        ("a.txt", "question, w1\nw2, w3\n", None, ["[UNK] w1", "[UNK] w3"]),
        ("a.jsonl", '{"prompt": "w1", "text": "w2"}', "prompt", ["w1"]),
        ("a.jsonl", '{"text": "w1", "text_pair": NaN, "label": NaN}', None, ["w1"]),
        ("a.jsonl", '{"text": "w1", "query": 3, "messages": null}', None, ["w1"]),
        ("a.json", '[{"query": null, "doc": "w1"}, {"query": "w2", "doc": "w3"}]', None,
         ["w2 [SEP] w3"]),
        ("a.json", '["w1", "w2"]', None, ["w1", "w2"]),
    ],
)  # fmt: skip
def test_columns_are_found_or_named(model, tmp_path, name, content, columns, expected):
    (path := tmp_path / name).write_text(content)
    flags = ["--text-columns", columns] if columns else []
    assert read(path, model, *flags)[0] == [ids(text) for text in expected]


@pytest.mark.parametrize("seed", range(6))
def test_what_the_csv_module_writes_is_read_back(model, tmp_path, seed):
    rng = random.Random(seed)
    pieces = ["w1", "w2", "café", ",", ";", '"', "|", "\t", "\n", "#", "text"]
    texts = [" ".join(["w3", *rng.choices(pieces, k=rng.randrange(6))]) for _ in range(80)]
    names = rng.sample(["text", "label", "note"], 3)
    rows = [{n: text if n == "text" else rng.choice(pieces) for n in names} for text in texts]
    dialect = {"delimiter": ",;\t"[seed % 3], "lineterminator": rng.choice(["\n", "\r\n"])}
    (path := tmp_path / "a.csv").write_bytes(as_csv(rows, **dialect).encode())
    known = [[w if w[0] in "wc#" else "[UNK]" for w in text.split()] for text in texts]
    assert read(path, model)[0] == [ids(" ".join(words)) for words in known]


def test_a_table_sorted_by_class_is_drawn_from(model, tmp_path):
    (path := tmp_path / "a.csv").write_text("text,label\n" + "w1,0\n" * 50 + "w2,1\n" * 50)
    drawn, said = read(path, model, "--max-samples", 10)
    assert len(drawn) == 10
    assert (drawn[0], drawn[-1]) == (ids("w1"), ids("w2"))
    assert "drawing 10 of the 100" in said


def test_what_is_left_out_or_doubtful_is_said(model, tmp_path):
    (path := tmp_path / "a.csv").write_text("text,label\nw1,0\n,1\n\xa0,1\n,\n", "utf-8")
    texts, said = read(path, model)
    assert texts == [ids("w1")]
    assert "skipped 2 rows" in said
    (path := tmp_path / "a.txt").write_text("w1\t0\nw2\t1\n")
    assert "is read as prose" in read(path, model)[1]


@pytest.mark.parametrize(
    ("name", "content", "flags", "complaints"),
    [
        ("a.csv", b"said,intent\nw1,question\n", [], ["`said`, `intent`", "--text-columns"]),
        ("a.tsv", b"w1\t0\nw2\t1\n", [], ["no header"]),
        ("a.csv", b"a,text\nw1,w2\n", ["--text-columns", "b"], ["`b`", "`a`, `text`"]),
        ("a.csv", b"w1,w2\n", ["--text-columns", "3"], ["column 3", "only 2"]),
        ("a.csv", b"text,label\nw1,0\nw2, w3,1\n", [], ["line 3", "3 cells"]),
        ("a.csv", b"text,label\nw2, w3,1\nw2, w3,1\nw2, w3,1\n", [], ["line 2", "3 cells"]),
        ("a.csv", b'text,label\nw1,0\n"w2,1\nw3,1\n', [], ["line 3", "quotation mark"]),
        ("a.csv", b"text,label\ncaf\xe9,0\n", [], ["line 2", "UTF-8"]),
        ("a.csv", b"text,label\nw\0,0\n", [], ["line 2", "NUL"]),
        ("a.csv", b"text,label\n,0\n", [], ["empty in every row"]),
        ("a.csv", b"text,label\n", [], ["holds no text"]),
        ("a.json", b'[\n{"text": "w1"},\n{"text": ', [], ["not valid JSON", "line 3"]),
        ("a.json", b'[{"text": "w1"}, {"text": 2}]', [], ["row 2", "string `text`"]),
        ("a.parquet", b"PAR1\x15\0\0", [], ["a.parquet", "download it again"]),
        ("a.parquet", b"version https://git-lfs.github.com/spec/v1\n", [], ["git lfs pull"]),
        ("a.xlsx", b"PK\3\4", [], ["spreadsheet", "CSV"]),
        ("a.zip", b"PK\3\4", [], ["unpack"]),
        ("a.jsonl.zst", b"\x28\xb5\x2f\xfd", [], ["unpack"]),
        ("a.m4a", b"\0\0\0\x1cftypM4A ", [], ["ffmpeg"]),
        ("a.pdf", b"%PDF-1.7", [], ["document"]),
        ("a.dat", b"\1\2\0\0\0\0\3", [], ["binary file"]),
    ],
)
def test_a_file_that_cannot_be_read_names_its_cause(
    model, tmp_path, name, content, flags, complaints
):
    (tmp_path / name).write_bytes(content)
    said = refused(model, tmp_path / name, *flags)
    assert all(complaint in said for complaint in complaints), said


def test_a_table_of_numbers_is_refused_as_that(tmp_path):
    folder = save_folder(tmp_path / "model", {"model": cnn()})
    (path := tmp_path / "a.tsv").write_text("1\t2\n")
    assert "numpy.savez" in refused(folder, path)
