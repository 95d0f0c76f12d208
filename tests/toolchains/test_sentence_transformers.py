"""sentence-transformers' exports in, and its ONNX backend out."""

import shutil
from pathlib import Path

import guides
import judge
import numpy as np
import onnx
import pytest
import transformers
from command import ROOT, onnxq
from made_up import centred_cosine, sentences, write_sentences
from models import nodes
from scripts import run
from sentence_transformers import CrossEncoder, SentenceTransformer, export_optimized_onnx_model
from sentence_transformers.sentence_transformer import modules
from tiny_transformers import WIDTH, save_bert

UNSEEN = sentences(20, start=30)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedder")
    steps = [
        modules.Transformer(str(save_bert(folder / "bert"))),
        modules.Pooling(WIDTH),
        modules.Dense(WIDTH, 24),
        modules.LayerNorm(24),
        modules.Normalize(),
    ]
    SentenceTransformer(modules=steps).save(str(folder / "torch"))
    SentenceTransformer(str(folder / "torch"), backend="onnx").save(str(folder / "onnx_model"))
    return folder / "onnx_model"


@pytest.fixture
def minilm(here, exported):
    write_sentences(here / "sentences.txt")
    return shutil.copytree(exported, here / "minilm")


def embed(folder, file="onnx/model.onnx"):
    model = SentenceTransformer(str(folder), backend="onnx", model_kwargs={"file_name": file})
    return model.encode(UNSEEN)


def test_the_embedder_guide_keeps_the_steps_that_have_weights(minilm):
    assert "embedding, inferred from `config.json`" in guides.quantize("A sentence embedder")
    loaded = guides.load("A sentence embedder")
    assert loaded["embeddings"].shape == (1, 24)
    assert 0.99 < centred_cosine(embed(minilm), loaded["model"].encode(UNSEEN)) < 1


def test_attention_runs_in_integers_in_an_optimized_export(here):
    # A narrower model would gain nothing from integers, and only be made smaller.
    model = SentenceTransformer(str(save_bert(here / "bert", width=384)), backend="onnx")
    model.save("wide")
    export_optimized_onnx_model(model, "O3", "wide")
    name = "onnx/model_O3.onnx"
    assert len(nodes(onnx.load(here / "wide" / name), "Attention")) == 2
    onnxq("quantize", "wide", "-c", write_sentences(here / "text.txt"), "-o", "out")
    assert judge.kernels(Path("out", name))["QAttention"] == 2
    assert centred_cosine(embed("wide", name), embed("out", name)) > 0.99


def test_the_reranker_guide(here):
    source = save_bert(here / "bert", transformers.BertForSequenceClassification, num_labels=1)
    CrossEncoder(str(source), backend="onnx").save("reranker")
    rows = [f"{query}\t{passage}" for query in sentences(6) for passage in sentences(5, start=6)]
    (here / "pairs.tsv").write_text("\n".join(["query\tpassage", *rows]) + "\n")
    assert "ranking, inferred from `config.json`" in guides.quantize("A reranker")
    loaded = guides.load("A reranker")
    assert sorted(entry["corpus_id"] for entry in loaded["ranked"]) == [0, 1]
    pairs = list(zip(UNSEEN, UNSEEN[::-1], strict=True))
    expected = CrossEncoder(str(source)).predict(pairs)
    assert centred_cosine(expected, loaded["model"].predict(pairs)) > 0.98


IDS = np.arange(5, 69)[None]
FEED = {"input_ids": IDS, "attention_mask": np.ones_like(IDS), "token_type_ids": np.zeros_like(IDS)}


def float_states(minilm):
    return judge.infer(minilm / "onnx/model.onnx", [FEED])["last_hidden_state"]


def test_the_npu_guide(minilm):
    assert "qnn ran 1 partition; no node fell back" in guides.quantize("A Qualcomm NPU")
    np.savez("feed.npz", **FEED)
    code = guides.code_of("A Qualcomm NPU", "python")
    code += "import numpy\nnumpy.save('y', session.run(None, dict(numpy.load('feed.npz')))[0])"
    # The emulator is in the environment that onnxq was built in.
    run(ROOT / ".deps/dev/bin/python", "-c", code, cwd=Path.cwd())
    assert judge.sqnr(float_states(minilm), np.load("y.npy")) > 15


def test_the_browser_guide(minilm):
    guides.quantize("The browser")
    feed = ", ".join(
        f"{name}: new ort.Tensor('int64', BigInt64Array.from({row[0].tolist()}, BigInt), [1, 64])"
        for name, row in FEED.items()
    )
    states = f"Array.from((await session.run({{{feed}}})).last_hidden_state.data)"
    assert (
        judge.sqnr(float_states(minilm), np.array(guides.load_in_node("The browser", states))) > 25
    )
