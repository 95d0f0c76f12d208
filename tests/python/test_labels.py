"""`--labels` scores both models on the user's true answers."""

import json
import shutil

import judge
import language
import numpy as np
import onnx
import pyarrow.parquet
import pytest
from labelled import (
    ALPHABET,
    SCALE,
    classifier,
    detector,
    outputs,
    quantize,
    read,
    recognizer,
    save_images,
    with_metadata,
)
from models import parse
from PIL import Image

CLASSES = ["zebra", "Sea lion", "ant"]
IMAGES = [*SCALE, "--eval", "val"]


@pytest.fixture
def classified(tmp_path):
    """Gives the images and their classes, of which a fifth are not the float model's."""
    onnx.save(
        with_metadata(classifier(), names=str(dict(enumerate(CLASSES)))), tmp_path / "model.onnx"
    )
    files = sorted(save_images(tmp_path / "val", 200).iterdir())
    truth = outputs(tmp_path / "model.onnx", files).argmax(-1)
    truth[::5] = (truth[::5] + 1) % 3
    return files, truth


def sort_into(files, names):
    for file, name in zip(files, names, strict=True):
        (file.parent / name).mkdir(exist_ok=True)
        yield file.rename(file.parent / name / file.name)


def test_class_folders_give_both_scores_and_their_paired_uncertainty(tmp_path, classified):
    files, truth = classified
    files = list(sort_into(files, [CLASSES[c].lower().replace(" ", "_") for c in truth]))
    scores, process = quantize(tmp_path, *IMAGES, "--labels", "val")
    score = scores["top1_accuracy"]
    right = outputs(tmp_path / "q.onnx", files).argmax(-1) == truth
    change = right.astype(float) - (np.arange(200) % 5 != 0)
    assert np.count_nonzero(change) > 3
    assert (score["float"], score["samples"]) == (pytest.approx(0.8), 200)
    assert score["quantized"] == pytest.approx(right.mean())
    assert score["drop"] == pytest.approx(-change.mean())
    assert score["uncertainty"] == pytest.approx(change.std() / 200**0.5, rel=0.15)
    assert f"top-1 accuracy 0.8000 -> {right.mean():.4f} on 200 samples" in process.stdout


@pytest.mark.parametrize(
    ("names", "said"),
    [(["0", "1", "2"], "numbers"), (["n01", "n02", "n03"], "in order from `n01`")],
)
def test_folders_without_the_models_names_go_by_number_or_order(tmp_path, classified, names, said):
    files, truth = classified
    list(sort_into(files, [names[c] for c in truth]))
    scores, process = quantize(tmp_path, *IMAGES, "--labels", tmp_path / "val/")
    assert scores["top1_accuracy"]["float"] == pytest.approx(0.8)
    assert said in process.stderr


LISTS = {
    "paddle.txt": ("", "data/val/{file}\t{name}\n", "utf-8"),
    "windows.txt": ("", "C:\\data\\val\\{file}\t{name} \r\n\r\n", "utf-16"),
    "quoted.txt": ("", '"{file}"\t"{name}"\tchecked\n', "utf-8"),
    "imagenet.txt": ("", "{file} {number}\r", "utf-8-sig"),
    "ljspeech.csv": ("", '{stem}|"said|{name}\n', "utf-8"),
    "excel.csv": ("Label;File_Name\r\n", '"{name}";{file}\r\n', "utf-8-sig"),
    "bare.csv": ("", "{file},{number}.0\n", "utf-8"),
    "rows.jsonl": ("", '{{"label": {number}, "path": "./val/{file}"}}\n', "utf-8"),
}


