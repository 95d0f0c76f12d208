"""Samples shaped like PyTorch's and Hugging Face's, and the progress bar."""

import io
import sys
from collections import UserDict

import numpy as np
import pytest
from models import cnn, draw_samples, parse

import onnxq

pytestmark = pytest.mark.filterwarnings("ignore::onnxq.QuantizationWarning")
IMAGES = [sample["x"] for sample in draw_samples(cnn(), 6)]
TEXT_MODEL = parse("""(int64[n,t] input_ids, int64[n,t] attention_mask) => (y) {
    e = Gather(table[32,16], input_ids)  h = MatMul(e, w[16,16])
    mask = Cast<to=1>(attention_mask)  y = MatMul(mask, h)
}""")
TOKENS = [[3, 9, 27], [1, 2, 4, 8, 16], [30, 5]]


class Tensor:
    """Like a torch.Tensor with a gradient on a GPU, it takes two steps to become an array."""

    dtype = "torch.float32"

    def __init__(self, array, steps=()):
        self.array, self.steps = np.asarray(array), steps

    def detach(self):
        return Tensor(self.array, (*self.steps, "detach"))

    def cpu(self):
        return Tensor(self.array, (*self.steps, "cpu"))

    def numpy(self):
        assert set(self.steps) == {"detach", "cpu"}
        return self.array


class Dataset:
    def __len__(self):
        return len(IMAGES)

    def __getitem__(self, index):
        return Tensor(IMAGES[index % len(IMAGES)][0]), 7


def quantized(model, samples, **options):
    return onnxq.quantize(model, None, samples, effort="plain", no_verify=True, **options).model


@pytest.mark.parametrize(
    "samples",
    [
        [Tensor(image) for image in IMAGES],
        Tensor(np.concatenate(IMAGES)),
        ([Tensor(image), Tensor([7])] for image in IMAGES),
        [({"x": Tensor(image)}, Tensor([7])) for image in IMAGES],
        [(image, 7) for image in IMAGES],
        [[image, np.array([7])] for image in IMAGES],
        [[image[0]] for image in IMAGES],
        Dataset(),
        UserDict(x=Tensor(np.concatenate(IMAGES))),
    ],
)
def test_images_in_any_form_give_the_same_model(samples):
    assert quantized(cnn(), samples) == quantized(cnn(), IMAGES)


def test_a_tokenizers_output_and_a_datasets_rows_give_the_same_model():
    masks = [[1] * len(ids) for ids in TOKENS]
    rows = [{"input_ids": i, "attention_mask": m} for i, m in zip(TOKENS, masks, strict=True)]
    feeds = [{name: np.array([row[name]]) for name in row} for row in rows]
    expected = quantized(TEXT_MODEL, feeds)
    assert quantized(TEXT_MODEL, UserDict(input_ids=TOKENS, attention_mask=masks)) == expected
    others = {
        "text": "a cat",
        "label": 1,
        "answers": {"start": [1]},
        "spans": [[1], []],
        "id": None,
    }
    assert quantized(TEXT_MODEL, (row | others for row in rows)) == expected
    assert quantized(TEXT_MODEL, UserDict(rows[0])) == quantized(TEXT_MODEL, feeds[:1])


@pytest.mark.parametrize(
    ("samples", "said"),
    [
        ([{"input_ids": TOKENS, "attention_mask": [[1]]}], "`input_ids`: sample 0 has rows"),
        ({"input_ids": TOKENS, "attention_mask": [[1]]}, "differ in length"),
        ({"train": type("Split", (), {"features": {}})()}, "give one split"),
        ([(1, 2)], "does not start with an array"),
    ],
)
def test_what_cannot_be_fed_is_explained(samples, said):
    with pytest.raises(onnxq.Error, match=said):
        quantized(TEXT_MODEL, samples)


@pytest.mark.parametrize(
    ("is_terminal", "options", "is_shown"),
    [
        (True, {}, True),
        (False, {}, False),
        (True, {"quiet": True}, False),
        (True, {"progress": lambda *_: None}, False),
    ],
)
def test_a_terminal_gets_a_progress_bar(monkeypatch, is_terminal, options, is_shown):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    quantized(cnn(), IMAGES, **options)
    assert ("calibrating" in stream.getvalue() and "/6" in stream.getvalue()) == is_shown
