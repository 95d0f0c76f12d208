"""Object detectors. Each has one output, with a row for each candidate box."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from bench.entry import Entry, Sample
from bench.errors import ModelUnavailable
from bench.models import hub
from bench.models.images import IMAGENET_MEAN, IMAGENET_STD, Images, to_tensor

YOLOX_SIDE = 416
DETR_SIDE = 480


def build_yolox(source: Path | None, entry: Entry, images: Images) -> None:
    if source is None:
        raise ModelUnavailable("it needs YOLOX-nano (--yolox FILE)")

    def sample(index: int) -> Sample:
        image = images.load(index).resize((YOLOX_SIDE, YOLOX_SIDE))
        blue_first = np.asarray(image, np.float32).transpose(2, 0, 1)[None, ::-1]
        return Sample({"images": np.ascontiguousarray(blue_first)})

    entry.write_samples(sample, calibration=64, evaluation=200)
    shutil.copyfile(source, entry.model)


def build_detr(entry: Entry, images: Images) -> None:
    import torch
    import transformers

    repository = "facebook/detr-resnet-50"
    with hub.downloading(repository):
        model = transformers.AutoModelForObjectDetection.from_pretrained(
            repository, attn_implementation="eager"
        )

    def sample(index: int) -> Sample:
        image = images.load(index).resize((DETR_SIDE, DETR_SIDE))
        return Sample({"pixel_values": to_tensor(image, IMAGENET_MEAN, IMAGENET_STD)})

    def boxes_then_logits(result: Any) -> Any:
        return torch.cat([result.pred_boxes, result.logits], -1)

    entry.write_samples(sample, calibration=32, evaluation=64)
    hub.export_output(model, boxes_then_logits, sample(0).feed, entry.model)
