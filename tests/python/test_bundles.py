"""The files of `--bundle transformers.js` and `sherpa-onnx`. tests/toolchains/ runs the loaders."""

import json
import os

import language
import numpy as np
import onnx
import pytest
from command import onnxq
from models import cnn, initializers, nodes, parse, transformer

import onnxq as module

SUFFIXES = ["", "_quantized", "_uint8", "_int8", "_fp16", "_q4", "_q4f16"]
FOR_BROWSERS = ["--bundle", "transformers.js"]
SECTION, DECLARATION = "transformers.js_config", "use_external_data_format"


@pytest.fixture
def source(tmp_path):
    return language.save_folder(tmp_path / "source", {"onnx/model": language.encoder()})


def declare(folder, section):
    (folder / "config.json").write_text(json.dumps({"z": 1, SECTION: section, "a": 2}))


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def test_each_dtype_has_its_form_and_its_row_in_the_card(source, tmp_path):
    (source / "README.md").write_text("# My model")
    for name in ["model_bnb4.onnx", "model_q4.onnx"]:
        (source / "onnx" / name).write_text("another's work")
    text, out = language.write_text(tmp_path / "text.txt"), tmp_path / "out"
    result = module.quantize(source, out, text, bundle="transformers.js", quiet=True)
    written = contents(out)
    assert {name for name in written if "/" in name} == {f"onnx/model{s}.onnx" for s in SUFFIXES}
    for name in ["onnx/model.onnx", "config.json", "tokenizer.json"]:
        assert written[name] == (source / name).read_bytes()
    assert written["onnx/model_uint8.onnx"] == written["onnx/model_quantized.onnx"]

    def weight_types(suffix):
        weights = initializers(onnx.load(out / f"onnx/model{suffix}.onnx")).values()
        return {weight.dtype.name for weight in weights if weight.size > 256}

    assert "uint8" in weight_types("_uint8")
    assert (weight_types("_int8"), weight_types("_fp16")) == ({"int8"}, {"float16"})
    for suffix in ["_q4", "_q4f16"]:
        assert nodes(onnx.load(out / f"onnx/model{suffix}.onnx"), "MatMulNBits")
    card = written["README.md"].decode()
    assert card.startswith("# My model\n\n")
    assert len(result["models"]) == len(SUFFIXES) - 1
    for report in result["models"]:
        name, size = os.path.relpath(report["output"]["path"], out), report["output"]["bytes"]
        assert size == len(written[name])
        assert report["verification"]["samples"] > 0
        assert f" {size / 1000:.1f} kB |" in card.partition(f"`{name}`")[2].partition("\n")[0]


@pytest.mark.parametrize("place", ["model", "onnx/model"])
def test_a_folder_can_be_completed_in_place_and_again(tmp_path, place):
    source = language.save_folder(tmp_path / "source", {place: language.encoder()})
    before = contents(source)
    onnxq("quantize", source, *FOR_BROWSERS, "-o", source)
    first = contents(source)
    assert before.items() <= first.items()
    assert first["README.md"].count(b"Not measured") == len(SUFFIXES) - 1
    with (source / "README.md").open("a") as card:
        card.write("Thanks.\n")
    onnxq("quantize", source, *FOR_BROWSERS, "-o", source)
    assert contents(source) == first | {"README.md": first["README.md"] + b"Thanks.\n"}


def test_the_settings_are_mended_where_they_would_mislead(tmp_path):
    source = language.save_folder(tmp_path / "source", {"model": transformer()})
    cache = {"kv_cache_dtype": {"q4f16": "float16"}}
    devices = {"device_config": {"webgpu": cache | {"dtype": "q4"}}}
    declare(source, {DECLARATION: {"model_q4.onnx": 9}} | cache | devices)
    for _ in range(2):
        onnxq("quantize", source, *FOR_BROWSERS, "--external-data", "-o", tmp_path / "out")
    config = json.loads((tmp_path / "out/config.json").read_text())
    assert list(config) == ["z", SECTION, "a"]
    counts = {f"model{suffix}.onnx": 1 for suffix in SUFFIXES[1:]} | {"model_q4.onnx": 9}
    assert config[SECTION] == {DECLARATION: counts, "device_config": {"webgpu": {"dtype": "q4"}}}
    for name, count in counts.items():
        assert len(list(tmp_path.glob(f"out/onnx/{name}_data*"))) == count
        onnx.checker.check_model(tmp_path / "out/onnx" / name, full_check=True)


def test_weights_are_spread_evenly_over_the_declared_files(tmp_path):
    source = language.save_folder(tmp_path / "source", {"model": transformer()})
    onnxq("quantize", source, "-o", tmp_path / "whole")
    declare(source, {DECLARATION: 2})
    onnxq("quantize", source, "-o", tmp_path / "split")
    small, large = sorted(path.stat().st_size for path in tmp_path.glob("split/model.onnx_data*"))
    assert large < 3 * small
    whole, split = (
        initializers(onnx.load(tmp_path / f / "model.onnx")) for f in ["whole", "split"]
    )
    assert all(np.array_equal(weight, split[name]) for name, weight in whole.items())