@pytest.mark.parametrize("kind", LISTS)
def test_each_kind_of_list_gives_the_same_score(tmp_path, classified, kind):
    header, line, encoding = LISTS[kind]
    lines = [
        line.format(file=file.name, stem=file.stem, name=CLASSES[number], number=number)
        for file, number in zip(*classified, strict=True)
    ]
    (tmp_path / kind).write_bytes((header + "".join(reversed(lines))).encode(encoding))
    score = quantize(tmp_path, *IMAGES, "--labels", kind)[0]["top1_accuracy"]
    assert (score["float"], score["samples"]) == (pytest.approx(0.8), 200)


def test_labels_of_samples_that_are_not_drawn_are_no_fault(tmp_path, classified):
    (tmp_path / "gt.txt").write_text("".join(f"{i:03}.png\tant\n" for i in range(0, 200, 2)))
    flags = ["--labels", "gt.txt", "--task", "classification", "--max-samples", 40]
    scores, process = quantize(tmp_path, *IMAGES, *flags)
    assert (
        f"{40 - scores['top1_accuracy']['samples']} --eval samples without a label"
        in process.stderr
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"000.png\tant\nlost.png\tant", "line 2: the label for `lost.png` matches no sample"),
        (b"train/000.png\tant", "the label for `train/000.png` matches no sample"),
        (b"000.png\tant\n001.png\tbee", "line 2: the class `bee` is neither a name"),
        (b"000.png\t1\n001.png\t3", "line 2: the class `3` is neither a name"),
        (b"000.png\tant\n000\tzebra", "line 2: `val/000.png` has another label already"),
        (b"000.png\tant\n001.png\tant\n002.png", "line 3: it has no label"),
        (b"000.png\tcaf\xe9", "line 1: it is not UTF-8"),
        (b"\n", "holds no labels"),
    ],
)
def test_a_bad_label_is_named(tmp_path, classified, content, message):
    (tmp_path / "gt.txt").write_bytes(content)
    stderr = quantize(tmp_path, *IMAGES, "--labels", "gt.txt", code=1)[1].stderr
    assert "`gt.txt`" in stderr
    assert message in stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--labels val", "give --eval"),
        ("--eval val --max-label-drop 0.1", "needs --labels"),
        ("--eval val --labels val --max-label-drop 2", "a fraction from 0 to 1"),
        ("--eval val --labels lost.txt", "no file or folder"),
        ("--eval val --labels val --task embedding", "this model's task is embedding"),
        ("--eval val --labels val --no-verify", "scored in verification"),
    ],
)
def test_wrong_usage_is_named(tmp_path, classified, flags, message):
    assert message in quantize(tmp_path, *SCALE, *flags.split(), code=2)[1].stderr


def test_a_budget_bounds_the_drop(tmp_path, classified):
    files, _ = classified
    truth = outputs(tmp_path / "model.onnx", files).argmax(-1)
    files = list(sort_into(files, [CLASSES[c] for c in truth]))
    assert quantize(tmp_path, *IMAGES, "--labels", "val")[0]["top1_accuracy"]["drop"] > 0.02
    quantize(tmp_path, *IMAGES, "--labels", "val", "--max-label-drop", 0.02)
    assert np.mean(outputs(tmp_path / "q.onnx", files).argmax(-1) != truth) <= 0.02


