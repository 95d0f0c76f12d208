"""The scores on `--labels`, against pycocotools and jiwer."""

import json
import re

import jiwer
import numpy as np
import onnx
import pytest
import soundfile
import torch
import torchvision
import transformers
from command import onnxq
from labelled import (
    ALPHABET,
    SCALE,
    detector,
    outputs,
    quantize,
    read,
    recognizer,
    save_images,
    with_metadata,
)
from made_up import RATE, sentences, write_clips
from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from tiny_transformers import export, save_whisper

CATEGORIES = {7: "cat", 2: "dog", 90: "ant"}  # In the model's order.
SIDE = 64


def detections(model, images):
    """In COCO's format for results."""
    found = []
    for image, rows in enumerate(torch.from_numpy(outputs(model, images))):
        boxes = torchvision.ops.box_convert(rows[:4].T, "cxcywh", "xyxy")
        scores, kinds = rows[4:].max(0)
        for i in torchvision.ops.batched_nms(boxes, scores, kinds, 0.7):
            box = torchvision.ops.box_convert(boxes[i].clamp(0, SIDE), "xyxy", "xywh").tolist()
            kind = list(CATEGORIES)[kinds[i]]
            found.append(
                {"image_id": image, "category_id": kind, "bbox": box, "score": float(scores[i])}
            )
    return found


def coco_map(labels, found):
    truth = COCO(labels)
    evaluation = COCOeval(truth, truth.loadRes(found), "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    return evaluation.stats[0]


@pytest.mark.parametrize("seed", range(4))
def test_map_is_that_of_pycocotools(here, seed):
    names = str(dict(enumerate(CATEGORIES.values())))
    onnx.save(with_metadata(detector(), names=names), "model.onnx")
    images = sorted(save_images(here / "val", 30, seed, (SIDE, SIDE)).iterdir())
    # The labels are some of the float model's own boxes, moved a little. YOLO's have no crowds.
    rng, is_yolo = np.random.default_rng(seed), seed % 2 == 1
    boxes = []
    for found in detections(here / "model.onnx", images):
        if found["image_id"] == 0 or rng.random() > found["score"] - 0.4:
            continue
        corner = np.clip(found["bbox"][:2] + rng.normal(0, 1, 2), 0, SIDE - 4)
        size = np.clip(found["bbox"][2:] + rng.normal(0, 1, 2), 2, SIDE - corner)
        is_crowd = int(not is_yolo and rng.random() < 0.1)
        shape = {"bbox": [*corner, *size], "area": size.prod(), "iscrowd": is_crowd}
        boxes.append(found | shape | {"id": len(boxes) + 1})
    listed = [
        {"id": i, "file_name": f.name, "width": SIDE, "height": SIDE} for i, f in enumerate(images)
    ]
    categories = [{"id": number, "name": name} for number, name in CATEGORIES.items()]
    coco = {"info": {}, "images": listed, "annotations": boxes, "categories": categories}
    (here / "coco.json").write_text(json.dumps(coco))
    (here / "labels").mkdir()
    for box in boxes:
        left, top, width, height = np.array(box["bbox"]) / SIDE
        with open(f"labels/{box['image_id']:03}.txt", "a") as file:
            kind = list(CATEGORIES).index(box["category_id"])
            print(kind, left + width / 2, top + height / 2, width, height, file=file)

    labels = "labels" if is_yolo else "coco.json"
    score = quantize(here, *SCALE, "--task", "detection", "--eval", "val", "--labels", labels)[0][
        "map50_95"
    ]
    for key, model in {"float": "model.onnx", "quantized": "q.onnx"}.items():
        expected = coco_map("coco.json", detections(here / model, images))
        assert 0.05 < expected < 0.9
        assert score[key] == pytest.approx(expected, abs=1e-6)
    assert score["drop"] != 0


@pytest.mark.parametrize("seed", range(2))
def test_error_rates_are_those_of_jiwer(here, seed):
    onnx.save(with_metadata(recognizer(), character="\n".join(ALPHABET)), "model.onnx")
    images = sorted(save_images(here / "val", 40, seed).iterdir())

    def texts(model):
        return [read(y, ["", *ALPHABET, " "]) for y in outputs(here / model, images)]

    rng = np.random.default_rng(seed)
    edits = ["", " ", "b", "😀x"]
    truth = [
        "".join(rng.choice(edits) if rng.random() < 0.2 else c for c in text).strip() or "a"
        for text in texts("model.onnx")
    ]
    lines = [f"{file.name}\t{text}\n" for file, text in zip(images, truth, strict=True)]
    (here / "gt.txt").write_text("".join(lines))
    scores, _ = quantize(here, *SCALE, "--eval", "val", "--labels", "gt.txt")
    for key, model in {"float": "model.onnx", "quantized": "q.onnx"}.items():
        assert scores["character_error_rate"][key] == pytest.approx(jiwer.cer(truth, texts(model)))
        assert scores["word_error_rate"][key] == pytest.approx(jiwer.wer(truth, texts(model)))


def test_whisper_is_scored_on_what_optimum_transcribes(here):
    task = "automatic-speech-recognition-with-past"
    folder = export(save_whisper(here / "source"), here / "whisper", task)
    clips = write_clips(here / "clips", 4)
    processor = transformers.AutoProcessor.from_pretrained(folder)
    # Random weights would write control characters and halves of letters.
    tokens = range(len(processor.tokenizer))
    rules = transformers.GenerationConfig.from_pretrained(folder)
    rules.suppress_tokens = [t for t in tokens if not re.fullmatch(" ?[a-z]+", processor.decode(t))]
    rules.save_pretrained(folder)
    model = ORTModelForSpeechSeq2Seq.from_pretrained(folder)
    heard = []
    for clip in clips:
        inputs = processor(soundfile.read(clip)[0], sampling_rate=RATE, return_tensors="pt")
        heard.append(processor.decode(model.generate(**inputs)[0], skip_special_tokens=True))
    truth = [
        f"{text.upper()}, École! {more}" for text, more in zip(heard, sentences(4), strict=True)
    ]
    for clip, text in zip(clips, truth, strict=True):
        clip.with_suffix(".txt").write_text(text)
    flags = ["--weights-only", "--eval", "clips", "--labels", "clips", "--json-report", "r.json"]
    onnxq("quantize", folder / "encoder_model.onnx", "-o", "q.onnx", *flags)
    words, characters = json.loads((here / "r.json").read_text())["verification"]["labels"]
    steps = [jiwer.ToLowerCase(), jiwer.RemovePunctuation(), jiwer.RemoveMultipleSpaces()]
    plain = jiwer.Compose([*steps, jiwer.Strip()])
    assert words["float"] == pytest.approx(jiwer.wer(plain(truth), plain(heard)))
    assert characters["float"] == pytest.approx(jiwer.cer(plain(truth), plain(heard)))