@pytest.mark.parametrize(
    ("files", "flags", "code", "message"),
    [
        ({}, ["--weight-type", "int4"], 2, "drop --weight-type"),
        ({}, ["--save-float", "float.onnx"], 2, "writes several"),
        ({}, ["--min-sqnr", "200", "-c", "text.txt"], 3, "onnx/model_quantized.onnx: "),
        ({"source/config.json": None}, [], 1, "no config.json lies beside"),
        ({"source/config.json": "[" * 100_000}, [], 1, "is not a JSON object"),
        ({"source/config.json": {SECTION: {DECLARATION: -1}}}, [], 1, "number of files up to 100"),
        ({"out/config.json": {"other": "model"}}, [], 2, "differs from"),
        ({"out/onnx/model_q4.onnx": "another's"}, [], 2, "onnxq did not write"),
        ({"out/onnx/model_q4.onnx_data": "another's"}, ["--external-data"], 2, "would overwrite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_bundle_changes_no_file(source, tmp_path, files, flags, code, message):
    language.write_text(tmp_path / "text.txt")
    for name, content in files.items():
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if content:
            path.write_text(content if isinstance(content, str) else json.dumps(content))
    before = contents(tmp_path)
    said = onnxq("quantize", source, *FOR_BROWSERS, *flags, "-o", "out", code=code, cwd=tmp_path)
    assert message in said.stderr
    assert contents(tmp_path) == before


def test_names_stay_text_in_the_card(tmp_path):
    model, name = language.encoder(), "`|<b>\n<!-- onnxq: end -->\n"
    model.graph.node[-1].output[0] = model.graph.output[0].name = name
    source = language.save_folder(tmp_path / "source", {"a|`<i>": model})
    text = language.write_text(tmp_path / "text.txt")
    onnxq("quantize", source, "-c", text, *FOR_BROWSERS, "-o", tmp_path / "out")
    rows = [row for row in (tmp_path / "out/README.md").read_text().splitlines() if "onnx/" in row]
    assert len(rows) == len(SUFFIXES)
    for row in rows:
        assert row.count("|") == 7
        assert "<" not in "".join(row.split("`")[::2])


def test_a_model_of_bitsandbytes_blocks_is_not_taken_for_a_float_one(source, tmp_path):
    text = """(float[1,16] x) => (float[1,2] y) {
        y = com.microsoft.MatMulBnb4<K=16, N=2, block_size=16, quant_type=1>(x, codes, peaks)
    }"""
    blocks = parse(text, 17, {"com.microsoft": 1}, codes=np.zeros(16, np.uint8), peaks=np.ones(2))
    onnx.save(blocks, source / "onnx/model_bnb4.onnx")
    said = onnxq("quantize", source, "-o", tmp_path / "out").stderr
    assert "left out what is quantized already: `onnx/model_bnb4.onnx`" in said


@pytest.fixture
def transducer(tmp_path):
    """Only the names are a transducer's."""
    folder = tmp_path / "transducer"
    folder.mkdir()
    for part in ["encoder", "decoder", "joiner"]:
        onnx.save(transformer(), folder / f"{part}-1.onnx")
    for name in ["tokens.txt", "bpe.vocab", "encoder-1.int8.onnx"]:
        (folder / name).write_text(name)
    return folder


@pytest.mark.parametrize(
    ("flags", "operator"),
    [
        ([], "MatMulInteger"),
        (["--weights-only"], "Cast"),
        (["--weight-type", "int4"], "MatMulNBits"),
    ],
)
def test_sherpa_gets_its_names_and_a_form_for_old_runtimes(transducer, tmp_path, flags, operator):
    said = onnxq("quantize", transducer, "--bundle", "sherpa-onnx", *flags, "-o", tmp_path / "out")
    models = {f"{part}-1.int8.onnx" for part in ["encoder", "decoder", "joiner"]}
    assert contents(tmp_path / "out").keys() == models | {"tokens.txt", "bpe.vocab"}
    assert nodes(onnx.load(tmp_path / "out/encoder-1.int8.onnx"), operator)
    assert "many builds" not in said.stderr


def test_a_model_that_sherpas_old_runtimes_cannot_load_draws_a_warning(tmp_path):
    model = parse(
        "(float[1,4,8,8] x) => (y) { y = GroupNormalization<num_groups=2>(x, g[4], b[4]) }", 21
    )
    onnx.save(model, tmp_path / "model.onnx")
    said = onnxq("quantize", "model.onnx", "--bundle", "sherpa-onnx", "-o", ".", cwd=tmp_path)
    assert "many builds of sherpa-onnx hold 1.17" in said.stderr
    assert (tmp_path / "model.int8.onnx").exists()


def test_a_transducer_without_the_flag_keeps_its_names_and_is_told_of_it(transducer, tmp_path):
    (transducer / "encoder-1.int8.onnx").unlink()
    assert "--bundle sherpa-onnx" in onnxq("quantize", transducer, "-o", tmp_path / "out").stderr
    assert (tmp_path / "out/joiner-1.onnx").exists()


@pytest.mark.parametrize("loader", ["transformers.js", "sherpa-onnx"])
def test_the_output_must_be_a_folder(job, loader):
    assert "must be a folder" in job(cnn()).fail("--bundle", loader, code=2)