@pytest.mark.parametrize("table", ["rows.csv", "rows.jsonl", "rows.parquet"])
def test_a_column_labels_the_rows_that_are_drawn(tmp_path, table):
    model = parse("""(int64[b,n] input_ids) => (logits) {
        words = Gather(table[32,32], input_ids)
        mean = ReduceMean<axes=[1], keepdims=0>(words)
        logits = MatMul(mean, w[32,2])
    }""")
    names = {"0": "positive", "1": "negative"}
    config = {"architectures": ["TinyForSequenceClassification"], "id2label": names}
    language.save_folder(tmp_path, {"model": model}, **config)
    texts = language.passages(60)
    feeds = [{"input_ids": np.array([language.ids(text)])} for text in texts]
    truth = [int(y.argmax()) for y in judge.infer(tmp_path / "model.onnx", feeds)["logits"]]
    assert 10 < sum(truth) < 50
    rows = [{"text": text, "mood": number} for text, number in zip(texts, truth, strict=True)]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "rows.parquet")
    (tmp_path / "rows.jsonl").write_text("\n\n".join(map(json.dumps, rows)))
    lines = [f"{names[str(row['mood'])]},{row['text']}\n" for row in rows]
    (tmp_path / "rows.csv").write_text("mood,text\n" + "".join(lines))
    flags = ["--eval", table, "--max-samples", 25, "--labels"]
    score = quantize(tmp_path, *flags, "mood")[0]["top1_accuracy"]
    assert (score["float"], score["samples"]) == (1, 25)
    (tmp_path / "q.onnx").unlink()
    assert "--labels asks for `feeling`" in quantize(tmp_path, *flags, "feeling", code=1)[1].stderr


@pytest.mark.parametrize("source", ["metadata", "dictionary"])
def test_a_recognizer_is_scored_by_its_errors(tmp_path, source):
    metadata = {"character": "\n".join(ALPHABET)} if source == "metadata" else {}
    onnx.save(with_metadata(recognizer(), **metadata), tmp_path / "model.onnx")
    (tmp_path / "keys.txt").write_bytes("\r\n".join([*ALPHABET, ""]).encode("utf-8-sig"))
    files = sorted(save_images(tmp_path / "val", 20).iterdir())
    texts = [read(y, ["", *ALPHABET, " "]) for y in outputs(tmp_path / "model.onnx", files)]
    # Each label has one character more than the model reads, in its first word.
    lines = [f"{file.name}\tx{text}\n" for file, text in zip(files, texts, strict=True)]
    (tmp_path / "gt.txt").write_text("".join(lines))
    names = [] if metadata else ["--label-names", "keys.txt"]
    scores, _ = quantize(tmp_path, *IMAGES, "--labels", "gt.txt", *names)
    assert list(scores) == ["character_error_rate", "word_error_rate"]
    assert scores["character_error_rate"]["float"] == pytest.approx(20 / sum(map(len, texts), 20))
    assert scores["word_error_rate"]["float"] == pytest.approx(20 / len(" ".join(texts).split()))
    assert scores["character_error_rate"]["drop"] > 0


@pytest.fixture
def one_box(tmp_path):
    """Whatever it sees, the model finds class 1 in the middle quarter of its input."""
    rows = np.zeros((1, 6, 20))
    rows[0, :4] = 2
    rows[0, :, 0] = [32, 32, 32, 32, 0, 0.9]
    model = parse(
        """(float[1,3,64,64] x) => (y) {
        flat = Flatten(x) h = MatMul(flat, w[12288,1]) faint = Mul(h, tiny) y = Add(rows, faint)
    }""",
        rows=rows,
        tiny=1e-9,
    )
    onnx.save(model, tmp_path / "model.onnx")
    save_images(tmp_path / "val", 4, size=(150, 200))
    (tmp_path / "labels").mkdir()
    return [*IMAGES, "--task", "detection", "--labels"]


@pytest.mark.parametrize(
    ("resize", "box"),
    [("stretch", "0.5 0.5"), ("letterbox", f"0.5 {2 / 3}"), ("crop", "0.376 0.5")],
)
def test_boxes_are_compared_in_the_image_itself(tmp_path, one_box, resize, box):
    for i in range(4):
        (tmp_path / f"labels/{i:03}.txt").write_text(f"1 0.5 0.5 {box}\n")
    assert quantize(tmp_path, *one_box, "labels", "--resize", resize)[0]["map50_95"]["float"] == 1
    # This box overlaps by 0.72, so it passes five thresholds of ten.
    width, height = map(float, box.split())
    for i in range(4):
        (tmp_path / f"labels/{i:03}.txt").write_text(f"1 0.5 0.5 {width * 0.72} {height}\n")
    assert quantize(tmp_path, *one_box, "labels", "--resize", resize)[0]["map50_95"]["float"] == 0.5


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("000.txt", "1 0,5 0,5 0,5 0,5", "line 1: `0,5` is not a number"),
        ("000.txt", "\n1 0.5 0.5 0.5", "line 2: it has 4 numbers"),
        ("000.txt", "1 100 75 100 75", "divide by the image's width"),
        ("000.txt", "2 0.5 0.5 0.5 0.5", "the model's are 0 to 1"),
        ("lost.txt", "", "the label for `lost` matches no sample"),
        ("coco.json", '{"images": [', "is not valid JSON"),
        ("coco.json", "[]", "has no list `categories`"),
        ("coco.json", '{"categories": [], "images": [{"id": 1}]}', "entry 1 of `images`"),
    ],
)
def test_a_bad_box_is_named(tmp_path, one_box, name, content, message):
    (tmp_path / "labels" / name).write_text(content)
    labels = "labels/coco.json" if name == "coco.json" else "labels"
    stderr = quantize(tmp_path, *one_box, labels, code=1)[1].stderr
    assert f"`labels/{name}`" in stderr
    assert message in stderr


@pytest.mark.parametrize("seed", range(5))
def test_a_mangled_label_file_is_read_or_refused(tmp_path, seed):
    onnx.save(detector(), tmp_path / "model.onnx")
    save_images(tmp_path / "val", 2, size=(64, 64))
    coco = {
        "images": [{"id": i, "file_name": f"00{i}.png", "width": 64, "height": 64} for i in (0, 1)],
        "categories": [{"id": i, "name": name} for i, name in enumerate("abc")],
        "annotations": [{"image_id": 1, "category_id": 2, "bbox": [1, 2, 30, 40], "iscrowd": 0}],
    }
    rng = np.random.default_rng(seed)
    odd = [None, -1, 1e300, "", "x", [], {}, [1, 2], True]
    for _ in range(6):
        mangled = json.loads(json.dumps(coco))
        entry = rng.choice(mangled[rng.choice(list(coco))])
        entry[rng.choice(list(entry))] = odd[rng.integers(len(odd))]
        (tmp_path / "coco.json").write_text(json.dumps(mangled))
        scores, process = quantize(tmp_path, *IMAGES, "--labels", "coco.json", code=None)
        assert process.returncode in (0, 1)
        if scores:
            assert 0 <= scores["map50_95"]["float"] <= 1
        else:
            assert "`coco.json`" in process.stderr or "all empty" in process.stderr


def test_a_text_detector_is_scored_by_the_regions_that_match(tmp_path):
    model = parse(
        """(float[1,3,64,64] x) => (y) { h = Conv(x, w, b) y = Sigmoid(h) }""",
        w=np.full((1, 3, 1, 1), -4.0),
        b=[6.0],
    )
    onnx.save(model, tmp_path / "model.onnx")
    page = np.full((128, 128, 3), 255, np.uint8)
    for top in (10, 50, 90):
        page[top : top + 16, 20:100] = 0
    (tmp_path / "val").mkdir()
    Image.fromarray(page).save(tmp_path / "val/page.png")
    shutil.copy(tmp_path / "val/page.png", tmp_path / "val/copy.png")

    def region(top, text):
        corners = [[12, top - 8], [108, top - 8], [108, top + 24], [12, top + 24]]
        return {"transcription": text, "points": corners}

    # One is found, one is not to be counted, one is missed, and a third find has no label.
    regions = json.dumps([region(10, "found"), region(50, "###"), region(200, "missed")])
    (tmp_path / "gt.txt").write_text(f"val/page.png\t{regions}\nval/copy.png\t{regions}\n")
    scores, _ = quantize(tmp_path, *IMAGES, "--task", "segmentation", "--labels", "gt.txt")
    assert scores["hmean"]["float"] == 0.5
